-- Scans the next $3 tally keys that expire at $2 or later, since an index by user would slow every view.
-- Returns up to $4 keys of the users $1, and then where the next scan starts, or NULL.
-- The items with the actions $5 and the ids $6 are left out.
WITH next AS (
    SELECT (
        SELECT expires + 1 FROM tally_keys WHERE expires >= $2 AND action <> -1
        ORDER BY expires OFFSET $3 LIMIT 1
    ) AS start
), found AS (
    SELECT action, item, key, expires FROM tally_keys
    WHERE expires >= $2 AND expires < coalesce((SELECT start FROM next), 1::bigint << 62)
      AND action <> -1 AND key = ANY ($1)
      AND (action, item) NOT IN (SELECT * FROM unnest($5::integer[], $6::text[]))
    ORDER BY expires
    LIMIT $4
)
SELECT ARRAY(SELECT position FROM partitions ORDER BY id),
       coalesce(array_agg((SELECT name FROM actions WHERE id = found.action)), '{}'),
       coalesce(array_agg(item), '{}'),
       coalesce(array_agg(key), '{}'),
       coalesce(array_agg(expires * 1000), '{}'),
       CASE WHEN count(*) = $4 THEN $2 ELSE (SELECT start FROM next) END
FROM found
