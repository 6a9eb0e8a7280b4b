-- Deletes edges. For each that existed, it returns its index in the arrays and its time in microseconds.
-- The time is rounded down to the second, which is faster and is enough for rankings.
-- The lateral LIMIT forces one index lookup for each edge.
WITH found AS (
    SELECT edge.n, stored.ctid AS row, stored.at
    FROM unnest($1::integer[], $2::text[], $3::text[], $4::bigint[])
        WITH ORDINALITY AS edge (action, item, user_id, at, n),
    LATERAL (
        SELECT ctid, at FROM edges
        WHERE (action, item, user_id) = (edge.action, edge.item, edge.user_id)
        LIMIT 1
    ) AS stored
), removed AS (
    DELETE FROM edges WHERE ctid = ANY (ARRAY(SELECT row FROM found))
)
SELECT coalesce(array_agg(n), '{}'),
       coalesce(array_agg(floor(date_part('epoch', at))::bigint * 1000000), '{}')
FROM found
