SELECT item, nullif(user_id, ''), line FROM differences
WHERE verdict = 'real' AND (line IS NULL) = $1 ORDER BY item, user_id LIMIT $2
