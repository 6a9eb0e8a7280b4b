SELECT user_id, sum(CASE WHEN line IS NULL THEN -1 ELSE 1 END) AS gain
FROM differences WHERE verdict = 'real' GROUP BY user_id
