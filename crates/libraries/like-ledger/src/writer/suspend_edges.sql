INSERT INTO suspended_edges (action, item, user_id, at)
SELECT action, item, user_id, timestamptz 'epoch' + at * interval '1 microsecond'
FROM unnest($1::integer[], $2::text[], $3::text[], $4::bigint[]) AS edge (action, item, user_id, at)
ON CONFLICT (action, item, user_id) DO UPDATE SET at = excluded.at
