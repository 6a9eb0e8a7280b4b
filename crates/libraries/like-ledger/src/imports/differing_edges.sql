-- The edges of action $1 that only one side has. $2 is the action's group, and $3 the source's time.
-- line is NULL if the source lacks the edge. repair is the time for the write that repairs it: after
-- the ledger's last write to the edge, and no later than the source's time, unless the row itself is.
CREATE TEMPORARY TABLE differences ON COMMIT DROP AS
SELECT item, user_id, line, value, ledger.last,
       CASE WHEN line IS NULL THEN $3::bigint ELSE greatest(value, ledger.last + 1) END AS repair,
       CASE
           WHEN user_id IN (SELECT user_id FROM bars) THEN 'suspended'
           WHEN greatest(ledger.last, value) >= $3::bigint THEN 'newer'
           ELSE 'real'
       END AS verdict
FROM (
    SELECT item, user_id, min(line) AS line, max(value) AS value
    FROM (
        SELECT item, user_id, line, value FROM source
        UNION ALL
        SELECT item, user_id, NULL, NULL FROM edges WHERE action = $1::integer
    ) AS sides
    GROUP BY item, user_id
    HAVING count(line) IN (0, count(*))
) AS odd,
LATERAL (
    SELECT (extract(epoch FROM max(greatest(
        (SELECT at FROM edges WHERE (action, item, user_id) = (rival, odd.item, odd.user_id)),
        (SELECT at FROM touches WHERE (action, item, user_id) = (rival, odd.item, odd.user_id))
    ))) * 1000000)::bigint AS last
    FROM unnest($2::integer[]) AS rival
) AS ledger
