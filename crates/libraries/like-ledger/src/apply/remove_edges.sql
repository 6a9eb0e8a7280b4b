-- The lateral LIMIT leaves the planner no choice but one index lookup for each edge.
-- Returns the place in the lists of each edge that was there, and its time in microseconds, rounded
-- down to the second: exact arithmetic is slow, and only rankings ask.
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
