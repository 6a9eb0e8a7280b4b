-- Up to $4 members of action $1 and item $2 after the user $3, with the epoch and position of
-- partition $5 in the same snapshot.
SELECT epoch, position, (
    SELECT coalesce(string_agg(user_id, E'\n'), '')
    FROM (
        SELECT user_id FROM edges
        WHERE action = $1 AND item = $2 AND user_id > $3
        ORDER BY user_id
        LIMIT $4
    ) AS page
)
FROM partitions WHERE id = $5
