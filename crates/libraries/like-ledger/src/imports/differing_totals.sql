-- The totals of tally $1 that differ. A tally keeps no times and only grows, so a total that is
-- higher in the ledger counts as newer.
CREATE TEMPORARY TABLE differences ON COMMIT DROP AS
SELECT item, ''::text AS user_id, min(line) AS line, NULL::bigint AS last, max(theirs) AS repair,
       CASE WHEN max(theirs) > max(ours) THEN 'real' ELSE 'newer' END AS verdict
FROM (
    SELECT item, line, value AS theirs, 0 AS ours FROM source
    UNION ALL
    SELECT item, NULL, 0, count FROM counts WHERE action = $1::integer
) AS sides
GROUP BY item
HAVING max(theirs) <> max(ours)
