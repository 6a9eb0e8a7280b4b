SELECT active = ((
    SELECT true FROM edges WHERE (action, item, user_id) = (staged.action, staged.item, staged.user_id)
) IS NOT NULL)
FROM unnest($1::integer[], $2::text[], $3::text[], $4::boolean[])
     WITH ORDINALITY AS staged (action, item, user_id, active, n)
ORDER BY n
