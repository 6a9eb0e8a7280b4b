-- $1 and $2 a side's action and id; $3 where to stop counting.
SELECT count(*)
FROM (SELECT FROM timeline WHERE action = $1 AND $KEY = $2 ORDER BY at LIMIT $3) AS edge
