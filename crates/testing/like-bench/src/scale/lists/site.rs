//! An installation with a large ledger, and the right answers by brute force.

use std::time::{Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use like_testkit::{Api, Installation, Servers};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, query, query_as};

use crate::seeding::without_indexes;
use crate::system::rank;

const KINDS: &str = "
    [kinds.post.actions.like]
    rankings = false
    [kinds.post.actions.vote]
    rankings = false
    [kinds.user.actions.follow]
";
const PAGE: usize = 50;

pub struct Site {
    likes: Installation,
    pub api: Api,
}

impl Site {
    pub async fn start(servers: &Servers, edges: i32) -> Result<Self> {
        let setup = Installation::on(servers.stores()).kinds(KINDS);
        let mut likes = setup.start().await;
        likes.stop().await;
        let started = Instant::now();
        without_indexes(&likes, async |to| {
            query("SELECT setseed(0)").execute(&mut *to).await?;
            let write = query(include_str!("ledger.sql")).bind(edges);
            let written = write.execute(&mut *to).await?.rows_affected();
            println!("- a ledger of {written} edges");
            let counts =
                "INSERT INTO counts SELECT count(*), 0, action, item FROM edges GROUP BY 3, 4";
            query(counts).execute(to).await.map(drop)
        })
        .await?;
        let edges = format!("VACUUM ANALYZE {}.edges", likes.namespace);
        likes.sql(&edges).await;
        let written = started.elapsed();

        rank(&likes, "rankings = false", "rankings = true")?;
        let ranked = started.elapsed() - written;
        println!("  - written in {written:.0?}; turning its rankings on took {ranked:.1?}");
        likes.sql("VACUUM ANALYZE").await;
        likes.sql("CHECKPOINT").await;
        likes.drop_rosters().await;
        likes.start().await;
        let api = likes.api(0);
        Ok(Self { likes, api })
    }

    /// The edges of an action, for a `FROM`.
    fn edges(&self, action: &str) -> String {
        let ledger = &self.likes.namespace;
        format!(
            "(SELECT * FROM {ledger}.edges \
             WHERE action = (SELECT id FROM {ledger}.actions WHERE name = '{action}')) AS edge"
        )
    }

    pub async fn count(&self, action: &str, condition: &str) -> Result<usize> {
        let count = format!(
            "SELECT count(*) FROM {} WHERE {condition}",
            self.edges(action)
        );
        Ok(self.likes.number(&count).await.context("no count")? as usize)
    }

    /// Pages through a list that must have `length` entries. Returns the path of its last page.
    pub async fn last_page(&self, list: &str, length: usize) -> Result<String> {
        let (mut left, mut cursor) = (length, String::new());
        while left > PAGE {
            let limit = (left - PAGE).min(1000);
            let path = format!("{list}&limit={limit}{cursor}");
            let page = self.api.get(&path).await.ok();
            left -= entries(&page);
            let next = page["next"].as_str();
            cursor = format!("&cursor={}", next.context("the list ends early")?);
        }
        let path = format!("{list}{cursor}");
        let page = self.api.get(&path).await.ok();
        let is_last = entries(&page) == left && page["next"].is_null();
        ensure!(is_last, "{list} does not end after {length} entries");
        Ok(path)
    }

    /// Compares the top ten of a window, given in minutes, with a count of the edges.
    pub async fn check_ranking(&self, path: &str, action: &str, window: Option<u64>) -> Result<()> {
        let start = || {
            let now = SystemTime::UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .as_secs()
                / 60;
            let step = |window| if window <= 180 { 1 } else { 60 };
            window.map_or(0, |window| {
                (now - window) / step(window) * step(window) * 60
            })
        };
        let (start, reply) = loop {
            let (before, reply) = (start(), self.api.get(path).await.ok());
            if before == start() {
                break (before, reply);
            }
        };
        let top = format!(
            "SELECT item, count(*) FROM {} WHERE at >= to_timestamp({start}) \
             GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
            self.edges(action)
        );
        let top = query_as(AssertSqlSafe(top)).fetch_all(&self.likes.database);
        let entry = |(item, count): (String, i64)| json!({ "item": item, "count": count });
        let top: Value = top.await?.into_iter().map(entry).collect();
        ensure!(reply["entries"] == top, "{path} gave {reply}, not {top}");
        Ok(())
    }
}

fn entries(page: &Value) -> usize {
    page["entries"].as_array().map_or(0, Vec::len)
}
