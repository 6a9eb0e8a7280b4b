SELECT item, user_id, (extract(epoch FROM at) * 1000000)::bigint, false
FROM edges WHERE action = $1 ORDER BY item, user_id
