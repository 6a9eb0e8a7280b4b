//! An import of a file in random order, with Redis capped and live likes meanwhile, beside a plain
//! `COPY` of the same file.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use like_testkit::{Api, Installation, Servers};
use rand::{Rng, SeedableRng, rngs::SmallRng, seq::SliceRandom};
use tokio::task::JoinSet;
use tokio::time::{interval, sleep};

use crate::column::Column;
use crate::load::{Edge, Exchange, ITEMS, Latency, Traffic, USERS};
use crate::markdown::judge;
use crate::stock::Stock;
use crate::system::Deployment;
use crate::usage;

const REDIS_LIMIT: &str = "256mb";
/// Shares no factor with the number of users or of items, so its multiples are distinct and scattered.
const STRIDE: u64 = 3_090_169;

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
        let rows = write_file(&file, stock)?;
        println!("\n{rows} rows, of which {} on one item", stock.top);
        product.site.api(0).settle().await;
        product.tidy(Stock::EMPTY).await;
        let imported = import(&servers, &product, &file, stock, &options).await;
        imported.inspect_err(|_| product.print_logs())?;
        if !options.no_copy {
            let took = copy(&product.site, &file).await?;
            let rate = rows as f64 / took.as_secs_f64();
            println!("  a plain COPY into a table with the same indexes: {rate:.0} rows/s");
        }
    }
    Ok(())
}

/// The file's users come after those of the live likes, so that every count is a plain sum.
fn write_file(path: &Path, stock: Stock) -> Result<usize> {
    let mut random = SmallRng::seed_from_u64(1);
    let mut rows: Vec<(u32, u32)> = Vec::new();
    for (item, count) in stock.counts() {
        let first = random.random_range(0..u64::from(USERS));
        let user = |n| USERS + 1 + ((first + u64::from(n) * STRIDE) % u64::from(USERS)) as u32;
        rows.extend((0..count).map(|n| (item, user(n))));
    }
    rows.shuffle(&mut random);
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "post_id,user_id,created_at")?;
    for (item, user) in &rows {
        let [year, month, day, hour, minute, second, micros] =
            [2019..2025, 1..13, 1..29, 0..24, 0..60, 0..60, 0..1_000_000]
                .map(|range| random.random_range(range));
        let time = format_args!("{hour:02}:{minute:02}:{second:02}.{micros:06}+00");
        writeln!(file, "{item},{user},{year}-{month:02}-{day:02} {time}")?;
    }
    file.into_inner()?.sync_all()?;
    Ok(rows.len())
}

async fn import(
    servers: &Servers,
    product: &Deployment,
    file: &Path,
    stock: Stock,
    options: &Options,
) -> Result<()> {
    let (site, api) = (&product.site, product.site.api(0));
    let mut parts = product.processes();
    parts.extend(usage::processes(servers));
    let cpu_so_far = || usage::tree_cpu(parts.iter().map(|(_, pid)| *pid));
    let (cpu_before, started) = (cpu_so_far(), Instant::now());
    let mut likectl = tokio::process::Command::from(site.likectl(&["import", "post.like"]));
    likectl.arg(file).stdout(Stdio::piped()).kill_on_drop(true);
    let mut likectl = likectl.spawn()?;
    let pid = likectl.id().context("likectl has no id")?;

    let (mut own_memory, mut own_cpu, mut staged) = (0.0, 0.0, None);
    let mut live = JoinSet::new();
    let watch = async {
        while likectl.try_wait()?.is_none() {
            own_memory = usage::peak_rss(pid).unwrap_or(own_memory);
            if staged.is_none() && site.apis[0].log().contains("started import") {
                staged = Some(started.elapsed());
                own_cpu = usage::tree_cpu([pid])[0];
            }
            sleep(Duration::from_millis(100)).await;
        }
        anyhow::Ok(())
    };
    tokio::select! {
        watched = watch => watched?,
        () = like_steadily(&api, options, &mut live) => {}
    }
    let live = live.join_all().await;
    api.settle().await;
    let (took, cpu_after) = (started.elapsed(), cpu_so_far());
    let output = likectl.wait_with_output().await?;
    let report = String::from_utf8_lossy(&output.stdout);
    let all_added = report.contains(&format!(" {} added", stock.size()));
    ensure!(output.status.success() && all_added, "likectl: {report}");
    check_counts(site, stock, &live).await?;

    let rows = f64::from(stock.size());
    let (rate, staged) = (rows / took.as_secs_f64(), staged.unwrap_or(took));
    let claim = format!("{rate:.0} rows/s: {took:.1?} until settled, {staged:.1?} of it staging");
    judge(rate >= 50_000.0, &format!("{claim} (at least 50000)"));
    let peak = |(name, pid)| Some((name, usage::peak_rss(pid)?));
    let peaks = product.processes().into_iter().filter_map(peak);
    for (name, peak) in peaks.chain([("likectl", own_memory)]) {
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
    let info: redis::InfoDict = servers.redis.command(&["INFO", "memory"]).await?;
    let peak = info.get::<u64>("used_memory_peak").unwrap_or_default() >> 20;
    println!("  Redis peaked at {peak} MB of {REDIS_LIMIT}");
    let used = cpu_after.iter().zip(cpu_before).map(|(to, from)| to - from);
    let used = (parts.iter().map(|(name, _)| *name).zip(used)).chain([("likectl", own_cpu)]);
    let used: Vec<_> =
        (used.map(|(name, cpu)| format!("{name} {:.1}", cpu * 1e6 / rows))).collect();
    println!("  CPU a row, in µs: {}", used.join(", "));
    Ok(())
}

/// Each like is timed from when it was due, so a stall counts against every like that it holds up.
async fn like_steadily(api: &Api, options: &Options, likes: &mut JoinSet<Exchange>) {
    let mut ticks = interval(Duration::from_secs(1) / options.live);
    let requests = Traffic::LIKES.requests(Stock::EMPTY, 1);
    for mut edge in requests.filter_map(|request| request.edge()) {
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

async fn check_counts(site: &Installation, stock: Stock, live: &[Exchange]) -> Result<()> {
    let api = site.api(0);
    // A refused like may or may not have happened.
    for edge in live
        .iter()
        .filter(|like| like.refused)
        .filter_map(|like| like.edge)
    {
        api.like("post", edge.item, edge.user).await.ok();
    }
    api.settle().await;
    let mut expected = vec![0; ITEMS as usize];
    let liked: HashSet<Edge> = live.iter().filter_map(|like| like.edge).collect();
    for (item, count) in stock
        .counts()
        .chain(liked.iter().map(|edge| (edge.item, 1)))
    {
        expected[item as usize - 1] += i64::from(count);
    }
    let counts = Column(&site.database).counts().await?;
    ensure!(
        counts == expected,
        "the column differs from the file and the live likes"
    );
    let edges = format!("SELECT count(*) FROM {}.edges", site.namespace);
    let edges = site.number(&edges).await;
    ensure!(
        edges == Some(expected.iter().sum()),
        "the ledger has {edges:?} edges"
    );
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
    let mut connection = site.database.acquire().await?;
    let started = Instant::now();
    let statement = "COPY plain (item, user_id, at) FROM STDIN (FORMAT csv, HEADER)";
    let mut copy = connection.copy_in_raw(statement).await?;
    copy.read_from(tokio::fs::File::open(file).await?).await?;
    copy.finish().await?;
    Ok(started.elapsed())
}
