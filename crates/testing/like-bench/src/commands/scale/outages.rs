//! Points where a fault comes under a load of likes and feed pages.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use like_testkit::Servers;
use sqlx::{AssertSqlSafe, PgPool, query_scalar};
use tokio::time::sleep;

use super::ledger::{SMALL_REDIS, is_crowded, restart};
use crate::input::Traffic;
use crate::load::Exchange;
use crate::report::{Latency, judge};
use crate::scenarios::{Fault, Outage};
use crate::site::Site;

const SECOND: Duration = Duration::from_secs(1);

pub async fn measure(site: &mut Site, servers: &mut Servers, outage: Outage) -> Result<()> {
    prepare(site, servers, outage.fault).await?;
    let load = site.load(outage.connections.unwrap_or(256), SECOND * outage.seconds);
    let end = Instant::now() + load.duration;
    let load = load.start(site.requests(Traffic::pages(0.5)));
    sleep(SECOND * outage.lead).await;
    let began = Instant::now();
    let (over, effective) = inject(site, servers, outage.fault, end).await?;
    let history = load.await?;

    let (all, lead) = (&history.exchanges, outage.lead.min(5));
    let before = began - SECOND * lead..began;
    let before = all
        .iter()
        .filter(|one| before.contains(&one.answered) && !one.refused);
    println!("- The whole load: {history}");
    println!(
        "- Replies in the {lead} s before the fault: {}",
        before.count()
    );
    let seconds = by_second(all, began);
    println!(
        "- Replies in each second after it: {:?}",
        Vec::from_iter(seconds.iter().map(Vec::len))
    );
    println!(
        "- Seconds until no 503 and a p99 under 100 ms: {:?}",
        until_calm(&seconds)
    );
    if let Fault::KillBroker(_) = outage.fault {
        let during = acknowledged(all).filter(|like| (began..over).contains(&like.answered));
        println!("- Likes acknowledged while it lasted: {}", during.count());
    }
    if let Some(limit) = outage.limit.map(|seconds| SECOND * seconds) {
        let resumed = resumed_at(all, effective).map_or(Duration::MAX, |at| at - over);
        let longest = all.iter().map(Exchange::took).max().unwrap_or_default();
        let claim = format!(
            "writes resume after {resumed:.2?}, and the longest request takes {longest:.2?}"
        );
        judge(
            resumed.max(longest) <= limit,
            &format!("{claim} (at most {limit:?})"),
        );
    }
    site.check(&history).await
}

async fn prepare(site: &mut Site, servers: &mut Servers, fault: Fault) -> Result<()> {
    let (stores, app) = (site.app.stores.clone(), &mut site.app);
    match fault {
        Fault::SmallRedis => restart(site, servers, SMALL_REDIS).await?,
        Fault::WipeRedis => restart(site, servers, "0").await?,
        // In these two, the first of each service starts first, so it does the work.
        Fault::KillRelay => {
            app.add_api(&stores).spawn().ready().await;
            site.rotation.send_replace(vec![app.apis[1].address()]);
        }
        Fault::RollingRestart => {
            app.apis[0].stop().await;
            // The test kit turns the drain off, and this is its default.
            app.apis[0].env("LIKES_DRAIN", "5s").spawn().ready().await;
            let second = app.add_api(&stores).env("LIKES_DRAIN", "5s").address();
            site.rotation.send_modify(|all| all.push(second));
            app.add_consumer(&stores);
            app.start().await;
        }
        Fault::KillRedis(_) | Fault::KillBroker(_) => {}
    }
    Ok(())
}

/// Returns the moment from which recovery is timed, and that from which a like proves it.
async fn inject(
    site: &mut Site,
    servers: &mut Servers,
    fault: Fault,
    end: Instant,
) -> Result<(Instant, Instant)> {
    let mut over = Instant::now();
    match fault {
        Fault::SmallRedis => {
            let mut was_crowded = false;
            while Instant::now() < end {
                sleep(SECOND).await;
                was_crowded |= is_crowded(site).await;
            }
            judge(was_crowded, "the status says that the items do not fit");
        }
        Fault::WipeRedis => servers.redis.wipe().await?,
        Fault::KillRelay => {
            let relays = &site.app.api(0).status().await["partitions"][0]["relayed_here"];
            ensure!(*relays == true, "the lease moved with no failure");
            over = Instant::now();
            site.app.apis[0].kill().await;
            // A like that was sent while the signal was on its way may still have been relayed.
            return Ok((over, Instant::now()));
        }
        Fault::RollingRestart => {
            let (database, ledger) = (site.app.database.clone(), site.app.namespace.clone());
            let ((), pause) =
                tokio::try_join!(roll(site, end), longest_pause(&database, &ledger, end))?;
            judge(
                pause <= SECOND,
                &format!("the ledger pauses for {pause:.2?} (at most 1 s)"),
            );
        }
        Fault::KillRedis(seconds) => {
            servers.redis.kill().await?;
            sleep(Duration::from_secs(seconds)).await;
            over = Instant::now();
            servers.redis.start_again().await?;
        }
        Fault::KillBroker(seconds) => {
            servers.rabbitmq.kill().await?;
            sleep(Duration::from_secs(seconds)).await;
            over += Duration::from_secs(seconds);
            servers.rabbitmq.start_again().await?;
        }
    }
    Ok((over, over))
}

/// Replaces two of each service in the order of a Kubernetes rollout: a new instance is ready
/// before an old one gets SIGTERM, and the old one leaves the rotation a second after that.
async fn roll(site: &mut Site, end: Instant) -> Result<()> {
    let (stores, app) = (site.app.stores.clone(), &mut site.app);
    for old in 0..2 {
        app.add_consumer(&stores).spawn().ready().await;
        ensure!(app.consumers[old].stop().await.success());
        let new = app.add_api(&stores);
        new.spawn().ready().await;
        site.rotation.send_modify(|all| all.push(new.address()));
        app.apis[old].terminate();
        sleep(SECOND).await;
        site.rotation.send_modify(|all| _ = all.remove(0));
        ensure!(app.apis[old].exit().await.success());
    }
    ensure!(Instant::now() < end, "the restart outlasted the load");
    Ok(())
}

/// The longest time until `end` for which the ledger's position did not move.
async fn longest_pause(database: &PgPool, ledger: &str, end: Instant) -> Result<Duration> {
    let (mut last, mut moved, mut longest) = (0, Instant::now(), Duration::ZERO);
    while Instant::now() < end {
        let read = query_scalar(AssertSqlSafe(format!(
            "SELECT max(position) FROM {ledger}.partitions"
        )));
        let position: i64 = read.fetch_one(database).await?;
        longest = longest.max(moved.elapsed());
        if position != last {
            last = position;
            moved = Instant::now();
        }
        sleep(Duration::from_millis(20)).await;
    }
    Ok(longest)
}

fn acknowledged(all: &[Exchange]) -> impl Iterator<Item = &Exchange> {
    all.iter().filter(|one| one.write.is_some() && !one.refused)
}

/// When a like that was sent since then was first acknowledged.
fn resumed_at(all: &[Exchange], since: Instant) -> Option<Instant> {
    Some(acknowledged(all).find(|like| like.sent >= since)?.answered)
}

/// The replies of each whole second from `since` to the last of them.
fn by_second(all: &[Exchange], since: Instant) -> Vec<Vec<Exchange>> {
    let mut seconds: Vec<Vec<Exchange>> = Vec::new();
    for exchange in all.iter().filter(|one| one.answered >= since) {
        let second = (exchange.answered - since).as_secs() as usize;
        seconds.resize_with(seconds.len().max(second + 1), Vec::new);
        seconds[second].push(*exchange);
    }
    seconds.pop();
    seconds
}

/// How many seconds pass before each later one has replies, no 503, and a p99 under 100 ms.
fn until_calm(seconds: &[Vec<Exchange>]) -> Option<usize> {
    let is_calm = |second: &&Vec<Exchange>| {
        let p99 = Latency::of(second.iter().map(Exchange::took)).p99;
        p99 < 100.0 && second.iter().all(|one| !one.refused)
    };
    let calm_at_end = seconds.iter().rev().take_while(is_calm).count();
    (calm_at_end > 0).then(|| seconds.len() - calm_at_end)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::{Edge, Request, Route};

    /// Likes from when each was sent and answered, in milliseconds, and whether it was refused.
    fn likes(start: Instant, times: &[(u64, u64, bool)]) -> Vec<Exchange> {
        let like = Request::new(Route::Like, [Edge { item: 1, user: 1 }]);
        let at = |millis| start + Duration::from_millis(millis);
        let exchange =
            |&(sent, answered, refused)| Exchange::new(&like, at(sent), at(answered), refused);
        times.iter().map(exchange).collect()
    }

    #[test]
    fn calm_starts_after_the_last_slow_silent_or_refusing_second() {
        let (start, rest) = (Instant::now(), [(2000, 2001, false), (3000, 3001, false)]);
        let calm = |second: &[(u64, u64, bool)]| {
            let likes = likes(start, &[&[(0, 1, false)], second, &rest].concat());
            until_calm(&by_second(&likes, start))
        };
        assert_eq!(calm(&[(1000, 1001, false)]), Some(0));
        assert_eq!(calm(&[(1000, 1200, false)]), Some(2));
        assert_eq!(calm(&[(1000, 1001, true)]), Some(2));
        assert_eq!(calm(&[]), Some(2));
        assert_eq!(until_calm(&[Vec::new()]), None);
    }

    #[test]
    fn writes_resume_with_the_first_success_that_was_sent_after_the_fault() {
        let likes = likes(
            Instant::now(),
            &[(5, 12, false), (12, 20, true), (70, 90, false)],
        );
        assert_eq!(resumed_at(&likes, likes[1].sent), Some(likes[2].answered));
    }
}
