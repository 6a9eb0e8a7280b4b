-- $1 actions, $2 items, $3 the position of each item's partition.
INSERT INTO counts AS stored (action, item, version, count)
SELECT key.*, (SELECT count(*) FROM edges WHERE (action, item) = (key.action, key.item))
FROM unnest($1::integer[], $2::text[], $3::bigint[]) AS key (action, item, position)
ON CONFLICT (action, item) DO UPDATE
SET count = excluded.count, version = greatest(stored.version, excluded.version)
WHERE stored.count <> excluded.count
