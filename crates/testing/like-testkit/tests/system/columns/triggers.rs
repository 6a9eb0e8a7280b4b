//! Tables whose triggers make our updates slow, wait for the application, or refuse them.

use like_testkit::{Installation, POSTS, eventually, eventually_eq};
use sqlx::{AssertSqlSafe, raw_sql};

use super::{SINK, posts};
use crate::{likectl::likectl, toggles::write};

const TOTAL: &str = "SELECT sum(like_count) FROM posts";

fn trigger(name: &str, when: &str, body: &str) -> String {
    format!(
        "CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT
             AS $$ BEGIN {body}; RETURN NEW; END $$;
         CREATE TRIGGER {name} {when} EXECUTE FUNCTION {name}();"
    )
}

#[tokio::test]
async fn a_slow_trigger_gets_small_batches_and_other_tables_go_on() {
    const LIKED: i64 = 5000;
    let slow = trigger(
        "slow",
        "AFTER UPDATE ON posts FOR EACH ROW",
        "PERFORM pg_sleep(0.002)",
    );
    let tables = posts(LIKED) + &slow + &posts(1).replace("posts", "pages");
    let kinds = POSTS.to_owned() + &POSTS.replace("post", "page");
    let mut likes = Installation::shared()
        .kinds(&kinds)
        .tables(&tables)
        .start()
        .await;
    let api = likes.api(0);
    api.settle().await;
    // With the consumer stopped, all the likes reach the sink at once.
    likes.consumers[0].stop().await;
    api.write_all((1..=LIKED).map(|post| write("post", post, 7, true)))
        .await;
    likes.start().await;

    eventually("the first counts", || async {
        likes.number(TOTAL).await.filter(|total| *total > 0)
    })
    .await;
    api.like("page", 1, 7).await.ok();
    eventually_eq(Some(1), || likes.number("SELECT like_count FROM pages")).await;
    assert!(
        likes.number(TOTAL).await < Some(LIKED),
        "the other table had to wait"
    );

    eventually_eq(Some(LIKED), || likes.number(TOTAL)).await;
    // A row's xmin names the transaction that wrote it, which held all its rows until it ended.
    let largest = "SELECT count(*) FROM posts GROUP BY xmin::text ORDER BY 1 DESC LIMIT 1";
    assert!(
        likes.number(largest).await <= Some(125),
        "over 0.25 s of trigger time"
    );
}

#[tokio::test]
async fn a_row_whose_trigger_is_too_slow_for_any_batch_is_written_alone() {
    let slow = trigger(
        "slow",
        "AFTER UPDATE ON posts FOR EACH ROW WHEN (NEW.id = 2)",
        "PERFORM pg_sleep(0.4)",
    );
    let likes = Installation::shared()
        .tables(&(posts(3) + &slow))
        .start()
        .await;
    let api = likes.api(0);
    api.batch(&[1, 2, 3].map(|post| write("post", post, 7, true)))
        .await
        .ok();
    api.settle().await;
    assert_eq!(likes.number(TOTAL).await, Some(3));
}

#[tokio::test]
async fn an_application_that_holds_the_row_that_our_trigger_needs_is_never_a_deadlock_victim() {
    const POSTS_OF_AUTHOR: i64 = 20;
    let tables = posts(POSTS_OF_AUTHOR)
        + "CREATE TABLE authors AS SELECT 0::bigint AS likes; CREATE SEQUENCE attempts;"
        + &trigger(
            "credit",
            "AFTER UPDATE OF like_count ON posts FOR EACH ROW",
            "PERFORM nextval('attempts');
             UPDATE authors SET likes = likes + NEW.like_count - OLD.like_count",
        );
    let likes = Installation::shared().tables(&tables).start().await;
    let api = likes.api(0);
    let attempts = "SELECT last_value + is_called::int FROM attempts";

    for user in 1..=3 {
        api.settle().await;
        let before = likes.number(attempts).await;
        let mut application = likes.database.begin().await.unwrap();
        let mut run = async |sql: String| {
            raw_sql(AssertSqlSafe(sql))
                .execute(&mut *application)
                .await
                .unwrap();
        };
        run("UPDATE authors SET likes = likes".into()).await;
        api.write_all((1..=POSTS_OF_AUTHOR).map(|post| write("post", post, user, true)))
            .await;
        eventually("the trigger to wait for the author", || async {
            (likes.number(attempts).await > before).then_some(())
        })
        .await;
        for post in 1..=POSTS_OF_AUTHOR {
            run(format!("UPDATE posts SET id = id WHERE id = {post}")).await;
        }
        application.commit().await.unwrap();
    }
    api.settle().await;
    let credited = likes.number("SELECT likes FROM authors").await;
    assert_eq!(credited, Some(3 * POSTS_OF_AUTHOR));
}

#[tokio::test]
async fn check_lists_the_triggers_that_a_change_of_the_count_fires() {
    let touch = "NEW.updated_at = now()";
    let tables = [
        posts(1) + "ALTER TABLE posts ADD title text, ADD updated_at timestamptz;",
        trigger("touch_always", "BEFORE UPDATE ON posts FOR EACH ROW", touch),
        trigger(
            "touch_by_column",
            "BEFORE UPDATE OF title ON posts FOR EACH ROW",
            touch,
        ),
        trigger(
            "touch_by_condition",
            "BEFORE UPDATE ON posts FOR EACH ROW
             WHEN (OLD.like_count IS NOT DISTINCT FROM NEW.like_count)",
            touch,
        ),
        trigger("touch_new", "BEFORE INSERT ON posts FOR EACH ROW", touch),
    ];
    let likes = Installation::shared()
        .tables(&tables.concat())
        .prepare()
        .await;
    likectl(&likes, "check")
        .await
        .exits(0)
        .says("triggers: touch_always. ");
    let changed = "SELECT count(*) FROM posts WHERE like_count <> 0 OR updated_at IS NOT NULL";
    assert_eq!(likes.number(changed).await, Some(0));
}

#[tokio::test]
async fn check_tries_a_write_and_fails_if_a_trigger_breaks_or_skips_it() {
    let likes = Installation::shared().prepare().await;
    let cases = [
        (
            "INSERT INTO audit_log VALUES (1)",
            "\"audit_log\" does not exist",
        ),
        ("RETURN NULL", "changed no row"),
    ];
    for (body, complaint) in cases {
        likes
            .sql(&trigger(
                "audit",
                "BEFORE UPDATE ON posts FOR EACH ROW",
                body,
            ))
            .await;
        likectl(&likes, "check").await.exits(1).says(complaint);
        likes.sql("DROP FUNCTION audit CASCADE").await;
    }
    likectl(&likes, "check").await.exits(0).says("rolled back");
    assert_eq!(likes.number(TOTAL).await, Some(0));
}

#[tokio::test]
async fn a_trigger_that_refuses_one_row_with_a_code_of_its_own_holds_up_no_other() {
    let when = "BEFORE UPDATE ON posts FOR EACH ROW WHEN (NEW.id = 2)";
    let archived = trigger("archived", when, "RAISE 'archived' USING ERRCODE = 'PT403'");
    let likes = Installation::shared()
        .tables(&(posts(3) + &archived))
        .start()
        .await;
    let api = likes.api(0);
    api.write_all([1, 2, 3].map(|post| write("post", post, 7, true)))
        .await;
    api.settle().await;
    assert_eq!(likes.number(TOTAL).await, Some(2));
    assert_eq!(api.sink(SINK).await["unwritable"], 1);
}
