INSERT INTO counts (action, item, count, version)
SELECT * FROM unnest($1::integer[], $2::text[], $3::bigint[], $4::bigint[])
ON CONFLICT (action, item) DO UPDATE SET count = excluded.count, version = excluded.version
