-- $1 and $2 the list's action and id; $3 and $4 the place to start after; $5 how many rows.
SELECT $LISTED, at, true, false
FROM timeline
WHERE action = $1 AND $KEY = $2 AND (at, $LISTED) $AFTER (coalesce($3, $BEGINNING), $4)
ORDER BY at $ORDER, $LISTED $ORDER
LIMIT $5
