SELECT id FROM sinks
WHERE now() - interval '10 s' > (SELECT at FROM marks WHERE sink = sinks.id ORDER BY id LIMIT 1)
