-- The top $5 items and their counts, or no row if the first $6 items of each bucket do not decide them.
-- $1 action; $2, $3 and $4 the span, first start and last start of each run of buckets.
WITH run AS (
    SELECT * FROM unnest($2::integer[], $3::integer[], $4::integer[]) AS run (span, first, last)
), leader AS MATERIALIZED (
    SELECT top.*
    FROM run, generate_series(run.first, run.last, run.span) AS bucket (start), LATERAL (
        SELECT item, count,
               row_number() OVER (ORDER BY count DESC, item ROWS UNBOUNDED PRECEDING) AS place
        FROM buckets
        WHERE (action, span, start) = ($1, run.span, bucket.start) AND count > 0
        ORDER BY count DESC, item
        LIMIT $6
    ) AS top
), unseen AS MATERIALIZED (
    -- The most that an item can have outside the leaders. One that is no leader has that much only
    -- if it ties with each last leader, and then its id comes after all of theirs.
    SELECT coalesce(sum(count), 0)::bigint AS count, max(item) AS item FROM leader WHERE place = $6
), seen AS MATERIALIZED (
    SELECT item, sum(count)::bigint AS count FROM leader GROUP BY item
), threshold AS MATERIALIZED (
    -- The answer's last entry is at least this good.
    SELECT * FROM seen ORDER BY count DESC, item OFFSET $5 - 1 LIMIT 1
), top AS (
    SELECT item, CASE WHEN (SELECT count FROM unseen) = 0 THEN count ELSE (
        SELECT sum(part.count)::bigint FROM run, LATERAL (
            SELECT sum(count) AS count FROM buckets
            WHERE (item, action, span) = (seen.item, $1, run.span)
              AND start BETWEEN run.first AND run.last
        ) AS part
    ) END AS total
    FROM seen
    WHERE count >= coalesce((SELECT count FROM threshold), 0) - (SELECT count FROM unseen)
    ORDER BY total DESC, item
    LIMIT $5
)
SELECT ARRAY(SELECT item FROM top ORDER BY total DESC, item),
       ARRAY(SELECT total FROM top ORDER BY total DESC, item)
FROM unseen
WHERE count = 0 OR (SELECT (-threshold.count, threshold.item) <= (-unseen.count, unseen.item) FROM threshold)
