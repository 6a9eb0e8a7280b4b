//! An import of a file in random order, with Redis capped and live likes of the same items.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use like_testkit::{Servers, wait_for};

use super::{copy_in, likectl, scattered, write_csv};
use crate::input::{Stock, Traffic};
use crate::report::judge;
use crate::site::{Layout, Site, redis, redis_memory};
use crate::usage::{self, ByProgram};

pub async fn run(rows: Vec<u32>) -> Result<()> {
    for rows in rows {
        let mut servers = Servers::start().await?;
        let mut site = Site::product(&mut servers, &Layout::default()).await?;
        redis::<()>(&site.app, "CONFIG SET maxmemory 256mb").await?;
        let edges = scattered(Stock::of(rows));
        let (file, rows) = (write_csv(&site.app, &edges)?, edges.len() as f64);
        println!("\n## Import of {rows} rows\n");

        // The live likes end when `importing` is dropped.
        let importing = Arc::new(());
        let mut live = site.load(usize::MAX, Duration::from_secs(86_400));
        let watch = Arc::downgrade(&importing);
        let likes = site.requests(Traffic::default());
        live.rate = Some(200.0);
        let likes = likes.take_while(move |_| watch.strong_count() > 0);
        let live = live.start(Box::new(likes));
        let (cpu, started) = (site.cpu_since(&ByProgram::new()), Instant::now());
        let reaped = usage::reaped_cpu();
        let has_started = || site.app.apis[0].log().contains("started import");
        let staging = wait_for("staging", || async {
            has_started().then(|| started.elapsed())
        });
        let (args, added) = (["import", "post.like", &file], [("added", edges.len())]);
        let (run, staging) = tokio::join!(likectl(&site.app, &args, 0, &added), staging);
        drop(importing);
        let (run, live) = (run?, live.await?);
        site.api().settle().await;
        let (took, mut cpu) = (started.elapsed(), site.cpu_since(&cpu));
        cpu.insert("likectl", usage::reaped_cpu() - reaped);
        let staging = staging.unwrap_or(took);
        site.model.set(edges, true);
        site.model.record(&live);
        site.check_ledger().await?;

        let (rate, mut peaks) = (rows / took.as_secs_f64(), site.peak_memory());
        let claim =
            format!("{rate:.0} rows/s (at least 50,000), in {took:.1?}; staging: {staging:.1?}");
        judge(rate >= 50_000.0, &claim);
        peaks.insert("likectl", run.peak_mb);
        let claim = format!("peak MB: {} (under 200)", usage::list(&peaks, 1.0));
        judge(peaks.values().all(|peak| *peak < 200.0), &claim);
        let is_prompt = live.latency(|_| true).p99 < 100.0 && live.refusals() == 0;
        judge(is_prompt, &format!("live likes: {live} (p99 under 100 ms)"));
        let peak = redis_memory(&site.app, "used_memory_peak").await? / f64::from(1 << 20);
        println!("- Redis peaked at {peak:.0} of its 256 MB");
        println!("- CPU a row, in µs: {}", usage::list(&cpu, 1e6 / rows));

        let plain = format!(
            "CREATE TABLE plain (LIKE {0}.edges INCLUDING ALL);
             ALTER TABLE plain ALTER action SET DEFAULT 1; TRUNCATE {0}.edges",
            site.app.namespace
        );
        site.app.sql(&plain).await;
        site.app.sql("CHECKPOINT").await;
        let started = Instant::now();
        copy_in(&site.app, &file, "plain (item, user_id, at)").await?;
        let rate = rows / started.elapsed().as_secs_f64();
        println!("- A plain COPY into a table with the same indexes: {rate:.0} rows/s");
        site.remove().await?;
    }
    Ok(())
}
