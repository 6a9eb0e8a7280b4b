-- The top $5 by summing every row of the buckets. The other parameters are those of leaders.sql.
SELECT part.item, sum(part.count)::bigint AS total
FROM unnest($2::integer[], $3::integer[], $4::integer[]) AS run (span, first, last), LATERAL (
    SELECT item, count FROM buckets
    WHERE (action, span) = ($1, run.span) AND start BETWEEN run.first AND run.last AND count > 0
    ORDER BY start
) AS part
GROUP BY part.item
ORDER BY total DESC, part.item
LIMIT $5
