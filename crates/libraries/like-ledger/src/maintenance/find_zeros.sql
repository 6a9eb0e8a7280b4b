-- The counts at zero in blocks $1 up to $2. A tally's keys are loaded only if it has a row here.
SELECT ctid::text, (SELECT name FROM actions WHERE id = counts.action), item, version
FROM counts
WHERE ctid >= format('(%s,0)', $1::bigint)::tid AND ctid < format('(%s,0)', $2::bigint)::tid AND count = 0
  AND (SELECT true FROM tally_keys WHERE (action, item) = (counts.action, counts.item) LIMIT 1) IS NULL
