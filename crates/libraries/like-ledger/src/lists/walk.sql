-- Up to $5 entries of the list (action $1, id $2) after time $3 and id $4 that the other side (action $6,
-- id $7) has too. It looks at $8 entries at most, and returns the last of those even if it does not match.
-- Rows come lazily and in order, so it stops when the page is full.
SELECT step.id, step.at, also.found IS NOT NULL, step.number = $8
FROM (
    SELECT $LISTED AS id, at,
           row_number() OVER (ORDER BY at $ORDER, $LISTED $ORDER ROWS UNBOUNDED PRECEDING) AS number
    FROM timeline
    WHERE action = $1 AND $KEY = $2 AND (at, $LISTED) $AFTER (coalesce($3, $BEGINNING), $4)
    ORDER BY at $ORDER, $LISTED $ORDER
    LIMIT $8
) AS step
LEFT JOIN LATERAL (
    SELECT true AS found FROM edges
    WHERE (action, $ALSO_KEY, $ALSO_LISTED) = ($6, $7, step.id)
    LIMIT 1
) AS also ON true
WHERE also.found OR step.number = $8
ORDER BY step.at $ORDER, step.id $ORDER
LIMIT $5
