//! Points where like-api itself is the limit: overload, telemetry, and callers past its limits.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use like_testkit::RawCall;
use tokio::time::sleep;

use crate::input::{Route, Traffic};
use crate::load::{Exchange, History};
use crate::report::{Latency, judge, median};
use crate::site::Site;
use crate::usage::ByProgram;

/// Few enough items to be resident after a moment, so that no run is slowed by loads.
const RANKS: (u32, u32) = (1, 5000);
const BATCH: usize = 100;

/// Sends batches, and returns the likes a second that reached the column.
async fn press(
    site: &mut Site,
    connections: usize,
    offered: Option<f64>,
    seconds: u64,
) -> Result<(f64, History)> {
    let mut load = site.load(connections, Duration::from_secs(seconds));
    let batches = Traffic {
        route: Route::Batch,
        size: BATCH,
        ranks: RANKS,
        ..Traffic::default()
    };
    load.rate = offered.map(|likes| likes / BATCH as f64);
    let history = load.start(site.requests(batches)).await?;
    site.api().settle().await;
    let rate = history.rate_until(Instant::now());
    site.check(&history).await?;
    Ok((rate, history))
}

/// The rate that the column keeps up with, as the better of two closed loops.
async fn peak(site: &mut Site) -> Result<f64> {
    let (few, _) = press(site, 16, None, 2).await?;
    Ok(press(site, 64, None, 2).await?.0.max(few))
}

pub async fn overload(site: &mut Site) -> Result<()> {
    press(site, 16, None, 1).await?;
    let mut before = peak(site).await?;
    // The default backlog takes minutes to fill, so the second case has one that fills at once.
    for setting in ["", "max_backlog = 100000"] {
        let (mut shares, mut refusals) = (Vec::new(), Vec::new());
        for _ in 0..3 {
            site.restart_with(setting).await?;
            let (rate, history) = press(site, usize::MAX, Some(3.0 * before), 5).await?;
            let accepted = history.latency(|one| !one.refused);
            let memory = site.peak_memory()["like-api"];
            println!(
                "- {rate:.0}/s after a peak of {before:.0}/s; accepted: {accepted}; like-api {memory:.0} MB"
            );
            site.restart_with("").await?;
            let after = peak(site).await?;
            // The ledger grows and rates drift, so a run is compared with the peaks on either side.
            shares.push(rate / f64::midpoint(before, after));
            refusals.extend(
                history
                    .exchanges
                    .iter()
                    .filter(|one| one.refused)
                    .map(Exchange::took),
            );
            before = after;
        }
        let claim =
            format!("{shares:.2?} of the peak completed, with {setting:?} (a median of 0.8)");
        judge(median(shares) >= 0.8, &claim);
        let refusals = Latency::of(refusals);
        judge(
            refusals.p99 <= 100.0,
            &format!("503: {refusals} (p99 within 100 ms)"),
        );
    }
    Ok(())
}

/// Returns the requests a second, and like-api's CPU for each.
async fn run_with_telemetry(site: &mut Site, is_on: bool) -> Result<[f64; 2]> {
    site.app.apis[0].env("RUST_LOG", if is_on { "" } else { "off" });
    site.restart_with(&format!("metrics = {is_on}")).await?;
    let mut traffic = Traffic::pages(0.5);
    let load = site.load(256, Duration::from_millis(1500));
    traffic.ranks = RANKS;
    let cpu = site.cpu_since(&ByProgram::new());
    let load = load.start(site.requests(traffic));
    sleep(Duration::from_millis(500)).await;
    let has_metrics = site.api().is_ok("/metrics").await;
    ensure!(has_metrics == is_on, "`metrics` is ignored");
    let history = load.await?;
    let cpu = site.cpu_since(&cpu)["like-api"] / history.exchanges.len() as f64;
    ensure!(history.refusals() == 0, "a request was refused");
    site.check(&history).await?;
    Ok([history.rate_until(history.ended()), cpu])
}

pub async fn telemetry(site: &mut Site) -> Result<()> {
    run_with_telemetry(site, true).await?;
    let (mut rates, mut costs, mut runs) = (Vec::new(), Vec::new(), [[0.0; 2]; 2]);
    for pair in 0..16 {
        // Each goes first equally often.
        for side in [pair % 2, 1 - pair % 2] {
            runs[side] = run_with_telemetry(site, side == 1).await?;
        }
        let [[off, off_cpu], [on, on_cpu]] = runs;
        println!("- {on:.0}/s with, and {off:.0}/s without");
        rates.push(on / off);
        costs.push(on_cpu / off_cpu);
    }
    let (rate, cost) = (median(rates), median(costs));
    let claim = format!("{rate:.3} of the rate (over 0.95), at {cost:.3} of like-api's CPU");
    judge(rate > 0.95, &claim);
    Ok(())
}

/// Gives like-api's peak memory while many callers send too much, or too slowly.
pub async fn limits(site: &mut Site) -> Result<()> {
    const BODY: usize = 4 << 20;
    let (token, api) = (site.app.token.clone(), site.api());
    let sized = |bytes| RawCall::lookup(Some(&token), &format!("Content-Length: {bytes}"));
    let chunked = RawCall::lookup(Some(&token), "Transfer-Encoding: chunked");
    let head = || RawCall::new("GET /healthz HTTP/1.1\r\nA: b");
    let spaces = |bytes| vec![b' '; bytes];
    for (name, call) in [
        ("A slow head", head().dripping("b")),
        ("A stalled head", head().and(spaces(127 << 10))),
        ("A slow body", sized(BODY).dripping(" ")),
        ("A stalled body", sized(BODY).and(spaces(BODY - 1))),
        ("A body too large", sized(BODY + 1).and(spaces(BODY + 1))),
        ("Chunks without end", chunked.pouring()),
    ] {
        for callers in [90, 900] {
            // Each case has a new process, since a peak never falls.
            site.restart_with("").await?;
            let (before, started) = (site.peak_memory()["like-api"], Instant::now());
            let (mut slowest, mut refused) = (Duration::ZERO, 0);
            let bystander = async {
                loop {
                    let asked = Instant::now();
                    refused += usize::from(api.state("post", 1, 7).await.status != 200);
                    slowest = slowest.max(asked.elapsed());
                    sleep(Duration::from_millis(50)).await;
                }
            };
            let calls = try_join_all((0..callers).map(|_| call.to(site.app.apis[0].address())));
            let replies =
                tokio::select! { replies = calls => replies?, never = bystander => never };
            for reply in replies {
                ensure!(matches!(reply[..], [400..600]), "a caller got {reply:?}");
            }
            let (after, took) = (site.peak_memory()["like-api"], started.elapsed());
            println!(
                "- {name}, {callers} callers: from {before:.0} to {after:.0} MB, all cut off after \
                 {took:.1?}; reads beside them took at most {slowest:.0?}, and {refused} were refused"
            );
        }
    }
    Ok(())
}
