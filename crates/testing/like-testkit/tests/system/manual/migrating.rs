//! Follows docs/migrating.md under live traffic, by running its own commands.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use like_testkit::{Installation, eventually_eq};
use rand::{Rng, SeedableRng, rngs::StdRng};

use super::{Page, reader::Reader, site};
use crate::toggles::{dated, write};

/// Posts 1 to 4 get live traffic.
const BUSY: i64 = 4;
const TABLES: &str = "
    TRUNCATE posts;
    INSERT INTO posts SELECT post, 1, '', 100 * post FROM generate_series(1, 8) post;
    INSERT INTO likes SELECT id, person, timestamptz '2020-01-01' + person * interval '1.000001 s'
    FROM posts, generate_series(1, like_count) person;
    CREATE TABLE shown (n serial, id bigint, like_count bigint);
    CREATE FUNCTION show() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
        INSERT INTO shown (id, like_count) VALUES (NEW.id, NEW.like_count); RETURN NULL;
    END $$;
    CREATE TRIGGER show AFTER UPDATE ON posts FOR EACH ROW EXECUTE FUNCTION show();
";

/// Goes on through a section, whose commands must say these things.
async fn follow(reader: &mut Reader, heading: &str, words: &[&str]) {
    let followed = reader.follow_through(heading).await;
    let printed = followed.unwrap_or_else(|fault| panic!("{fault}"));
    assert!(
        words.iter().all(|words| printed.contains(words)),
        "{printed}"
    );
}

struct Application<'a> {
    likes: &'a Installation,
    writes_both: Cell<bool>,
    updates_column: Cell<bool>,
    stopped: Cell<bool>,
    writes: Cell<u64>,
    /// Every count that each post has had, in order.
    counts: RefCell<BTreeMap<i64, Vec<i64>>>,
}

impl Application<'_> {
    /// Returns the write's time.
    async fn write_table(&self, post: i64, user: i64, on: bool) -> String {
        let (change, step) = match on {
            true => (
                "INSERT INTO likes VALUES ($1, $2, now()) ON CONFLICT DO NOTHING",
                1,
            ),
            false => ("DELETE FROM likes WHERE (post_id, user_id) = ($1, $2)", -1),
        };
        let statement = format!(
            "WITH changed AS ({change} RETURNING 1), counted AS (
                 UPDATE posts SET like_count = like_count + {step} FROM changed WHERE id = $1 AND $3
             ) SELECT count(*), to_json(now()) #>> '{{}}' FROM changed"
        );
        let write = sqlx::query_as(sqlx::AssertSqlSafe(statement))
            .bind(post)
            .bind(user);
        let write = write
            .bind(self.updates_column.get())
            .fetch_one(&self.likes.database);
        let (changed, at): (i64, String) = write.await.unwrap();
        let mut counts = self.counts.borrow_mut();
        let counts = counts.get_mut(&post).unwrap();
        counts.push(counts.last().unwrap() + changed * step);
        at
    }

    async fn serve(&self, post: i64) {
        let (api, mut random) = (self.likes.api(0), StdRng::seed_from_u64(post as u64));
        while !self.stopped.get() {
            let user = random.random_range(100 * post - 30..100 * post + 30);
            let on = random.random();
            let at = self.write_table(post, user, on).await.parse().unwrap();
            if self.writes_both.get() {
                let write = dated(write("post", post, user, on), at);
                while api.write(write.clone()).await.status == 503 {}
            }
            self.writes.set(self.writes.get() + 1);
        }
    }

    async fn some_traffic(&self) {
        let enough = self.writes.get() + 100;
        eventually_eq(true, || async { self.writes.get() >= enough }).await;
    }

    async fn move_in(&self, reader: &mut Reader) {
        follow(reader, "1.", &[]).await;
        self.writes_both.set(true);
        self.some_traffic().await;
        follow(reader, "3.", &[]).await;
        // The application fails to send these two.
        self.write_table(7, 1, false).await;
        self.write_table(8, 9999, true).await;
        follow(
            reader,
            "4.",
            &["Mended: 1 added, 1 removed", "No differences."],
        )
        .await;
        self.updates_column.set(false);
        self.some_traffic().await;
        follow(reader, "6.", &[]).await;
        self.some_traffic().await;
        follow(reader, "7.", &["No differences."]).await;
        self.stopped.set(true);
    }
}

#[tokio::test]
async fn the_guide_moves_a_live_application_in_and_out_and_the_column_shows_only_real_counts() {
    let (mut likes, mut reader) = site::prepare(Page::at("docs/migrating.md")).await;
    likes.sql(TABLES).await;
    likes.start().await;
    let answer_yes = r#"likectl() { command likectl --yes "$@"; }"#;
    reader.shell.run(answer_yes).await.unwrap();
    let application = Application {
        likes: &likes,
        writes_both: false.into(),
        updates_column: true.into(),
        stopped: false.into(),
        writes: 0.into(),
        counts: RefCell::new((1..=8).map(|post| (post, vec![100 * post])).collect()),
    };
    let traffic = futures_util::future::join_all((1..=BUSY).map(|post| application.serve(post)));
    tokio::join!(application.move_in(&mut reader), traffic);
    likes.api(0).settle().await;

    for (post, had) in application.counts.into_inner() {
        let shown = sqlx::query_scalar("SELECT like_count FROM shown WHERE id = $1 ORDER BY n");
        let shown: Vec<i64> = shown.bind(post).fetch_all(&likes.database).await.unwrap();
        assert!(post > BUSY || shown.len() > 10);
        let mut later = &had[..];
        for count in shown {
            let place = later.iter().position(|had| *had == count);
            later = &later[place.unwrap_or_else(|| panic!("post {post} showed {count}"))..];
        }
        assert_eq!(likes.post_count(post).await, had.last().copied());
    }

    let total = likes.number("SELECT count(*) FROM likes").await.unwrap();
    likes.api(0).like("post", 8, 5000).await.ok();
    follow(&mut reader, "Refill", &["No differences."]).await;
    let kept = "SELECT count(*) FROM likes WHERE created_at = timestamptz '2020-01-01' \
                + interval '5.000005 s'";
    assert_eq!(likes.number(kept).await, Some(8));
    likes.stop().await;
    likes.edit_config("column =", "# column =");
    likes.start().await;
    reader.follow_to_the_end().await.unwrap();
    likes.api(0).like("post", 8, 5001).await.ok();
    likes.api(0).settle().await;
    assert_eq!(
        likes.number("SELECT sum(like_count) FROM posts").await,
        Some(total + 1)
    );
}
