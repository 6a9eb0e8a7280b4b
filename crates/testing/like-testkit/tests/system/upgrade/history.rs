//! What was done with the old programs. After a change here, run `make upgrade-fixtures`.

use like_client::{Tally, Write};
use like_testkit::{Setup, toggle};

use crate::toggles::dated;

const KINDS: &str = r#"
[kinds.post.actions.like]
rankings = true
column = { table = "$APP.posts", key = "id", count = "like_count" }
[kinds.post.actions.up]
group = "vote"
[kinds.post.actions.down]
group = "vote"
[kinds.post.actions.save]
max_per_user = 2
[kinds.post.actions.view]
type = "tally"
once_per = "366d"
column = { table = "$APP.posts", key = "id", count = "view_count" }
[kinds.post.actions.share]
type = "tally"
[kinds.user.actions.follow]
[kinds.tag]
ids = "text"
[kinds.tag.actions.like]
[kinds.photo]
ids = "uuid"
[kinds.photo.actions.like]
"#;

pub const TABLES: &str = "
    CREATE TABLE posts (id bigint PRIMARY KEY, like_count bigint NOT NULL DEFAULT 0,
        view_count bigint NOT NULL DEFAULT 0);
    INSERT INTO posts (id) SELECT generate_series(1, 4);
";

pub const SUSPENDED: i64 = 13;
/// The user whose erasure is still running.
pub const ERASED: i64 = 14;
const PHOTO: &str = "0b7e6f0c-5c1d-4b8a-9f43-2d6a1e7c9b10";

pub fn configure(setup: Setup) -> Setup {
    setup.partitions(2).kinds(KINDS)
}

/// A write on this day of January 2020, so that an export shows which write an edge came from.
fn on_day(day: u32, write: Write) -> Write {
    dated(
        write,
        format!("2020-01-{day:02}T00:00:00Z").parse().unwrap(),
    )
}

fn view(post: i64, user: i64) -> Write {
    Write::Tally(Tally::new("post", post, "view").user(user).without_key())
}

fn share(post: i64, key: &str) -> Write {
    Write::Tally(Tally::new("post", post, "share").key(key))
}

/// The writes that are in the ledger.
pub fn applied() -> Vec<Write> {
    vec![
        on_day(1, toggle("post.like", 1, 7, true)),
        on_day(2, toggle("post.like", 1, 8, true)),
        on_day(3, toggle("post.like", 1, SUSPENDED, true)),
        on_day(4, toggle("post.like", 1, ERASED, true)),
        on_day(5, toggle("post.like", 2, 7, true)),
        on_day(6, toggle("post.up", 1, 7, true)),
        on_day(7, toggle("post.up", 2, 7, true)),
        on_day(8, toggle("post.save", 1, 7, true)),
        on_day(9, toggle("post.save", 2, 7, true)),
        on_day(10, toggle("user.follow", 7, 8, true)),
        on_day(11, toggle("user.follow", 7, SUSPENDED, true)),
        on_day(12, toggle("user.follow", ERASED, 8, true)),
        on_day(13, toggle("tag.like", "赞, b", 7, true)),
        on_day(14, toggle("photo.like", PHOTO, 7, true)),
        view(1, 7),
        view(1, 8),
        share(1, "first"),
    ]
}

/// The writes that are in the ledger queue and the outbox.
pub fn queued() -> Vec<Write> {
    vec![
        toggle("post.like", 2, 7, false),
        on_day(15, toggle("post.like", 3, 8, true)),
        on_day(16, toggle("post.like", 3, ERASED, true)),
        on_day(17, toggle("post.down", 1, 7, true)),
        on_day(18, toggle("post.save", 3, 7, true)),
        on_day(19, toggle("tag.like", "赞, b", 8, true)),
        view(1, 9),
        share(2, "second"),
    ]
}

/// The writes that were accepted while the broker was away.
pub fn only_in_the_outbox() -> Vec<Write> {
    vec![
        toggle("post.like", 1, 8, false),
        on_day(20, toggle("post.like", 3, 9, true)),
        on_day(21, toggle("post.like", 4, 9, true)),
        on_day(22, toggle("post.down", 2, 7, true)),
        view(2, 7),
    ]
}
