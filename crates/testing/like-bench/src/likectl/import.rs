//! An import of a file in random order, with Redis capped and live likes meanwhile, beside a plain
//! `COPY` of the same file.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use like_testkit::{Api, Installation, Servers};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{interval, sleep};

use super::dump::{self, STRIDE};
use super::run::likectl;
use crate::load::{Edge, Exchange, ITEMS, Latency, Traffic};
use crate::markdown::{grouped, judge};
use crate::recount;
use crate::report::by_part;
use crate::stock::Stock;
use crate::storage::redis_memory;
use crate::system::Deployment;
use crate::usage::{self, Meter};

const REDIS_LIMIT: &str = "256mb";

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// About how many rows each file has
    #[arg(default_values_t = [1_000_000, 10_000_000])]
    rows: Vec<u32>,
    /// Live likes a second
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    live: u32,
    /// Aim the live likes at the file's largest items, whose sets may not fit in Redis together
    #[arg(long)]
    largest: bool,
    /// Leave out the plain COPY
    #[arg(long)]
    no_copy: bool,
}

pub async fn run(options: Options) -> Result<()> {
    for &rows in &options.rows {
        let mut servers = Servers::start().await?;
        servers.redis.set_args(&["--maxmemory", REDIS_LIMIT]);
        servers.redis.wipe().await?;
        let product = Deployment::product(&servers).await;
        let stock = Stock::of(rows);
        let file = product.site.directory().join("likes.csv");
        let edges = dump::edges(stock);
        dump::write(&file, &edges)?;
        let rows = edges.len() as f64;
        let [all, top] = [rows, stock.top.into()].map(grouped);
        println!("\n## Import of {all} rows, of which {top} on one item\n");
        product.site.api(0).settle().await;
        product.tidy(Stock::EMPTY).await;
        let imported = import(&servers, &product, &file, &edges, &options).await;
        imported.inspect_err(|_| product.print_logs())?;
        if !options.no_copy {
            let took = copy(&product.site, &file).await?;
            let rate = rows / took.as_secs_f64();
            println!("- a plain COPY into a table with the same indexes: {rate:.0} rows/s");
        }
    }
    Ok(())
}

async fn import(
    servers: &Servers,
    product: &Deployment,
    file: &Path,
    edges: &[Edge],
    options: &Options,
) -> Result<()> {
    let (site, api) = (&product.site, product.site.api(0));
    let (meter, started) = (Meter::start(servers, product), Instant::now());
    let (mut live, mut staged) = (JoinSet::new(), None);
    let staging = async {
        while !site.apis[0].log().contains("started import") {
            sleep(Duration::from_millis(100)).await;
        }
        staged = Some(started.elapsed());
    };
    let meanwhile = async { tokio::join!(staging, like_steadily(&api, options, &mut live)) };
    let args = ["import", "post.like", &file.to_string_lossy()];
    let run = tokio::select! {
        run = likectl(site, &args, 0) => run?,
        _ = meanwhile => anyhow::bail!("the live likes ran out"),
    };
    let live = live.join_all().await;
    api.settle().await;
    let (took, mut cpu) = (started.elapsed(), meter.read());
    let spent = run.expect(&[("added", json!(edges.len()))])?;
    check_counts(site, edges, &live).await?;

    let rows = edges.len() as f64;
    let (rate, staged) = (rows / took.as_secs_f64(), staged.unwrap_or(took));
    let claim = format!("{rate:.0} rows/s: {took:.1?} until settled, {staged:.1?} of it staging");
    judge(rate >= 50_000.0, &format!("{claim} (at least 50000)"));
    let peak = |(name, pid)| Some((name, usage::peak_rss(pid)?));
    let peaks = product.processes().into_iter().filter_map(peak);
    for (name, peak) in peaks.chain([("likectl", spent.peak_rss)]) {
        judge(
            peak < 200.0,
            &format!("{name} peaked at {peak:.0} MB (under 200)"),
        );
    }
    let latency = Latency::of(&live).context("no live like was sent")?;
    let refused = live.iter().filter(|like| like.refused).count();
    judge(
        latency.p99 < Duration::from_millis(100) && refused == 0,
        &format!(
            "{} live likes: {latency} (p99 under 100 ms), {refused} refused",
            live.len()
        ),
    );
    let peak = redis_memory(&servers.redis, "used_memory_peak").await? >> 20;
    println!("- Redis peaked at {peak} MB of {REDIS_LIMIT}");
    cpu.push(("likectl", spent.cpu));
    println!("- CPU a row, in µs: {}", by_part(cpu, rows));
    Ok(())
}

/// Each like is timed from when it was due, so a stall counts against every like that it holds up.
async fn like_steadily(api: &Api, options: &Options, likes: &mut JoinSet<Exchange>) {
    let mut ticks = interval(Duration::from_secs(1) / options.live);
    for mut edge in Traffic::LIKES.edges(1) {
        if !options.largest {
            // What is popular today is then unrelated to what has been.
            edge.item = (u64::from(edge.item) * STRIDE % u64::from(ITEMS)) as u32 + 1;
        }
        let (api, sent) = (api.clone(), ticks.tick().await.into_std());
        likes.spawn(async move {
            let refused = api.like("post", edge.item, edge.user).await.status != 200;
            Exchange {
                edge: Some(edge),
                sent,
                answered: Instant::now(),
                refused,
            }
        });
    }
}

async fn check_counts(site: &Installation, imported: &[Edge], live: &[Exchange]) -> Result<()> {
    // A refused like may or may not have happened.
    let refused = live.iter().filter(|like| like.refused);
    for edge in refused.filter_map(|like| like.edge) {
        site.api(0).like("post", edge.item, edge.user).await.ok();
    }
    let live = live.iter().filter_map(|like| like.edge);
    recount::check(site, Stock::EMPTY, live.chain(imported.iter().copied())).await?;
    Ok(())
}

async fn copy(site: &Installation, file: &Path) -> Result<Duration> {
    let ledger = &site.namespace;
    site.sql(&format!(
        "CREATE TABLE plain (LIKE {ledger}.edges INCLUDING ALL);
         ALTER TABLE plain ALTER action SET DEFAULT 1;
         TRUNCATE {ledger}.edges"
    ))
    .await;
    site.sql("CHECKPOINT").await;
    let started = Instant::now();
    dump::copy_in(site, file, "plain (item, user_id, at)").await?;
    Ok(started.elapsed())
}
