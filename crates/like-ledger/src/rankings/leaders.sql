-- The top $5 among the first $6 items of each bucket, with their exact sums. Each row also has the
-- sum of the counts at place $6, and the greatest id there.
-- $1 action; $2, $3 and $4 the span, first start and last start of each run of buckets.
WITH run AS (
    SELECT * FROM unnest($2::integer[], $3::integer[], $4::integer[]) AS run (span, first, last)
), leader AS MATERIALIZED (
    SELECT top.*
    FROM run, generate_series(run.first, run.last, greatest(run.span, 1)) AS bucket (start), LATERAL (
        SELECT item, count,
               row_number() OVER (ORDER BY count DESC, item ROWS UNBOUNDED PRECEDING) AS place
        FROM buckets
        WHERE (action, span, start) = ($1, run.span, bucket.start) AND count > 0
        ORDER BY count DESC, item
        LIMIT $6
    ) AS top
)
SELECT candidate.item,
       (
           SELECT sum(part.count)::bigint FROM run, LATERAL (
               SELECT sum(count) AS count FROM buckets
               WHERE (item, action, span) = (candidate.item, $1, run.span)
                 AND start BETWEEN run.first AND run.last
           ) AS part
       ) AS total,
       (SELECT coalesce(sum(count), 0)::bigint FROM leader WHERE place = $6),
       (SELECT coalesce(max(item), '') FROM leader WHERE place = $6)
FROM (SELECT DISTINCT item FROM leader) AS candidate
ORDER BY total DESC, candidate.item
LIMIT $5
