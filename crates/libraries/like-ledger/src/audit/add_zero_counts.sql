-- $1 actions, $2 items, $3 the position of each item's partition.
INSERT INTO counts (action, item, version, count)
SELECT *, 0 FROM unnest($1::integer[], $2::text[], $3::bigint[])
ON CONFLICT (action, item) DO NOTHING
