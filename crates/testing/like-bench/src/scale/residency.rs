//! Points where most items, or one huge item, are only in the ledger.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use like_testkit::wait_for;
use tokio::time::sleep;

use super::scene::{MIXED, Scene};
use super::timeline::{by_second, summarize, until_calm};
use crate::load::{Edge, History, ITEMS, Latency, Request, Traffic, item_of_rank};
use crate::markdown::judge;
use crate::report::median;
use crate::stock::Stock;
use crate::system::counter;

const CAP: &str = "64mb";
const CONNECTIONS: usize = 256;
/// A request that takes less has not been held up.
const PROMPT: Duration = Duration::from_millis(100);

pub async fn fitting(scene: &mut Scene) -> Result<()> {
    let ranks = 3_001..=13_000;
    let traffic = Traffic {
        ranks: (*ranks.start(), *ranks.end()),
        ..MIXED
    };
    let likes: u32 = ranks.clone().map(|rank| scene.stock.count(rank)).sum();
    println!(
        "- in use: {} items with {likes} likes",
        ranks.clone().count()
    );
    let again = scene.stock.first_likes().skip(*ranks.start() as usize - 1);
    let warm_up: Vec<Request> = again.take(ranks.count()).map(Request::Like).collect();

    let mut rates = [Vec::new(), Vec::new()];
    let mut complained = false;
    // Each goes first equally often, since every run leaves the items larger.
    for order in [[0, 1], [1, 0], [1, 0], [0, 1]] {
        for side in order {
            let maxmemory = ["0", CAP][side];
            scene.restart(maxmemory).await?;
            let warm_up = scene.send_each(warm_up.clone()).await?;
            // Longer runs add so many likes that the items stop fitting.
            let load = scene.send(traffic, CONNECTIONS, Duration::from_secs(3));
            let history = load.finish().await?;
            complained |= crowding(scene).await?.is_some();
            scene.api().settle().await;
            rates[side].push(history.rate_until(Instant::now()));
            let peak = scene.redis_memory("used_memory_peak").await?;
            summarize(&format!("maxmemory {maxmemory}, peak {peak} MB"), &history);
            scene.check(&[&warm_up, &history]).await?;
        }
    }
    let [uncapped, capped] = rates.map(median);
    let share = capped / uncapped;
    let claim = format!("{capped:.0}/s until settled, {share:.2} of {uncapped:.0}/s uncapped");
    judge(share >= 0.9, &format!("{claim} (at least 0.9)"));
    judge(!complained, "status does not call Redis too small");
    Ok(())
}

/// What status says is wrong, if it says that the items in use do not fit.
async fn crowding(scene: &Scene) -> Result<Option<String>> {
    let status = scene.status().await?;
    let crowded = status.partitions.iter().any(|partition| partition.crowded);
    Ok((crowded && !status.problems.is_empty()).then(|| status.problems.join(" ")))
}

pub async fn crowded(scene: &mut Scene) -> Result<()> {
    const SECONDS: u64 = 30;
    scene.restart(CAP).await?;
    let load = scene.send(MIXED, CONNECTIONS, Duration::from_secs(SECONDS));
    let mut complaints = Vec::new();
    for _ in 0..SECONDS {
        sleep(Duration::from_secs(1)).await;
        complaints.extend(crowding(scene).await?);
    }
    let history = load.finish().await?;
    summarize("likes and pages", &history);
    let peak = scene.redis_memory("used_memory_peak").await?;
    println!("- Redis peaked at {peak} MB");
    let claim = format!(
        "status says that they do not fit, in {} of {SECONDS} looks: {}",
        complaints.len(),
        complaints.last().map_or("", String::as_str)
    );
    judge(!complaints.is_empty(), &claim);
    scene.check(&[&history]).await
}

pub async fn wipe(scene: &mut Scene) -> Result<()> {
    scene.restart("0").await?;
    let load = scene.send(MIXED, CONNECTIONS, Duration::from_secs(45));
    sleep(Duration::from_secs(20)).await;
    let wiped = Instant::now();
    scene.servers.redis.wipe().await?;
    let history = load.finish().await?;

    summarize("likes and pages", &history);
    let lead = Duration::from_secs(5);
    let before =
        (history.exchanges.iter()).filter(|one| (wiped - lead..wiped).contains(&one.answered));
    let rate = before.clone().filter(|one| !one.refused).count() as u64 / lead.as_secs();
    let latency = Latency::of(before).context("nothing was answered before the wipe")?;
    println!("  - the {lead:?} before: {rate} requests/s, {latency}");
    let seconds = by_second(&history.exchanges, wiped);
    for (number, replies) in (1..).zip(&seconds) {
        let refused = replies.iter().filter(|reply| reply.refused).count();
        let latency = Latency::of(replies).map_or(String::new(), |all| format!(", {all}"));
        let replies = replies.len();
        println!("  - second {number}: {replies} replies, {refused} refused{latency}");
    }
    let calm = until_calm(&seconds, PROMPT);
    let when = calm.map_or("never".into(), |seconds| format!("after {seconds} s"));
    let claim = format!("p99 stays under {PROMPT:?} with no 503: {when} (within 10 s)");
    judge(calm.is_some_and(|seconds| seconds <= 10), &claim);
    scene.check(&[&history]).await
}

pub async fn cold(scene: &mut Scene) -> Result<()> {
    let others = Traffic {
        ranks: (2, ITEMS),
        ..MIXED
    };
    let load = scene.send(others, 64, Duration::from_secs(15));
    sleep(Duration::from_secs(5)).await;

    let item = item_of_rank(1);
    let page = Request::Page {
        items: vec![item],
        user: Stock::liker(item, 0),
    };
    let user = Stock::liker(item, scene.stock.top);
    let mut tries = Vec::new();
    let loaded = || {
        counter(
            &scene.product.site,
            "likes_cold_loads_total{size=\"large\"}",
        )
    };
    let (before, began) = (loaded().await?, Instant::now());
    let read = insist(scene, page, &mut tries).await?;
    let write = insist(scene, Request::Like(Edge { item, user }), &mut tries).await?;
    let is_whole = || async { loaded().await.ok().filter(|now| *now > before) };
    wait_for("the set to be filled", is_whole).await?;
    let ended = Instant::now();
    let history = load.finish().await?;
    ensure!(
        ended < history.ended(),
        "the load ended before the set was whole"
    );

    let earlier = history.exchanges.iter().filter(|one| one.answered < began);
    let earlier = Latency::of(earlier).context("no other request was answered before")?;
    let meanwhile = history.exchanges.iter();
    let meanwhile = meanwhile.filter(|one| one.answered >= began && one.sent <= ended);
    let refused = meanwhile.clone().filter(|one| one.refused).count();
    let meanwhile = Latency::of(meanwhile).context("no other request ran meanwhile")?;
    println!("- other items, before: {earlier}");
    judge(
        read < PROMPT,
        &format!("first read in {read:.2?} (under {PROMPT:?})"),
    );
    let claim = format!("first write in {write:.2?} (within 3 s)");
    judge(write <= Duration::from_secs(3), &claim);
    println!("- whole after {:.2?}", ended - began);
    let claim =
        format!("other items, meanwhile: {meanwhile} (under {PROMPT:?}), {refused} refused");
    judge(meanwhile.max < PROMPT && refused == 0, &claim);
    let all: Vec<&History> = tries.iter().chain([&history]).collect();
    scene.check(&all).await
}

/// Repeats a request until it succeeds, and says how long that took in all.
async fn insist(scene: &Scene, request: Request, tries: &mut Vec<History>) -> Result<Duration> {
    let began = Instant::now();
    loop {
        let history = tries.push_mut(scene.send_each(vec![request.clone()]).await?);
        match &history.first_refusal {
            None => return Ok(history.ended() - began),
            Some(body) => ensure!(
                began.elapsed() < Duration::from_secs(30),
                "{request:?} is still refused: {body}"
            ),
        }
    }
}
