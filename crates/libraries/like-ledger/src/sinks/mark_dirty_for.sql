INSERT INTO marks (sink, size, items)
SELECT id, batch.* FROM sinks, unnest($2::integer[], $3::text[]) AS batch WHERE id = $1 AND ours
