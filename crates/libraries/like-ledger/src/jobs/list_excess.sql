-- For the checks $1, which had $2 additions when read, lists up to $4 edges beyond the caps $3, each with
-- its check. Later additions do not count yet, because the removal that made room for one may still be
-- on its way in another partition. The checks are valid only in the incarnation $5.
WITH found AS (
    SELECT seen.id AS of_check, past.*
    FROM unnest($1::bigint[], $2::bigint[], $3::bigint[]) AS seen (id, added, cap),
    LATERAL (SELECT action, user_id, added FROM cap_checks WHERE id = seen.id LIMIT 1) AS due,
    LATERAL (
        SELECT action, item, user_id, at FROM timeline
        WHERE (user_id, action) = (due.user_id, due.action)
        ORDER BY at DESC, item DESC
        OFFSET seen.cap + greatest(due.added - seen.added, 0)
    ) AS past
    WHERE incarnation() = $5::bigint
    LIMIT $4
)
SELECT ARRAY(SELECT position FROM partitions ORDER BY id),
       coalesce(array_agg((SELECT name FROM actions WHERE id = found.action)), '{}'),
       coalesce(array_agg(item), '{}'),
       coalesce(array_agg(user_id), '{}'),
       coalesce(array_agg((extract(epoch FROM at) * 1000000)::bigint), '{}'),
       coalesce(array_agg(of_check), '{}')
FROM found
