-- Writes just over $1 edges, in the order of their times, which are spread evenly over 120 days.
-- Users below 100 are the special ones. Every share is of $1.
WITH harmonic AS (
    SELECT sum(1.0::float8 / rank) AS total FROM generate_series(2, $1 / 100) AS rank
), edge (name, item, user_id) AS (
    -- Post 1 is liked by a tenth, and user 1 likes every post.
    SELECT 'post.like', 1, 100 + n FROM generate_series(1, $1 / 10) AS n
    UNION ALL
    SELECT 'post.like', n, 1 FROM generate_series(1, $1 / 100) AS n
    UNION ALL
    -- The other posts are liked by Zipf's law.
    SELECT 'post.like', rank, 100 + (rank * 50 + n) % ($1 / 2)
    FROM harmonic, generate_series(2, $1 / 100) AS rank,
         generate_series(1, ceil(0.72 * $1 / total / rank)::integer) AS n
    UNION ALL
    -- No post stands out by its votes.
    SELECT 'post.vote', n, 100 + n FROM generate_series(1, $1 / 100) AS n
    UNION ALL
    -- User 2 is followed by a tenth, and follows a fifth of those back.
    SELECT 'user.follow', 2, 100 + n FROM generate_series(1, $1 / 10) AS n
    UNION ALL
    SELECT 'user.follow', 100 + n * 5, 2 FROM generate_series(1, $1 / 50) AS n
    UNION ALL
    -- User 3 follows 200 likers of post 1, and half of them follow back.
    SELECT 'user.follow', 100 + n * ($1 / 2000), 3 FROM generate_series(1, 200) AS n
    UNION ALL
    SELECT 'user.follow', 3, 100 + n * ($1 / 1000) FROM generate_series(1, 100) AS n
    UNION ALL
    -- User 4 follows many, of whom none likes post 1 or follows back, and is followed by many.
    SELECT 'user.follow', $1 + n, 4 FROM generate_series(1, $1 / 50) AS n
    UNION ALL
    SELECT 'user.follow', 4, 100 + n FROM generate_series(1, $1 / 50) AS n
)
INSERT INTO edges (at, action, item, user_id)
SELECT now() - random() * interval '120 days', actions.id, item, user_id
FROM edge JOIN actions USING (name)
ORDER BY 1
