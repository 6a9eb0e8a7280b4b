-- $1 post, $2 user, $3 liked, $4 version, $5 whether the user did it themselves.
-- Returns the author, if this notified them. As one statement, it stores both rows or neither.
WITH newest AS (
    INSERT INTO likers (post_id, user_id, liked, version)
    VALUES ($1::bigint, $2::bigint, $3, $4)
    ON CONFLICT (post_id, user_id) DO UPDATE
    SET liked = excluded.liked, version = excluded.version
    WHERE excluded.version >= likers.version
    RETURNING post_id, user_id, liked
)
INSERT INTO notifications (post_id, user_id, author_id)
SELECT post_id, user_id, posts.author_id
FROM newest JOIN posts ON posts.id = post_id
WHERE liked AND $5 AND posts.author_id <> user_id
ON CONFLICT DO NOTHING
RETURNING author_id
