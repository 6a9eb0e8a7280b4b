-- Removals come first, so that no user exceeds a cap on the way.
SELECT coalesce(line, 0), $1::integer, item, user_id, repair, line IS NOT NULL
FROM differences WHERE verdict = 'real' ORDER BY line IS NOT NULL, item, user_id
