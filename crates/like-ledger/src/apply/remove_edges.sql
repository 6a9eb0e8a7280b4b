-- The lateral LIMIT leaves the planner no choice but one index lookup for each edge.
-- Returns the place in the lists of each edge that was there, and its time in microseconds.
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
       coalesce(array_agg((extract(epoch FROM at) * 1000000)::bigint), '{}')
FROM found
