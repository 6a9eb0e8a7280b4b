SELECT (value = (extract(epoch FROM CASE
    WHEN active THEN (
        SELECT at FROM edges WHERE (action, item, user_id) = (staged.action, staged.item, staged.user_id)
    )
    ELSE (
        SELECT at FROM touches WHERE (action, item, user_id) = (staged.action, staged.item, staged.user_id)
    )
END) * 1000000)::bigint) IS TRUE
FROM unnest($1::integer[], $2::text[], $3::text[], $4::boolean[], $5::bigint[])
     WITH ORDINALITY AS staged (action, item, user_id, active, value, n)
ORDER BY n
