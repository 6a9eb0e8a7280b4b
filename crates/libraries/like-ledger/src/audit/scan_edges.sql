-- $1 action; $2 items; $3 the user after whom the first item starts; $4 the most edges to read;
-- $5 the items' partition if their users are wanted, or NULL.
WITH edge AS (
    SELECT key.n, own.user_id
    FROM unnest($2::text[]) WITH ORDINALITY AS key (item, n), LATERAL (
        SELECT user_id FROM edges
        WHERE action = $1 AND item = key.item AND user_id > CASE key.n WHEN 1 THEN $3 ELSE '' END
        ORDER BY user_id
        LIMIT $4
    ) AS own
    ORDER BY key.n
    LIMIT $4
), seen AS MATERIALIZED (
    SELECT n, count(*) AS edges, max(user_id) AS last_user,
           string_agg(user_id, E'\n') FILTER (WHERE $5::smallint IS NOT NULL) AS users
    FROM edge
    GROUP BY n
)
SELECT coalesce((SELECT epoch FROM partitions WHERE id = $5), 0) AS epoch,
       coalesce((SELECT position FROM partitions WHERE id = $5), 0) AS position,
       coalesce(stored.count, 0) AS count, coalesce(stored.version, 0) AS version,
       coalesce(seen.edges, 0) AS edges, coalesce(seen.last_user, '') AS last_user, coalesce(seen.users, '') AS users
FROM unnest($2::text[]) WITH ORDINALITY AS key (item, n)
LEFT JOIN LATERAL (
    SELECT count, version FROM counts WHERE action = $1 AND item = key.item LIMIT 1
) AS stored ON true
LEFT JOIN seen USING (n)
ORDER BY key.n
