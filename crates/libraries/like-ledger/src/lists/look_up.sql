-- Like walk.sql, for when the other side is smaller and has at most $8 edges. Each one is looked up.
SELECT also.id, edge.at, true, false
FROM (
    SELECT $ALSO_LISTED AS id FROM timeline
    WHERE action = $6 AND $ALSO_KEY = $7
    ORDER BY at
    LIMIT $8
) AS also, LATERAL (
    SELECT at FROM edges WHERE (action, $KEY, $LISTED) = ($1, $2, also.id) LIMIT 1
) AS edge
WHERE (edge.at, also.id) $AFTER (coalesce($3, $BEGINNING), $4)
ORDER BY edge.at $ORDER, also.id $ORDER
LIMIT $5
