//! Every command in turn, on a small installation and on a large one.

use std::collections::{BTreeSet, HashSet};
use std::io::{BufWriter, Write};
use std::time::Instant;
use std::{fs, process::Stdio};

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use like_testkit::{PATIENCE, Servers, toggle};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::{process::Command, time::timeout};

use super::{copy_in, likectl, scattered, write_csv};
use crate::input::{Edge, Stock, item_of_rank};
use crate::report::table;
use crate::site::{Layout, Site};
use crate::usage::{self, PEAK_RSS};

/// The plain likes have the indexes that the ledger has: their key, and one for each list.
const PLAIN_TABLES: &str = "
    CREATE TABLE plain_posts (LIKE posts INCLUDING ALL);
    INSERT INTO plain_posts SELECT * FROM posts;
    CREATE TABLE likes (
        post_id bigint, user_id bigint, at timestamptz NOT NULL, PRIMARY KEY (post_id, user_id));
    CREATE INDEX ON likes (post_id, at);
    CREATE INDEX ON likes (user_id, at);
    CREATE TABLE suspended (LIKE likes);
    CREATE UNLOGGED TABLE source (LIKE likes);
    CREATE VIEW miscounted AS SELECT id, coalesce(count, 0) AS count FROM plain_posts
        LEFT JOIN (SELECT post_id AS id, count(*) FROM likes GROUP BY 1) AS counted USING (id)
        WHERE like_count <> coalesce(count, 0)";
const VERIFY: &str = "SELECT count(*) FROM miscounted";
const REPAIR: &str = "
    WITH repaired AS (
        UPDATE plain_posts SET like_count = count FROM miscounted
        WHERE plain_posts.id = miscounted.id RETURNING 1)
    SELECT count(*) FROM repaired";
const DIFF: &str = "SELECT count(*) FROM likes FULL JOIN source USING (post_id, user_id)
                    WHERE likes.at IS NULL OR source.at IS NULL";

pub async fn run(edges: u32) -> Result<()> {
    let (mut servers, mut layout) = (Servers::start().await?, Layout::default());
    // The table gets only the rows of the stock's items.
    layout.posts = 0;
    for stock in [1000, edges].map(Stock::of) {
        let mut site = Site::product(&mut servers, &layout).await?;
        let posts = format!(
            "INSERT INTO posts (id) SELECT item FROM {} ORDER BY 1",
            stock.sql()
        );
        site.app.sql(&format!("{posts}; {PLAIN_TABLES}")).await;
        // An erasure of users waits for this margin, and is to be timed by its work.
        site.restart_with("failover_margin = '3s'").await?;
        site.settle().await?;
        table(&format!(
            "{} edges | Time | Peak MB | Plain SQL",
            stock.size()
        ));
        let edges = scattered(stock);
        files_and_repairs(&mut site, stock, &edges).await?;
        jobs(&mut site, stock, &edges).await?;
        tail(&mut site, &edges).await?;
        site.remove().await?;
    }
    servers.stop().await
}

/// What the plain table runs in place of a command, and how many rows that must find or change.
enum Plain<'a> {
    Nothing,
    Query(&'a str, usize),
    Import(&'a str, usize),
    Diff(&'a str, usize),
    Export(usize),
}

/// Times a command and its counterpart, checks the counts of both, and returns likectl's output.
async fn step(
    site: &mut Site,
    args: &[&str],
    counts: &[(&str, usize)],
    plain: Plain<'_>,
) -> Result<String> {
    let finds_faults = matches!(args[0], "verify" | "diff");
    let run = likectl(&site.app, args, finds_faults.into(), counts).await?;
    if !finds_faults {
        site.check_ledger().await?;
    }
    let (app, started) = (&site.app, Instant::now());
    let count = async |sql: &str| {
        let count = sqlx::query_scalar::<_, i64>(sqlx::AssertSqlSafe(sql));
        anyhow::Ok(count.fetch_one(&app.database).await? as usize)
    };
    let (found, rows) = match plain {
        Plain::Nothing => (0, 0),
        Plain::Query(sql, rows) => (count(sql).await?, rows),
        Plain::Import(file, rows) => {
            copy_in(app, file, "likes").await?;
            (count(REPAIR).await?, rows)
        }
        Plain::Diff(file, rows) => {
            copy_in(app, file, "source").await?;
            app.sql("ANALYZE source").await;
            (count(DIFF).await?, rows)
        }
        Plain::Export(rows) => {
            let mut file = BufWriter::new(fs::File::create(app.directory().join("plain.csv"))?);
            let (mut connection, mut found) = (app.database.acquire().await?, 0);
            let mut copy = connection
                .copy_out_raw("COPY likes TO STDOUT (FORMAT csv)")
                .await?;
            // Postgres sends a message for each row.
            while let Some(row) = copy.try_next().await? {
                file.write_all(&row)?;
                found += 1;
            }
            file.flush().map(|()| (found, rows))?
        }
    };
    let plain = (rows > 0).then(|| format!("{:.1?}", started.elapsed()));
    let (name, took, plain) = (args[0], run.took, plain.unwrap_or_default());
    ensure!(found == rows, "plain {name} gave {found} rows, not {rows}");
    println!("| {name} | {took:.1?} | {:.0} | {plain} |", run.peak_mb);
    if !finds_faults {
        site.check_column("plain_posts").await?;
    }
    Ok(run.output)
}

/// A command that finds or changes some rows gets one in a hundred.
async fn files_and_repairs(site: &mut Site, stock: Stock, edges: &[Edge]) -> Result<()> {
    let (file, rows) = (write_csv(&site.app, edges)?, edges.len());
    site.model.set(edges.to_vec(), true);
    let import = ["import", "post.like", &file];
    let plain = Plain::Import(&file, stock.items as usize);
    step(site, &import, &[("added", rows)], plain).await?;
    site.vacuum(true).await;
    for command in ["check", "migrate", "status"] {
        step(site, &[command], &[], Plain::Nothing).await?;
    }

    let items = Vec::from_iter((1..=stock.items).step_by(100).map(item_of_rank));
    for table in ["posts", "plain_posts"] {
        let spoil = format!("UPDATE {table} SET like_count = 0 WHERE id = ANY(ARRAY{items:?})");
        site.app.sql(&spoil).await;
    }
    for (command, field, sql) in [
        ("verify", "different", VERIFY),
        ("repair", "mended", REPAIR),
    ] {
        let (wrong, plain) = ([(field, items.len())], Plain::Query(sql, items.len()));
        step(site, &[command], &wrong, plain).await?;
    }

    let (file, lacking) = (write_csv(&site.app, &edges[rows / 100..])?, rows / 100);
    let (diff, plain) = (["diff", "post.like", &file], Plain::Diff(&file, lacking));
    let differences = [("source_lacks", lacking), ("ledger_lacks", 0)];
    step(site, &diff, &differences, plain).await?;

    let export = step(site, &["export", "post.like"], &[], Plain::Export(rows)).await?;
    let mut missing: HashSet<String> = edges
        .iter()
        .map(|one| format!("{},{}", one.item, one.user))
        .collect();
    for line in export.lines().skip(1) {
        let ids = Vec::from_iter(line.split(',').take(2)).join(",");
        ensure!(missing.remove(&ids), "the export should not have {line}");
    }
    ensure!(missing.is_empty(), "the export lacks {}", missing.len());
    Ok(())
}

async fn jobs(site: &mut Site, stock: Stock, edges: &[Edge]) -> Result<()> {
    let users = BTreeSet::from_iter(edges.iter().step_by(100).map(|edge| edge.user));
    let items = BTreeSet::from_iter((10..=stock.items).step_by(100).map(item_of_rank));
    let (of_users, mut of_items): (Vec<Edge>, Vec<Edge>) =
        edges.iter().partition(|edge| users.contains(&edge.user));
    of_items.retain(|edge| items.contains(&edge.item));
    let file = format!("{}/ids.txt", site.app.directory().display());
    for (command, from, to) in [
        ("suspend", "likes", Some("suspended")),
        ("restore", "suspended", Some("likes")),
        ("erase-users", "likes", None),
        ("erase-items", "likes", None),
    ] {
        let (args, column, ids, edges) = match command {
            "erase-items" => (vec![command, "post"], "post_id", &items, &of_items),
            _ => (vec![command], "user_id", &users, &of_users),
        };
        fs::write(
            &file,
            String::from_iter(ids.iter().map(|id| format!("{id}\n"))),
        )?;
        site.model.set(edges.clone(), command == "restore");
        let keep = to.map(|to| format!("kept AS (INSERT INTO {to} SELECT * FROM taken),"));
        let keep = keep.unwrap_or_default();
        let sign = if command == "restore" { '+' } else { '-' };
        let sql = format!(
            "WITH taken AS (DELETE FROM {from} WHERE {column} = ANY('{ids:?}') RETURNING *), {keep}
             counted AS (
                 UPDATE plain_posts SET like_count = like_count {sign} count
                 FROM (SELECT post_id, count(*) FROM taken GROUP BY 1) AS change WHERE id = post_id)
             SELECT count(*) FROM taken"
        );
        let (args, changed) = ([args, vec!["--file", &file]].concat(), edges.len());
        step(
            site,
            &args,
            &[("changed", changed)],
            Plain::Query(&sql, changed),
        )
        .await?;
    }
    Ok(())
}

/// Times `tail` from its start until it has printed the last of some likes that are sent meanwhile.
/// So few events fit in its queue, so none may be missed.
async fn tail(site: &mut Site, edges: &[Edge]) -> Result<()> {
    let by_new_user = |(edge, user): (&Edge, u32)| Edge { user, ..*edge };
    let new = edges.iter().zip(1..=50_000).take(edges.len() / 10);
    let new = Vec::from_iter(new.map(by_new_user));
    let mut tail = Command::from(site.app.likectl(&["tail", "*.*.changed"]));
    tail.stdout(Stdio::piped()).stderr(Stdio::piped());
    let (started, mut tail) = (Instant::now(), tail.kill_on_drop(true).spawn()?);
    let mut notes = BufReader::new(tail.stderr.take().context("no pipe")?).lines();
    let mut lines = BufReader::new(tail.stdout.take().context("no pipe")?).lines();
    let note = notes.next_line().await?.unwrap_or_default();
    ensure!(note.starts_with("Showing"), "likectl tail: {note}");
    let read = async {
        let shown = |Edge { item, user }: &Edge| format!("item=\"{item}\" user=\"{user}\"");
        let mut missing: HashSet<String> = new.iter().map(shown).collect();
        while !missing.is_empty() {
            let line = lines.next_line().await?.context("likectl tail has ended")?;
            let ids = Vec::from_iter(line.split(' ').skip(1).take(2)).join(" ");
            ensure!(missing.remove(&ids), "likectl tail: {line}");
        }
        Ok(started.elapsed())
    };
    let like = |edge: &Edge| toggle("post.like", edge.item, edge.user, true);
    let (api, likes) = (site.api(), new.iter().map(like));
    let (took, ()) = tokio::join!(timeout(PATIENCE, read), api.write_all(likes));
    let peak = usage::megabytes(tail.id().context("likectl has ended")?, PEAK_RSS);
    println!(
        "| tail, of {} likes | {:.1?} | {peak:.0} | |",
        new.len(),
        took??
    );
    site.model.set(new, true);
    site.check_ledger().await
}
