//! The business's own tables: only the count is written, and the application comes first.

mod leftovers;
mod lookup;
mod ownership;
mod sweep;
mod triggers;

use like_testkit::{Installation, POSTS, Stores, eventually, eventually_eq};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::toggles::{write, written};

const SINK: &str = "post.like.column";

/// [`POSTS`] without the sweep, for a test that damages the column and must find it so.
pub fn unswept_posts() -> String {
    POSTS.replace(" }", ", sweep = false }")
}

/// The `posts` table with this many rows.
fn posts(rows: i64) -> String {
    format!(
        "CREATE TABLE posts (id bigint PRIMARY KEY, like_count bigint NOT NULL DEFAULT 0);
         INSERT INTO posts (id) SELECT generate_series(1, {rows}); ANALYZE posts;"
    )
}

async fn comes_to(likes: &Installation, state: &str) {
    eventually_eq(json!(state), || async {
        likes.api(0).sink(SINK).await["state"].take()
    })
    .await;
}

#[tokio::test]
async fn only_the_count_is_written_and_only_where_it_differs() {
    let kinds = r#"
        [kinds.post.actions.like]
        column = { table = "$APP.Blog Posts", key = "postId", count = 'Like"Count' }
    "#;
    let tables = r#"
        CREATE TABLE "Blog Posts" (
            "postId" integer PRIMARY KEY,
            "Like""Count" integer,
            title text DEFAULT 'Untouched',
            updated_at timestamptz DEFAULT '2020-01-01Z'
        );
        INSERT INTO "Blog Posts" VALUES (1, NULL), (2, 0), (3, NULL);
    "#;
    let likes = Installation::shared()
        .kinds(kinds)
        .tables(tables)
        .start()
        .await;
    let api = likes.api(0);
    // Any UPDATE, even one to the same value, gives the row a new xmin.
    let rows = async || -> Vec<(Option<i32>, String, String)> {
        let query = r#"
            SELECT "Like""Count", xmin::text, (to_jsonb(p) - 'Like"Count')::text
            FROM "Blog Posts" p ORDER BY "postId""#;
        sqlx::query_as(query)
            .fetch_all(&likes.database)
            .await
            .unwrap()
    };
    let before = rows().await;

    api.like("post", 1, 7).await.ok();
    api.batch(&[write("post", 2, 7, true), write("post", 2, 7, false)])
        .await
        .ok();
    api.settle().await;
    let after = rows().await;
    assert_eq!((after[0].0, &after[0].2), (Some(1), &before[0].2));
    assert_eq!(after[1..], before[1..]);

    api.like("post", 1, 7).await.ok();
    api.settle().await;
    assert_eq!(rows().await, after);
}

#[tokio::test]
async fn a_column_in_another_database_is_kept() {
    let shared = Stores::shared().database_url;
    let name = format!("business_{:x}", rand::random::<u64>());
    let mut admin = PgConnection::connect(&shared).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")))
        .execute(&mut admin)
        .await
        .unwrap();
    let url = format!("{}/{name}", shared.rsplit_once('/').unwrap().0);

    let kinds = POSTS.replace(" }", &format!(", database_url = {url:?} }}"));
    let likes = Installation::shared()
        .kinds(&kinds)
        .business_database(&url)
        .start()
        .await;
    likes.api(0).like("post", 1, 7).await.ok();
    likes.api(0).settle().await;

    assert_eq!(likes.post_count(1).await, Some(1));
    let tables = "SELECT count(*) FROM pg_stat_user_tables";
    assert_eq!(
        likes.number(tables).await,
        Some(1),
        "the service added a table"
    );
}

#[tokio::test]
async fn a_column_with_the_applications_own_counts_is_left_alone_and_says_why() {
    let mut likes = Installation::shared().prepare().await;
    likes
        .sql("UPDATE posts SET like_count = 500 WHERE id = 99")
        .await;
    likes.start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("*.*.count").await);

    assert_eq!(api.like("post", 99, 7).await.ok(), written(true, true, 1));
    api.like("post", 1, 7).await.ok();
    eventually_eq(2, || async { subscriber.counts("post.like").len() }).await;
    eventually_eq(json!("not_ours"), || async {
        api.sink(SINK).await["state"].take()
    })
    .await;

    let next_step = "likectl repair post.like --take-over";
    let problem = api.sink(SINK).await["problem"].to_string();
    assert!(
        problem.contains("like_count") && problem.contains(next_step),
        "{problem}"
    );
    eventually("the next step in the log", || async {
        likes.consumers[0].log().contains(next_step).then_some(())
    })
    .await;

    // The decision is recorded: it holds after a restart, even if the column is all zeros by then.
    likes.stop().await;
    assert_eq!(
        [likes.post_count(1).await, likes.post_count(99).await],
        [Some(0), Some(500)]
    );
    likes.sql("UPDATE posts SET like_count = 0").await;
    likes.start().await;
    api.like("post", 2, 7).await.ok();
    eventually_eq(3, || async { subscriber.counts("post.like").len() }).await;
    assert_eq!(api.sink(SINK).await["state"], "not_ours");
    likes.stop().await;
    assert_eq!(
        likes.number("SELECT sum(like_count) FROM posts").await,
        Some(0)
    );
}

#[tokio::test]
async fn a_count_beyond_a_smallint_is_shown_and_holds_up_no_other_row() {
    let tables =
        "CREATE TABLE posts (id integer PRIMARY KEY, like_count smallint NOT NULL DEFAULT 0);
                  INSERT INTO posts VALUES (1), (2)";
    let likes = Installation::shared().tables(tables).start().await;
    let api = likes.api(0);

    let limit = i64::from(i16::MAX);
    let writes: Vec<_> = (1..=limit)
        .map(|user| write("post", 1, user, true))
        .collect();
    for batch in writes.chunks(1000) {
        api.batch(batch).await.ok();
    }
    api.settle().await;
    assert_eq!(likes.post_count(1).await, Some(limit));

    api.batch(&[write("post", 1, 0, true), write("post", 2, 0, true)])
        .await
        .ok();
    api.settle().await;
    assert_eq!(
        [likes.post_count(1).await, likes.post_count(2).await],
        [Some(limit), Some(1)]
    );
    assert_eq!(api.sink(SINK).await["unwritable"], 1);
    assert_shown(&api.status().await);

    api.batch(&[write("post", 1, 1, false), write("post", 1, 2, false)])
        .await
        .ok();
    api.settle().await;
    assert_eq!(likes.post_count(1).await, Some(limit - 1));
    assert_eq!(api.sink(SINK).await["unwritable"], 0);
}

#[track_caller]
fn assert_shown(status: &Value) {
    assert!(
        status["problems"].to_string().contains("post.like"),
        "{status}"
    );
}

#[tokio::test]
async fn a_missing_row_is_counted_holds_up_no_other_and_gets_its_count_when_it_comes() {
    let tables = "CREATE TABLE posts (id integer PRIMARY KEY, like_count integer DEFAULT 0);
                  INSERT INTO posts VALUES (1)";
    let likes = Installation::shared().tables(tables).start().await;
    let api = likes.api(0);

    // No row of an integer key can ever have the last of these ids.
    api.batch(&[1, 2, i64::MAX].map(|item| write("post", item, 7, true)))
        .await
        .ok();
    api.settle().await;
    assert_eq!(likes.post_count(1).await, Some(1));
    assert_eq!(api.sink(SINK).await["missing"], 2);

    likes.sql("INSERT INTO posts VALUES (2)").await;
    eventually_eq(Some(1), || likes.post_count(2)).await;
    eventually_eq(json!(1), || async {
        api.sink(SINK).await["missing"].take()
    })
    .await;
}

#[tokio::test]
async fn a_row_that_the_application_holds_waits_and_holds_up_no_other() {
    let likes = Installation::shared().start().await;
    let api = likes.api(0);
    let mut application = likes.database.begin().await.unwrap();
    sqlx::raw_sql("SELECT FROM posts WHERE id = 2 FOR UPDATE")
        .execute(&mut *application)
        .await
        .unwrap();

    for user in 1..=3 {
        api.batch(&[1, 2, 3].map(|item| write("post", item, user, true)))
            .await
            .ok();
        eventually_eq(Some(user), || likes.post_count(1)).await;
        eventually_eq(Some(user), || likes.post_count(3)).await;
    }
    assert_eq!(api.status().await["settled"], false);

    application.commit().await.unwrap();
    api.settle().await;
    assert_eq!(likes.post_count(2).await, Some(3));
}

#[tokio::test]
async fn an_application_that_locks_rows_in_either_order_is_never_a_deadlock_victim() {
    const ROUNDS: i64 = 10;
    let likes = Installation::shared().start().await;
    let api = likes.api(0);

    for round in 1..=ROUNDS {
        let (first, second) = if round % 2 == 0 { (1, 2) } else { (2, 1) };
        let mut application = likes.database.begin().await.unwrap();
        let mut run = async |sql: String| {
            sqlx::raw_sql(AssertSqlSafe(sql))
                .execute(&mut *application)
                .await
                .unwrap();
        };
        // Whoever looks for a deadlock first is its victim, so this makes it the application.
        run("SET LOCAL deadlock_timeout = '1ms'".to_owned()).await;
        run(format!("SELECT FROM posts WHERE id = {first} FOR UPDATE")).await;

        api.batch(&[1, 2].map(|item| write("post", item, round, true)))
            .await
            .ok();
        // A sink that waited for the first row would now hold the second.
        eventually("the sink to reach both rows", || async {
            let waiting = "SELECT count(*) FROM pg_locks JOIN pg_locks waiter USING (pid)
                           WHERE pg_locks.relation = 'posts'::regclass AND NOT waiter.granted";
            let reached = likes.post_count(second).await == Some(round);
            (reached || likes.number(waiting).await > Some(0)).then_some(())
        })
        .await;
        run(format!("SELECT FROM posts WHERE id = {second} FOR UPDATE")).await;
        application.commit().await.unwrap();
    }

    api.settle().await;
    assert_eq!(
        [likes.post_count(1).await, likes.post_count(2).await],
        [Some(ROUNDS); 2]
    );
}

#[tokio::test]
async fn a_table_that_does_not_exist_is_shown_and_filled_once_it_does() {
    let likes = Installation::shared().start().await;
    let api = likes.api(0);
    api.settle().await;
    likes.sql("ALTER TABLE posts RENAME TO away").await;

    api.like("post", 1, 7).await.ok();
    eventually_eq(json!("failing"), || async {
        api.sink(SINK).await["state"].take()
    })
    .await;
    let status = api.status().await;
    assert_eq!(
        (&status["healthy"], &status["settled"]),
        (&json!(false), &json!(false))
    );
    assert_shown(&status);

    likes.sql("ALTER TABLE away RENAME TO posts").await;
    api.settle().await;
    assert_eq!(likes.post_count(1).await, Some(1));
}

#[tokio::test]
async fn a_trigger_that_waits_for_the_application_holds_up_only_its_own_row() {
    let likes = Installation::shared().start().await;
    let api = likes.api(0);
    likes
        .sql(
            "CREATE TABLE authors AS SELECT id, 0::bigint AS likes FROM posts;
             CREATE FUNCTION credit() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT
             AS 'BEGIN UPDATE authors SET likes = NEW.like_count WHERE id = NEW.id; RETURN NEW; END';
             CREATE TRIGGER credit AFTER UPDATE ON posts FOR EACH ROW EXECUTE FUNCTION credit()",
        )
        .await;
    let mut application = likes.database.begin().await.unwrap();
    sqlx::raw_sql("SELECT FROM authors WHERE id = 2 FOR UPDATE")
        .execute(&mut *application)
        .await
        .unwrap();

    let writes = [1, 2, 3].map(|item| write("post", item, 7, true));
    api.batch(&writes).await.ok();
    eventually_eq(Some(1), || likes.post_count(1)).await;
    eventually_eq(Some(1), || likes.post_count(3)).await;
    assert_eq!(likes.post_count(2).await, Some(0));

    application.commit().await.unwrap();
    api.settle().await;
    assert_eq!(likes.post_count(2).await, Some(1));
}
