SELECT item, NULL::text, count, false FROM counts WHERE action = $1 AND count > 0 ORDER BY item
