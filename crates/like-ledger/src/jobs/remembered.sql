-- Where the tallies $2 remember the users $1, among the next $4 keys that expire at $3 or later: up
-- to $5 of them, and then where the next scan starts, or NULL. An index by user would slow every view.
-- What tallies that are no longer configured remember of them is dropped here. The items with the
-- actions $6 and the ids $7 are left out.
WITH next AS (
    SELECT (
        SELECT expires + 1 FROM tally_keys WHERE expires >= $3 AND action <> -1
        ORDER BY expires OFFSET $4 LIMIT 1
    ) AS start
), found AS (
    SELECT ctid AS row, action, item, key, expires FROM tally_keys
    WHERE expires >= $3 AND expires < coalesce((SELECT start FROM next), 1::bigint << 62)
      AND action <> -1 AND key = ANY ($1)
      AND (action, item) NOT IN (SELECT * FROM unnest($6::integer[], $7::text[]))
    ORDER BY expires
    LIMIT $5
), dropped AS (
    DELETE FROM tally_keys WHERE ctid = ANY (ARRAY(SELECT row FROM found WHERE action <> ALL ($2)))
)
SELECT ARRAY(SELECT position FROM partitions ORDER BY id),
       coalesce(array_agg((SELECT name FROM actions WHERE id = found.action)), '{}'),
       coalesce(array_agg(item), '{}'),
       coalesce(array_agg(key), '{}'),
       coalesce(array_agg(expires * 1000), '{}'),
       CASE WHEN (SELECT count(*) FROM found) = $5 THEN $3 ELSE (SELECT start FROM next) END
FROM found
WHERE action = ANY ($2)
