//! Points where like-api is the limit: overload, and what its telemetry costs.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use like_runtime::Config;
use tokio::time::sleep;

use super::scene::{MIXED, Scene};
use crate::load::{BATCH, Batches, Latency, Pace, Traffic};
use crate::markdown::judge;
use crate::report::median;
use crate::usage::{peak_rss, tree_cpu};

/// Few enough items to be resident after a moment, so that no run is slowed by loads.
const RANKS: (u32, u32) = (1, 5000);
const LIKES: Traffic = Traffic {
    ranks: RANKS,
    ..Traffic::LIKES
};
const QUICK: Duration = Duration::from_millis(100);

/// Returns the likes a second that reached the column.
async fn press(scene: &mut Scene, pace: Pace, seconds: u64) -> Result<(f64, Batches)> {
    let batches = scene
        .send_batches(LIKES, pace, Duration::from_secs(seconds))
        .await?;
    let Batches { requests, likes } = &batches;
    scene.api().settle().await;
    let rates = [requests.ended(), Instant::now()].map(|end| likes.rate_until(end));
    let load = match pace {
        Pace::Closed(connections) => format!("{connections} connections"),
        Pace::Open(rate) => format!("{:.0}/s offered", rate * BATCH as f64),
    };
    let answered = Latency::of(requests.exchanges.iter().filter(|one| !one.refused));
    println!(
        "  {load}: {:.0}/s acknowledged, {:.0}/s until settled; {}; {} of {} batches refused \
         whole, and {} likes of the others",
        rates[0],
        rates[1],
        answered.context("no batch was answered")?,
        requests.refusals(),
        requests.exchanges.len(),
        likes.refusals(),
    );
    scene.check(&[likes]).await?;
    Ok((rates[1], batches))
}

/// The rate that the column keeps up with, as the better of two closed loops.
async fn peak(scene: &mut Scene) -> Result<f64> {
    let mut best = 0.0_f64;
    for connections in [16, 64] {
        best = best.max(press(scene, Pace::Closed(connections), 2).await?.0);
    }
    Ok(best)
}

async fn set_max_backlog(scene: &mut Scene, writes: u32) {
    let service = &mut scene.product.site.apis[0];
    service.stop().await;
    service.env("LIKES_MAX_BACKLOG", writes.to_string());
    service.spawn().ready().await;
}

pub async fn overload(scene: &mut Scene) -> Result<()> {
    let default = Config::default().max_backlog;
    press(scene, Pace::Closed(16), 1).await?;
    let mut before = peak(scene).await?;
    // The default takes minutes to fill, so the second case has a bound that is reached at once.
    for max_backlog in [default, 100_000] {
        println!("- max_backlog = {max_backlog}");
        let (mut shares, mut refusals) = (Vec::new(), Vec::new());
        for _ in 0..3 {
            set_max_backlog(scene, max_backlog).await;
            let (rate, batches) = press(scene, Pace::Open(3.0 * before / BATCH as f64), 5).await?;
            if let Some(megabytes) = peak_rss(scene.product.site.apis[0].pid()) {
                println!("  like-api peaked at {megabytes:.0} MB");
            }
            set_max_backlog(scene, default).await;
            let after = peak(scene).await?;
            // The ledger grows and rates drift, so a run is held against the peaks on either side.
            shares.push(rate / f64::midpoint(before, after));
            let requests = batches.requests.exchanges.into_iter();
            refusals.extend(requests.filter(|one| one.refused));
            before = after;
        }
        let claim = format!("{shares:.2?} of the peak completed (a median of at least 0.8)");
        judge(median(shares) >= 0.8, &claim);
        let refusals = Latency::of(&refusals).context("nothing was refused")?;
        let claim = format!("503 comes at {refusals} (p99 within {QUICK:?})");
        judge(refusals.p99 <= QUICK, &claim);
    }
    Ok(())
}

/// Returns the requests a second, and like-api's microseconds of CPU for each.
async fn run_with_telemetry(scene: &mut Scene, is_on: bool) -> Result<[f64; 2]> {
    let service = &mut scene.product.site.apis[0];
    service.stop().await;
    service.env("LIKES_METRICS", is_on.to_string());
    service.env("RUST_LOG", if is_on { "" } else { "off" });
    service.spawn().ready().await;
    let (pid, api) = (service.pid(), service.api());
    let traffic = Traffic {
        ranks: RANKS,
        ..MIXED
    };
    let cpu = tree_cpu([pid])[0];
    let load = scene.send(traffic, 256, Duration::from_millis(1500));
    sleep(Duration::from_millis(500)).await;
    ensure!(api.is_ok("/metrics").await == is_on, "`metrics` is ignored");
    let history = load.finish().await?;
    let cpu = (tree_cpu([pid])[0] - cpu) * 1e6 / history.exchanges.len() as f64;
    ensure!(history.refusals() == 0, "{:?}", history.first_refusal);
    scene.check(&[&history]).await?;
    Ok([history.rate_until(history.ended()), cpu])
}

pub async fn telemetry(scene: &mut Scene) -> Result<()> {
    run_with_telemetry(scene, true).await?;
    let (mut rates, mut costs) = (Vec::new(), Vec::new());
    for pair in 0..16 {
        let mut runs = [[0.0; 2]; 2];
        // Each goes first equally often.
        for side in [pair % 2, 1 - pair % 2] {
            runs[side] = run_with_telemetry(scene, side == 1).await?;
        }
        let [[off, off_cpu], [on, on_cpu]] = runs;
        println!("  off {off:.0}/s at {off_cpu:.2} µs; on {on:.0}/s at {on_cpu:.2} µs");
        rates.push(on / off);
        costs.push(on_cpu / off_cpu);
    }
    let (rate, cost) = (median(rates), median(costs));
    let claim = format!("{rate:.3} of the rate, at {cost:.3} of like-api's CPU a request");
    judge(rate > 0.95, &format!("{claim} (over 0.95 of the rate)"));
    Ok(())
}
