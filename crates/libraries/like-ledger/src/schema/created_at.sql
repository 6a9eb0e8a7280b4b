SELECT (extract(epoch FROM at) * 1000000)::bigint FROM migrations WHERE number = 1
