INSERT INTO marks (sink, size, items, counts)
SELECT sinks.id, mark.size, mark.items, mark.counts
FROM unnest($1::integer[], $2::integer[], $3::text[], $4::bytea[]) AS mark (action, size, items, counts)
JOIN sinks ON sinks.action = mark.action AND sinks.ours
