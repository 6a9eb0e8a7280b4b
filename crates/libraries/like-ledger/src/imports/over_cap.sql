-- Of the users who gain edges of action $1 and then have more than $2: the one with the most, the
-- number of such users, and their total excess.
WITH totals AS MATERIALIZED (
    SELECT user_id,
           gain + (SELECT count(*) FROM timeline WHERE (user_id, action) = (gains.user_id, $1)) AS total
    FROM ({gains}) AS gains
    WHERE gain > 0
)
SELECT user_id AS worst_user, total AS worst_total,
       count(*) OVER () AS users, (sum(total - $2) OVER ())::bigint AS excess
FROM totals
WHERE total > $2
ORDER BY total DESC, user_id
LIMIT 1
