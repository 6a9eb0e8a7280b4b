DELETE FROM suspended_edges WHERE ctid = ANY (ARRAY(
    SELECT found.ctid
    FROM unnest($1::integer[], $2::text[], $3::text[], $4::bigint[]) AS edge (action, item, user_id, at),
    LATERAL (
        SELECT ctid FROM suspended_edges
        WHERE (action, item, user_id) = (edge.action, edge.item, edge.user_id)
        LIMIT 1
    ) AS found
))
