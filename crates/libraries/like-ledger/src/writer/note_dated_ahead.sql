INSERT INTO touches (action, item, user_id, at, dated_ahead)
SELECT action, item, user_id, timestamptz 'epoch' + abs(signed_time) * interval '1 microsecond', signed_time
FROM unnest($1::integer[], $2::text[], $3::text[], $4::bigint[]) AS edge (action, item, user_id, signed_time)
ON CONFLICT (action, item, user_id) DO UPDATE
SET at = greatest(touches.at, excluded.at), dated_ahead = excluded.dated_ahead, noted = now()
