//! Finding the right table and all of its rows.

use like_testkit::{Installation, POSTS, Stores, eventually, toggle};
use sqlx::{AssertSqlSafe, Connection, PgConnection, raw_sql};

use super::{SINK, comes_to};
use crate::likectl::likectl;

/// A URL of the shared server for another role.
fn url_for(role: &str) -> String {
    let mut url = url::Url::parse(&Stores::shared().database_url).unwrap();
    url.set_username(role).unwrap();
    url.into()
}

/// An installation whose column is written by a role that row security applies to, and that role.
async fn with_row_security() -> (Installation, String) {
    let role = format!("writer_{:x}", rand::random::<u64>());
    let kinds = POSTS.replace(" }", &format!(", database_url = {:?} }}", url_for(&role)));
    let likes = Installation::shared().kinds(&kinds).prepare().await;
    let setup = format!(
        "CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA {}_app TO {role};
         GRANT SELECT (id, like_count), UPDATE (like_count) ON posts TO {role};
         ALTER TABLE posts ENABLE ROW LEVEL SECURITY",
        likes.namespace
    );
    likes.sql(&setup).await;
    (likes, role)
}

#[tokio::test]
async fn a_column_that_row_security_hides_is_not_claimed() {
    let (mut likes, role) = with_row_security().await;
    likes
        .sql("UPDATE posts SET like_count = 5000 WHERE id = 1")
        .await;
    likes.start().await;
    let api = likes.api(0);
    let sink = eventually("the consumer to look at the column", || async {
        Some(api.sink(SINK).await).filter(|sink| sink["state"] != "undecided")
    })
    .await;
    assert!(
        sink["problem"].to_string().contains("row security"),
        "{sink}"
    );
    let take_over = "repair post.like --take-over --allow-zeroing --yes";
    likectl(&likes, take_over)
        .await
        .exits(1)
        .says("row security");

    likes
        .sql(&format!(
            "CREATE POLICY counts ON posts TO {role} USING (true)"
        ))
        .await;
    api.like("post", 1, 7).await.ok();
    comes_to(&likes, "not_ours").await;
    assert_eq!(likes.post_count(1).await, Some(5000));
}

#[tokio::test]
async fn check_fails_on_row_security_until_a_policy_lets_every_read_and_update_through() {
    let (mut likes, role) = with_row_security().await;
    let policies = [
        "FOR SELECT USING (true)".to_owned(),
        "FOR UPDATE USING (id < 50)".to_owned(),
        "TO postgres USING (true)".to_owned(),
        "AS RESTRICTIVE FOR UPDATE USING (id < 90)".to_owned(),
        format!("FOR UPDATE TO {role} USING (true)"),
    ];
    for (number, policy) in policies.iter().enumerate() {
        likes
            .sql(&format!("CREATE POLICY p{number} ON posts {policy}"))
            .await;
        likectl(&likes, "check").await.exits(1).says("row security");
    }
    likes.sql("DROP POLICY p3 ON posts").await;
    likectl(&likes, "check").await.exits(0);
    likes.start().await;
    likes.api(0).like("post", 99, 7).await.ok();
    likes.api(0).settle().await;
    assert_eq!(likes.post_count(99).await, Some(1));

    // A view has its owner's rights, so the policies beneath it count too.
    let view = format!(
        "DROP POLICY p0 ON posts; CREATE VIEW visible AS SELECT id, like_count FROM posts;
         ALTER VIEW visible OWNER TO {role}"
    );
    likes.sql(&view).await;
    likes.edit_config(".posts", ".visible");
    likectl(&likes, "check")
        .await
        .exits(1)
        .says("row-level security");
}

/// Runs statements in one database of the shared server, and returns that database's URL.
async fn in_database(name: &str, statements: &str) -> String {
    let shared = Stores::shared().database_url;
    let url = format!("{}/{name}", shared.rsplit_once('/').unwrap().0);
    let mut connection = PgConnection::connect(&url).await.unwrap();
    raw_sql(AssertSqlSafe(statements))
        .execute(&mut connection)
        .await
        .unwrap();
    url
}

async fn new_database(options: &str) -> (String, String) {
    let name = format!("business_{:x}", rand::random::<u64>());
    in_database("postgres", &format!("CREATE DATABASE {name} {options}")).await;
    let url = in_database(&name, "SELECT").await;
    (name, url)
}

#[tokio::test]
async fn the_ledgers_schema_does_not_hide_the_applications_tables_from_a_role_of_its_name() {
    let (database, url) = new_database("").await;
    let kinds = r#"[kinds.job.actions.like]
        column = { table = "jobs", key = "id", count = "like_count" }"#;
    let setup = Installation::shared().kinds(kinds).business_database(&url);
    let mut likes = setup.apis(0).consumers(0).prepare().await;
    let role = likes.namespace.clone();
    let tables = format!(
        "CREATE ROLE {role} LOGIN; GRANT CREATE ON DATABASE {database} TO {role};
         CREATE TABLE public.jobs (id int PRIMARY KEY, like_count int);
         CREATE TABLE public.settings AS SELECT 0 AS likes;
         CREATE FUNCTION public.add() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN UPDATE settings SET likes = NEW.like_count; RETURN NEW; END';
         CREATE TRIGGER add AFTER UPDATE ON public.jobs FOR EACH ROW EXECUTE FUNCTION public.add();
         INSERT INTO public.jobs VALUES (1); GRANT ALL ON public.jobs, public.settings TO {role}"
    );
    likes.sql(&tables).await;
    likes.stores.database_url = url.replace("//postgres", &format!("//{role}"));
    let stores = likes.stores.clone();
    likes.add_api(&stores);
    likes.add_consumer(&stores);
    let hidden = "hides public.jobs, public.settings";
    likectl(&likes, "check").await.exits(1).says(hidden);

    likes.start().await;
    likes.api(0).like("job", 1, 7).await.ok();
    likes.api(0).settle().await;
    let counts = "SELECT like_count + likes FROM public.jobs, public.settings";
    assert_eq!(likes.number(counts).await, Some(2));
    likectl(&likes, "check").await.exits(1).says(hidden);

    likes
        .sql(&format!("ALTER ROLE {role} SET search_path = public"))
        .await;
    likectl(&likes, "check").await.exits(0);
}

#[tokio::test]
async fn a_citext_key_is_found_by_its_index_and_in_its_exact_case() {
    let (_, url) = new_database("").await;
    let kinds = format!(
        "[kinds.tag]\nids = \"text\"\nactions.like.column = \
         {{ table = \"$APP.tags\", key = \"name\", count = \"likes\", database_url = {url:?} }}"
    );
    // The extension's schema is not in the search path. The trigger notes whether the transaction
    // that updates a row has scanned the table.
    let tables = "
        CREATE SCHEMA extensions; CREATE EXTENSION citext SCHEMA extensions;
        CREATE TABLE tags (name extensions.citext PRIMARY KEY, likes int, scans int);
        INSERT INTO tags SELECT 'Tag' || n FROM generate_series(1, 12000) AS n; ANALYZE tags;
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN NEW.scans = pg_stat_get_xact_numscans(TG_RELID); RETURN NEW; END';
        CREATE TRIGGER note BEFORE UPDATE ON tags FOR EACH ROW EXECUTE FUNCTION note()";
    let setup = Installation::shared().kinds(&kinds).business_database(&url);
    let mut likes = setup.tables(tables).prepare().await;
    likectl(&likes, "check").await.exits(0);
    likes.start().await;
    let api = likes.api(0);
    api.settle().await;
    // A connection goes on reporting the scan that claimed the column until it flushes its statistics.
    likes.consumers[0].stop().await;
    likes.start().await;
    for (tag, user) in [("Tag7", 1), ("tag7", 1), ("tag7", 2)] {
        api.like("tag", tag, user).await.ok();
        api.settle().await;
    }
    assert_eq!(likes.number("SELECT sum(likes) FROM tags").await, Some(1));
    assert_eq!(likes.number("SELECT sum(scans) FROM tags").await, Some(0));
    likectl(&likes, "verify")
        .await
        .exits(0)
        .says("12004 counts");
}

#[tokio::test]
async fn an_id_that_the_tables_database_cannot_encode_holds_up_no_other() {
    let (_, url) = new_database("TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'").await;
    let kinds = POSTS.replace(" }", &format!(", database_url = {url:?} }}"));
    let kinds = kinds.replace("\"int\"", "\"text\"");
    let tables = "CREATE TABLE posts (id text PRIMARY KEY, like_count int);
                  INSERT INTO posts VALUES ('é')";
    let setup = Installation::shared().kinds(&kinds).business_database(&url);
    let likes = setup.tables(tables).start().await;
    let api = likes.api(0);
    api.write_all(["é", "赞"].map(|post| toggle("post.like", post, 7, true)))
        .await;
    api.settle().await;
    assert_eq!(likes.number("SELECT like_count FROM posts").await, Some(1));
    assert_eq!(api.sink(SINK).await["unwritable"], 1);
}
