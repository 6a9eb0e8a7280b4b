//! No query walks through a busy item or user, whether or not Postgres has statistics.

use std::{fs, path::Path, time::Duration};

use like_client::Listing;
use like_testkit::{Installation, eventually_eq};
use serde_json::Value;
use sqlx::{AssertSqlSafe, Executor, Row, SqlSafeStr, Statement, raw_sql};

use super::List::{ItemsOf, UsersOf};
use super::{plant, setup, toggle};

/// The size of the busy item, and of the busy user.
const BUSY: i64 = 30_000;

/// Post 1 and user 1 are busy in both directions. User 2 has a few friends.
async fn grow(likes: &Installation) {
    let both = |id, size| {
        format!(
            "SELECT a, b, c FROM generate_series(10, {size}) AS n, \
             LATERAL (VALUES ({id}, n, n), (n, {id}, n)) AS edge (a, b, c)"
        )
    };
    plant(likes, "post.like", &both(1, BUSY)).await;
    plant(likes, "user.follow", &both(1, 12_000)).await;
    plant(likes, "user.follow", &both(2, 30)).await;
    let ledger = &likes.namespace;
    // These do not read the edges, which would count among the rows read.
    let derive = format!(
        "INSERT INTO {ledger}.counts (action, item, count, version) \
         SELECT id, n, CASE n WHEN 1 THEN {BUSY} - 9 ELSE 1 END, 0 \
         FROM {ledger}.actions, generate_series(1, {BUSY}) AS n \
         WHERE name = 'post.like' AND n NOT BETWEEN 2 AND 9; \
         INSERT INTO {ledger}.buckets (action, item, span, start, count) \
         SELECT action, item, span, start, count FROM {ledger}.counts, \
         (VALUES (0, 0), (1440, (current_date - date '1970-01-02') * 1440)) AS bucket (span, start)"
    );
    likes.sql(&derive).await;
}

async fn unanalysed() -> Installation {
    let likes = setup().start().await;
    for table in ["edges", "buckets"] {
        let table = format!("{}.{table}", likes.namespace);
        let alter = format!("ALTER TABLE {table} SET (autovacuum_enabled = off)");
        likes.sql(&alter).await;
    }
    likes
}

async fn analyse(likes: &Installation) {
    let ledger = &likes.namespace;
    let analyse = format!("ANALYZE {ledger}.edges, {ledger}.buckets");
    likes.sql(&analyse).await;
}

/// Stops the services, whose sessions then report, and takes the rows that they have read.
async fn rows_read(likes: &mut Installation) -> i64 {
    likes.stop().await;
    let ledger = &likes.namespace;
    let sessions =
        format!("SELECT count(*) FROM pg_stat_activity WHERE application_name = '{ledger}'");
    eventually_eq(Some(0), || likes.number(&sessions)).await;
    let tables = format!("schemaname = '{ledger}' AND relname IN ('edges', 'buckets')");
    let read = format!(
        "(SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE {tables}) + \
         (SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE {tables})"
    );
    likes.number(&read).await.unwrap()
}

#[tokio::test]
async fn requests_read_few_rows_of_a_ledger_that_has_grown_under_them() {
    let mut likes = unanalysed().await;
    let name = likes.namespace.clone();
    likes.stop().await;
    likes.services().for_each(|service| {
        service.env("PGAPPNAME", &name);
    });
    likes.start().await;
    let api = likes.api(0);
    // Plans that are cached now are plans for an empty table.
    api.feed("post", &[5, 6, 7], 1).await.ok();
    grow(&likes).await;

    let mut before = 0;
    for round in [0, 1] {
        api.state("post", 1, 9999).await.ok();
        api.state("post", 9000 + round, 1).await.ok();
        api.write_all([toggle("post.like", 9990 + round, 1, false)])
            .await;
        let all = Listing::new;
        for (list, listing) in [
            (UsersOf("post.like", 1), all()),
            (UsersOf("post.like", 1), all().oldest_first()),
            (UsersOf("post.like", 1), all().followed_by(1)),
            (UsersOf("post.like", 1), all().followed_by(2)),
            (UsersOf("post.like", 77), all().followed_by(2)),
            (ItemsOf("post.like", 1), all()),
            (ItemsOf("user.follow", 2), all().mutual()),
        ] {
            let page = list.page(&api, &listing).await.ok();
            if let Some(next) = page["next"].as_str().filter(|_| listing == all()) {
                list.page(&api, &listing.cursor(next)).await.ok();
            }
        }
        api.totals(2).await.ok();
        for top in [all(), all().window(Duration::from_hours(7 * 24))] {
            api.ranking("post.like", &top.limit(10)).await.ok();
        }
        // The one join of two large sides counts 10,001 to learn that.
        let read = rows_read(&mut likes).await - before;
        assert!((10_000..13_000).contains(&read), "{read} in round {round}");
        analyse(&likes).await;
        before += read;
        likes.start().await;
    }
}

fn sql_files(directory: &Path) -> Vec<(String, String)> {
    let paths = fs::read_dir(directory).unwrap().map(|e| e.unwrap().path());
    let files = paths.flat_map(|path| match path.extension() {
        None => sql_files(&path),
        Some(extension) if extension == "sql" => {
            vec![(
                path.display().to_string(),
                fs::read_to_string(&path).unwrap(),
            )]
        }
        Some(_) => Vec::new(),
    });
    files.collect()
}

fn scans_of_edges<'a>(plan: &'a Value, scans: &mut Vec<&'a Value>) {
    if plan["Relation Name"] == "edges" && plan["Node Type"] != "ModifyTable" {
        scans.push(plan);
    }
    for child in plan["Plans"].as_array().into_iter().flatten() {
        scans_of_edges(child, scans);
    }
}

#[tokio::test]
async fn every_query_of_the_edges_table_goes_by_its_primary_key() {
    let likes = unanalysed().await;
    grow(&likes).await;
    let mut files =
        sql_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../libraries/like-ledger/src"));
    // A list's query is a template, and the test above covers it.
    files.retain(|(_, sql)| sql.contains("FROM edges") && !sql.contains("$KEY"));
    // These pass over a whole import, in a temporary table that only its own session has.
    files.retain(|(_, sql)| !sql.contains("FROM source"));
    assert!(files.len() >= 5, "{files:?}");

    for _ in ["without statistics", "with them"] {
        let mut session = likes.database.begin().await.unwrap();
        let settings = format!(
            "SET LOCAL search_path = {}; SET LOCAL enable_seqscan = off; \
             SET LOCAL enable_bitmapscan = off; SET LOCAL plan_cache_mode = force_generic_plan",
            likes.namespace
        );
        session.execute(AssertSqlSafe(settings)).await.unwrap();
        for (path, sql) in &files {
            let statement = AssertSqlSafe(sql.as_str()).into_sql_str();
            let described = session.prepare(statement).await.expect(path);
            let parameters = described.parameters().unwrap().either(<[_]>::len, |n| n);
            let nulls = vec!["NULL"; parameters].join(", ");
            let explain = format!(
                "PREPARE probe AS {sql}; EXPLAIN (FORMAT JSON) EXECUTE probe ({nulls}); \
                 DEALLOCATE probe"
            );
            let rows = raw_sql(AssertSqlSafe(explain))
                .fetch_all(&mut *session)
                .await;
            let plan: String = rows.expect(path)[0].get_unchecked(0);
            let (plan, mut scans) = (serde_json::from_str::<Value>(&plan).unwrap(), Vec::new());
            scans_of_edges(&plan[0]["Plan"], &mut scans);
            assert!(!scans.is_empty(), "{path}: {plan}");
            for scan in scans {
                let condition = scan["Index Cond"].as_str().unwrap_or_default();
                let by_key = scan["Index Name"] == "edges_pkey"
                    && (condition.contains("item") || !condition.contains("user_id"));
                let by_time = sql.contains("timeline") && scan["Index Name"] != "edges_pkey";
                let is_sound = by_key || by_time || scan["Node Type"] == "Tid Scan";
                assert!(is_sound, "{path}: {scan}");
            }
        }
        session.rollback().await.unwrap();
        analyse(&likes).await;
    }
}
