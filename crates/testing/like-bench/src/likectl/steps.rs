//! Every command in turn on one installation, each beside the plain table's counterpart.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use like_testkit::{Installation, PATIENCE};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::timeout;

use super::dump;
use super::plain::Plain;
use super::run::{Spent, likectl};
use crate::load::{Edge, item_of_rank};
use crate::markdown::grouped;
use crate::recount;
use crate::stock::Stock;
use crate::system::write_through_api;
use crate::usage;

/// A command that changes or finds some rows gets one in this many.
const SHARE: usize = 100;
/// Their events fit in the queue of `tail`, so none may be missed.
const MOST_TAILED: usize = 50_000;

pub struct Step {
    pub command: &'static str,
    /// What it had to do.
    pub work: String,
    pub spent: Spent,
    pub plain: Option<Duration>,
}

struct Steps<'a> {
    site: &'a Installation,
    plain: Plain<'a>,
    stock: Stock,
    /// The likes that count by now.
    edges: Vec<Edge>,
    done: Vec<Step>,
}

pub async fn take_all(site: &Installation, stock: Stock) -> Result<Vec<Step>> {
    let mut steps = Steps {
        site,
        plain: Plain(site),
        stock,
        edges: dump::edges(stock),
        done: Vec::new(),
    };
    steps.import().await?;
    site.sql("VACUUM ANALYZE").await;
    site.sql("CHECKPOINT").await;
    for command in ["check", "migrate", "status"] {
        let spent = likectl(site, &[command], 0).await?.spent;
        steps.note(command, String::new(), spent, None);
    }
    steps.verify_and_repair().await?;
    steps.diff().await?;
    steps.export().await?;
    steps.jobs().await?;
    steps.tail().await?;
    Ok(steps.done)
}

/// Times a counterpart, which must find or change this many rows.
async fn timed(rows: usize, work: impl Future<Output = Result<usize>>) -> Result<Option<Duration>> {
    let started = Instant::now();
    let found = work.await?;
    ensure!(found == rows, "the plain table gave {found} rows of {rows}");
    Ok(Some(started.elapsed()))
}

fn some(count: usize, what: &str) -> String {
    format!("{what}: {}", grouped(count as f64))
}

impl Steps<'_> {
    fn note(&mut self, command: &'static str, work: String, spent: Spent, plain: Option<Duration>) {
        self.done.push(Step {
            command,
            work,
            spent,
            plain,
        });
    }

    /// Waits until the product is at rest, and checks its counts.
    async fn check(&self) -> Result<()> {
        let edges = self.edges.iter().copied();
        recount::check(self.site, Stock::EMPTY, edges).await?;
        Ok(())
    }

    async fn check_plain(&self) -> Result<()> {
        let counts = recount::counts(Stock::EMPTY, self.edges.iter().copied());
        recount::check_table(self.site, "plain_posts", &counts).await
    }

    async fn import(&mut self) -> Result<()> {
        let (file, rows) = (self.site.directory().join("all.csv"), self.edges.len());
        dump::write(&file, &self.edges)?;
        let import = ["import", "post.like", &file.to_string_lossy()];
        let run = likectl(self.site, &import, 0).await?;
        let spent = run.expect(&[("added", json!(rows))])?;
        self.check().await?;
        let plain = timed(self.stock.items as usize, self.plain.import(&file)).await?;
        self.note("import", some(rows, "rows"), spent, plain);
        self.check_plain().await
    }

    async fn verify_and_repair(&mut self) -> Result<()> {
        let ranks = (1..=self.stock.items).step_by(SHARE);
        let items: Vec<String> = ranks.map(|rank| item_of_rank(rank).to_string()).collect();
        let (wrong, items) = (items.len(), items.join(","));
        for table in ["posts", "plain_posts"] {
            let spoil = format!("UPDATE {table} SET like_count = 0 WHERE id IN ({items})");
            self.site.sql(&spoil).await;
        }
        let work = some(wrong, "wrong rows");
        let run = likectl(self.site, &["verify"], 1).await?;
        let spent = run.expect(&[("different", json!(wrong))])?;
        let plain = timed(wrong, self.plain.verify()).await?;
        self.note("verify", work.clone(), spent, plain);

        let run = likectl(self.site, &["repair"], 0).await?;
        let spent = run.expect(&[("mended", json!(wrong))])?;
        self.check().await?;
        let plain = timed(wrong, self.plain.repair()).await?;
        self.note("repair", work, spent, plain);
        self.check_plain().await
    }

    async fn diff(&mut self) -> Result<()> {
        let file = self.site.directory().join("most.csv");
        let lacking = self.edges.len() / SHARE;
        dump::write(&file, &self.edges[lacking..])?;
        let diff = ["diff", "post.like", &file.to_string_lossy()];
        let lacks = [("source_lacks", json!(lacking)), ("ledger_lacks", json!(0))];
        let spent = likectl(self.site, &diff, 1).await?.expect(&lacks)?;
        let plain = timed(lacking, self.plain.diff(&file)).await?;
        self.note("diff", some(lacking, "differences"), spent, plain);
        Ok(())
    }

    async fn export(&mut self) -> Result<()> {
        let run = likectl(self.site, &["export", "post.like"], 0).await?;
        let mut missing: HashSet<Edge> = self.edges.iter().copied().collect();
        for line in fs::read_to_string(&run.output)?.lines().skip(1) {
            let mut ids = line.split(',').map_while(|id| id.parse().ok());
            let edge = (ids.next().zip(ids.next())).map(|(item, user)| Edge { item, user });
            let is_right = edge.is_some_and(|edge| missing.remove(&edge));
            ensure!(is_right, "the export should not have {line}");
        }
        ensure!(missing.is_empty(), "the export lacks {}", missing.len());
        let rows = self.edges.len();
        let plain = timed(rows, self.plain.export(&run.output)).await?;
        self.note("export", some(rows, "rows"), run.spent, plain);
        Ok(())
    }

    async fn jobs(&mut self) -> Result<()> {
        let all = self.edges.clone();
        let users: BTreeSet<u32> = all.iter().step_by(SHARE).map(|edge| edge.user).collect();
        let ranks = (10..=self.stock.items).step_by(SHARE);
        let items: BTreeSet<u32> = ranks.map(item_of_rank).collect();
        let mut others = all.clone();
        others.retain(|edge| !users.contains(&edge.user));
        let mut rest = others.clone();
        rest.retain(|edge| !items.contains(&edge.item));

        let (likes, held) = ("likes", "suspended_likes");
        for (command, from, to, left) in [
            ("suspend", likes, Some(held), others.clone()),
            ("restore", held, Some(likes), all),
            ("erase-users", likes, None, others),
            ("erase-items", likes, None, rest),
        ] {
            let (kind, column, ids, noun) = match command {
                "erase-items" => (Some("post"), "post_id", &items, "items"),
                _ => (None, "user_id", &users, "users"),
            };
            let changed = self.edges.len().abs_diff(left.len());
            self.edges = left;
            let ids: Vec<u32> = ids.iter().copied().collect();
            let spent = self.job(command, kind, &ids, changed).await?;
            let plain = timed(changed, self.plain.shift(column, &ids, from, to)).await?;
            self.check_plain().await?;
            let work = [some(ids.len(), noun), some(changed, "edges")].join("; ");
            self.note(command, work, spent, plain);
        }
        Ok(())
    }

    async fn job(
        &self,
        command: &str,
        kind: Option<&str>,
        ids: &[u32],
        changed: usize,
    ) -> Result<Spent> {
        let file = self.site.directory().join("ids.txt");
        let lines: Vec<String> = ids.iter().map(|id| format!("{id}\n")).collect();
        fs::write(&file, lines.concat())?;
        let file = file.to_string_lossy();
        let args = [&[command], kind.as_slice(), &["--file", &file]].concat();
        let run = likectl(self.site, &args, 0).await?;
        let spent = run.expect(&[("changed", json!(changed))])?;
        self.check().await?;
        Ok(spent)
    }

    /// Timed from its start until it has printed the last of some likes, which are sent meanwhile.
    async fn tail(&mut self) -> Result<()> {
        let count = (self.edges.len() / 10).min(MOST_TAILED);
        let by_new_user = |(edge, user): (&Edge, u32)| Edge { user, ..*edge };
        let new: Vec<Edge> = (self.edges.iter().zip(1..).take(count).map(by_new_user)).collect();
        let mut tail = Command::from(self.site.likectl(&["tail", "*.*.changed"]));
        tail.stdout(Stdio::piped()).stderr(Stdio::piped());
        let (started, mut tail) = (Instant::now(), tail.kill_on_drop(true).spawn()?);
        let pid = tail.id().context("likectl has no id")?;
        let mut notes = BufReader::new(tail.stderr.take().context("no pipe")?).lines();
        let mut lines = BufReader::new(tail.stdout.take().context("no pipe")?).lines();
        let note = notes.next_line().await?.unwrap_or_default();
        ensure!(note.starts_with("Showing"), "likectl tail: {note}");

        let read = async {
            let mut missing: HashSet<String> = (new.iter())
                .map(|edge| format!("item=\"{}\" user=\"{}\"", edge.item, edge.user))
                .collect();
            while !missing.is_empty() {
                let line = lines.next_line().await?.context("likectl tail has ended")?;
                let ids: Vec<&str> = line.split(' ').skip(1).take(2).collect();
                ensure!(missing.remove(&ids.join(" ")), "likectl tail: {line}");
            }
            Ok(started.elapsed())
        };
        let (api, likes) = (self.site.api(0), new.iter().map(|edge| (*edge, "like")));
        let (time, ()) = tokio::join!(timeout(PATIENCE, read), write_through_api(&api, likes));
        let spent = Spent {
            time: time.context("likectl tail missed an event")??,
            cpu: usage::tree_cpu([pid])[0],
            peak_rss: usage::peak_rss(pid).unwrap_or_default(),
        };
        tail.kill().await?;
        self.note("tail", some(count, "likes sent meanwhile"), spent, None);
        self.edges.extend(new);
        self.check().await
    }
}
