-- Fills the buckets of action $1. $2 spans; $3 the earliest start that each keeps, in minutes from
-- now. A tally has no edges, so it gets only the bucket for all time.
WITH kept AS (
    SELECT span, floor(date_part('epoch', now()) / 60)::integer + horizon AS horizon
    FROM unnest($2::integer[], $3::integer[]) AS kept (span, horizon)
), recent AS MATERIALIZED (
    SELECT item, floor(date_part('epoch', at) / 60)::integer AS minute
    FROM timeline
    WHERE action = $1 AND at >= (SELECT to_timestamp(min(horizon) * 60.0) FROM kept)
)
INSERT INTO buckets (action, item, span, start, count)
SELECT $1, item, span, minute - minute % span, count(*)
FROM recent, kept
WHERE minute - minute % span >= horizon
GROUP BY 2, 3, 4
UNION ALL
SELECT $1, item, 0, 0, count FROM counts WHERE action = $1 AND count > 0
