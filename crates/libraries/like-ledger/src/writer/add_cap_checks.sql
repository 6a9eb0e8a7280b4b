INSERT INTO cap_checks (action, user_id, added)
SELECT action, user_id, count(*)
FROM unnest($1::integer[], $2::text[], $3::text[], $4::bigint[]) AS edge (action, item, user_id, at)
GROUP BY action, user_id
ON CONFLICT (user_id, action) DO UPDATE SET added = cap_checks.added + excluded.added
