-- The count and the version of each of the items $2, the name of action $1, and each partition's
-- epoch and position. The version is -1 for an item that has no row.
SELECT coalesce(array_agg(coalesce(stored.count, 0) ORDER BY key.n), '{}'),
       coalesce(array_agg(coalesce(stored.version, -1) ORDER BY key.n), '{}'),
       (SELECT name FROM actions WHERE id = $1),
       ARRAY(SELECT epoch FROM partitions ORDER BY id),
       ARRAY(SELECT position FROM partitions ORDER BY id)
FROM unnest($2::text[]) WITH ORDINALITY AS key (item, n)
LEFT JOIN LATERAL (
    SELECT count, version FROM counts WHERE action = $1 AND item = key.item LIMIT 1
) AS stored ON true
