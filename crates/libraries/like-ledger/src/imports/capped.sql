-- Flags the rows that the ledger lacks and that would exceed the cap $2 of action $1 after the repair.
-- Writing such a row would make it the user's newest edge, and push out one that should stay.
WITH missing AS (
    SELECT item, user_id, value FROM differences WHERE verdict = 'real' AND line IS NOT NULL
), staying AS (
    SELECT item, user_id, (extract(epoch FROM at) * 1000000)::bigint AS value
    FROM timeline AS edge
    WHERE action = $1 AND user_id IN (SELECT user_id FROM missing) AND NOT EXISTS (
        SELECT FROM differences
        WHERE (item, user_id) = (edge.item, edge.user_id) AND verdict = 'real'
    )
), ranked AS (
    SELECT *, row_number() OVER (PARTITION BY user_id ORDER BY value DESC, is_missing, item DESC) AS place
    FROM (SELECT *, true AS is_missing FROM missing UNION ALL SELECT *, false FROM staying) AS repaired
)
UPDATE differences SET verdict = 'capped'
FROM ranked
WHERE is_missing AND place > $2
  AND (differences.item, differences.user_id) = (ranked.item, ranked.user_id)
