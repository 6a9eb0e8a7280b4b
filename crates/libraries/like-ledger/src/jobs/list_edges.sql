-- Lists up to $4 edges of the ids $1. Taking them as users: their edges if $2, and their suspended edges
-- if $3. Taking them as items of the kind $5: both sorts of edge, and their tallies that are not zero.
WITH named AS (
    SELECT actions.id AS action, tally, item
    FROM actions, unnest($1::text[]) AS item
    WHERE split_part(name, '.', 1) = $5
), found AS (
    SELECT own.* FROM unnest($1) AS id, LATERAL (
        SELECT action, item, user_id, at FROM timeline WHERE user_id = id OFFSET 0
    ) AS own WHERE $2
    UNION ALL
    SELECT own.* FROM unnest($1) AS id, LATERAL (
        SELECT action, item, user_id, at FROM suspended_edges
        WHERE user_id = id AND at > '-infinity' OFFSET 0
    ) AS own WHERE $3
    UNION ALL
    SELECT own.* FROM named, LATERAL (
        SELECT action, item, user_id, at FROM edges
        WHERE (action, item) = (named.action, named.item)
        UNION ALL
        SELECT action, item, user_id, at FROM suspended_edges
        WHERE (action, item) = (named.action, named.item)
        UNION ALL
        SELECT action, item, NULL, NULL FROM counts
        WHERE (action, item) = (named.action, named.item) AND count > 0 AND named.tally
        OFFSET 0
    ) AS own
    LIMIT $4
)
SELECT ARRAY(SELECT position FROM partitions ORDER BY id),
       coalesce(array_agg((SELECT name FROM actions WHERE id = found.action)), '{}'),
       coalesce(array_agg(item), '{}'),
       coalesce(array_agg(user_id), '{}'),
       coalesce(array_agg((extract(epoch FROM at) * 1000000)::bigint), '{}')
FROM found
