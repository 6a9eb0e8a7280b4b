SELECT item, min(line), max(line) FROM source WHERE user_id = ''
GROUP BY action, item HAVING min(value) < max(value) ORDER BY 2 LIMIT 1
