INSERT INTO marks (sink, size, items, counts)
SELECT sinks.id, batch.size, batch.items, batch.counts
FROM unnest($1::integer[], $2::integer[], $3::text[], $4::bytea[]) AS batch (action, size, items, counts)
JOIN sinks ON sinks.action = batch.action AND sinks.ours
