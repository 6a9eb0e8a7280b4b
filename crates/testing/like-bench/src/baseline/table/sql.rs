//! The table baseline's statements. `$1` is the item or items, and `$2` the user or users.

/// These slow every write, so the table has them only where lists are timed.
pub const LIST_INDEXES: &str = "
    CREATE INDEX ON post_likes (post_id, at, user_id);
    CREATE INDEX ON post_likes (user_id, at, post_id);
    CREATE INDEX ON posts (like_count DESC, id)";

/// One statement: `$write` gives a row if it changed an edge, and then the count moves by `$step`.
macro_rules! counted {
    ($step:literal, $write:literal) => {
        concat! {
            "WITH changed AS (", $write, " RETURNING 1), moved AS (
                UPDATE posts SET like_count = like_count ", $step, "
                WHERE id = $1 AND EXISTS (SELECT FROM changed) RETURNING like_count)
            SELECT true, like_count FROM moved
            UNION ALL SELECT false, like_count FROM posts WHERE id = $1 LIMIT 1"
        }
    };
}

pub const LIKE: &str = counted!(
    "+ 1",
    "INSERT INTO post_likes (post_id, user_id) VALUES ($1, $2) ON CONFLICT DO NOTHING"
);

/// The table keeps no time of an unlike, so a late like can undo one. That spares it some work.
pub const LIKE_AT: &str = counted!(
    "+ 1",
    "INSERT INTO post_likes (post_id, user_id, at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
);

pub const UNLIKE: &str = counted!(
    "- 1",
    "DELETE FROM post_likes WHERE (post_id, user_id) = ($1, $2)"
);

/// Views use the tables of likes, in a database that has no likes.
pub const VIEW: &str =
    "UPDATE posts SET like_count = like_count + 1 WHERE id = $1 RETURNING true, like_count";

pub const VIEW_ONCE: &str = counted!(
    "+ 1",
    "INSERT INTO post_likes (post_id, user_id) VALUES ($1, $2)
     ON CONFLICT (user_id, post_id) DO UPDATE SET at = now()
     WHERE post_likes.at < now() - interval '2 hours'"
);

/// Batches take their locks in one order, so that they cannot deadlock. An upsert keeps the order
/// of its rows, where an `UPDATE` would need a pass of `SELECT FOR UPDATE` first.
pub const BATCH: &str = "
    WITH added AS (
        INSERT INTO post_likes (post_id, user_id) SELECT * FROM unnest($1, $2) ORDER BY 2, 1
        ON CONFLICT DO NOTHING RETURNING post_id, user_id),
    raised AS (
        INSERT INTO posts (id, like_count) SELECT post_id, count(*) FROM added GROUP BY 1 ORDER BY 1
        ON CONFLICT (id) DO UPDATE SET like_count = posts.like_count + excluded.like_count
        RETURNING id, like_count),
    counts AS (
        SELECT * FROM raised
        UNION ALL SELECT id, like_count FROM posts
        WHERE id = ANY(ARRAY(SELECT unnest($1) EXCEPT SELECT id FROM raised)))
    SELECT ARRAY(SELECT post_id FROM added), ARRAY(SELECT user_id FROM added),
        array_agg(id), array_agg(like_count)
    FROM counts";

/// `IS TRUE` makes it scan the few likes of one user once, not descend the index for each item.
pub const PAGE: &str = "
    SELECT coalesce(array_agg(id), '{}'), coalesce(array_agg(like_count), '{}'),
        ARRAY(SELECT post_id FROM post_likes WHERE user_id = $2 AND (post_id = ANY($1)) IS TRUE)
    FROM posts WHERE id = ANY($1)";

pub const STATE: &str = "
    SELECT EXISTS (SELECT FROM post_likes WHERE (post_id, user_id) = ($1, $2)), like_count
    FROM posts WHERE id = $1";

pub const IS_LIKED: &str =
    "SELECT EXISTS (SELECT FROM post_likes WHERE (post_id, user_id) = ($1, $2))";

pub const LIKED: &str = "
    SELECT ARRAY(SELECT post_id FROM post_likes WHERE user_id = $2 AND (post_id = ANY($1)) IS TRUE)";

/// A list reads one more than a page, to know whether there is a next one.
pub const LIKERS: &str = "
    SELECT coalesce(array_agg(user_id), '{}'), coalesce(array_agg(at), '{}') FROM (
        SELECT user_id, at FROM post_likes WHERE post_id = $1
        ORDER BY at DESC, user_id DESC LIMIT 51) AS page";

pub const LIKES: &str = "
    SELECT coalesce(array_agg(post_id), '{}'), coalesce(array_agg(at), '{}') FROM (
        SELECT post_id, at FROM post_likes WHERE user_id = $1
        ORDER BY at DESC, post_id DESC LIMIT 51) AS page";

pub const TOTAL: &str = "SELECT count(*) FROM post_likes WHERE user_id = $1";

pub const RANKING: &str = "
    SELECT array_agg(id), array_agg(like_count) FROM (
        SELECT id, like_count FROM posts ORDER BY like_count DESC, id LIMIT 10) AS top";

pub const WINDOW_RANKING: &str = "
    SELECT array_agg(post_id), array_agg(count) FROM (
        SELECT post_id, count(*) FROM post_likes WHERE at > now() - $1::interval
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10) AS top";
