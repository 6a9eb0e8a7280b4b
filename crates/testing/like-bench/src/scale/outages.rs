//! Points where a process is killed under load.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::scene::{MIXED, Scene};
use super::timeline::{acknowledged_likes, by_second, summarize, until_writes_resume};
use crate::load::History;
use crate::markdown::judge;

/// Neither a pause in writes nor any request may last longer.
const LIMIT: Duration = Duration::from_secs(5);
/// How long the load runs before the fault.
const LEAD: Duration = Duration::from_secs(3);

pub async fn takeover(scene: &mut Scene) -> Result<()> {
    let site = &mut scene.product.site;
    let stores = site.stores.clone();
    site.add_api(&stores).spawn().ready().await;
    let first_relays = scene.status().await?.partitions[0].relayed_here;
    let (victim, survivor) = if first_relays { (0, 1) } else { (1, 0) };
    scene.product.endpoint.address = scene.product.site.apis[survivor].address();

    let load = scene.send(MIXED, 256, LEAD + 2 * LIMIT);
    sleep(LEAD).await;
    let status = scene.product.site.api(victim).status().await;
    let relays = status["partitions"][0]["relayed_here"] == true;
    ensure!(relays, "the lease moved although nothing had failed");
    let killed = Instant::now();
    scene.product.site.apis[victim].kill().await;
    // A like sent while the signal was on its way may still have gone through the victim.
    let dead = Instant::now();
    let history = load.finish().await?;
    let resumed = until_writes_resume(&history.exchanges, dead);
    judge_recovery(&history, resumed.map(|after| after + (dead - killed)));
    scene.check(&[&history]).await
}

pub async fn redis(scene: &mut Scene) -> Result<()> {
    // Longer than the limit, so that a request that waits for Redis shows.
    let away = LIMIT + Duration::from_secs(2);
    let load = scene.send(MIXED, 256, LEAD + away + 2 * LIMIT);
    sleep(LEAD).await;
    scene.servers.redis.kill().await?;
    sleep(away).await;
    let back = Instant::now();
    scene.servers.redis.start_again().await?;
    let history = load.finish().await?;
    judge_recovery(&history, until_writes_resume(&history.exchanges, back));
    scene.check(&[&history]).await
}

fn judge_recovery(history: &History, resumed: Option<Duration>) {
    let when = resumed.map_or("never".into(), |after| format!("after {after:.2?}"));
    judge_longest(history);
    let claim = format!("writes resume {when} (within {LIMIT:?})");
    judge(resumed.is_some_and(|after| after <= LIMIT), &claim);
}

fn judge_longest(history: &History) {
    summarize("likes and pages", history);
    let longest = history.exchanges.iter().map(|one| one.took()).max();
    let longest = longest.unwrap_or_default();
    let claim = format!("the longest request takes {longest:.2?} (at most {LIMIT:?})");
    judge(longest <= LIMIT, &claim);
}

pub async fn broker(scene: &mut Scene) -> Result<()> {
    const AWAY: u64 = 60;
    // Few connections: a minute at full speed would reach the backlog bound, as it should.
    let load = scene.send(MIXED, 8, LEAD + Duration::from_secs(AWAY + 20));
    sleep(LEAD).await;
    let killed = Instant::now();
    scene.servers.rabbitmq.kill().await?;
    sleep(Duration::from_secs(AWAY)).await;
    scene.servers.rabbitmq.start_again().await?;
    let history = load.finish().await?;

    judge_longest(&history);
    let seconds = by_second(&history.exchanges, killed);
    let away = seconds.iter().take(AWAY as usize);
    let likes: Vec<usize> = away.map(|all| acknowledged_likes(all).count()).collect();
    let served = likes.iter().filter(|likes| **likes > 0).count() as u64;
    let claim = format!(
        "{} likes acknowledged meanwhile, in {served} of the {AWAY} seconds (all but {LIMIT:?})",
        likes.iter().sum::<usize>()
    );
    judge(served + LIMIT.as_secs() >= AWAY, &claim);
    scene.check(&[&history]).await
}
