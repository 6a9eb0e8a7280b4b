UPDATE totals SET delta = delta + change.by
FROM unnest($1::integer[], $2::text[], $3::bigint[]) AS change (action, user_id, by)
WHERE (totals.user_id, totals.action) = (change.user_id, change.action)
