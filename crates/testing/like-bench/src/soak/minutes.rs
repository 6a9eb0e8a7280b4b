//! What each minute of the soak looked like, and whether anything grew over them.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use like_testkit::{Installation, PATIENCE, Redis};
use tokio::time::{sleep, sleep_until};

use crate::histogram::Histogram;
use crate::markdown::{grouped, judge, row, table};
use crate::report::median;
use crate::storage::{self, redis_memory};
use crate::system::{Deployment, status};
use crate::usage;

/// Looks at the backlog and the services' memory, in each minute.
const LOOKS: u32 = 30;
/// A figure has grown if it has risen by this share, and by its own slack besides.
const GROWTH: f64 = 0.1;
const SLACK_MB: f64 = 5.0;
/// The backlog may rise by the likes of this many seconds.
const SLACK_SECONDS: f64 = 0.1;

/// What ended within one minute.
#[derive(Default)]
pub struct Seen {
    pub latency: Histogram,
    pub refusals: usize,
    /// From a probe to its column.
    pub delays: Histogram,
}

/// Memory is in MB. The backlog and the services' memory are medians of the minute's looks.
pub struct Minute {
    pub seen: Seen,
    backlog: f64,
    api: f64,
    consumer: f64,
    outbox: f64,
}

/// Prints a row at the end of each minute, and empties `seen` for the next.
pub async fn watch(
    product: &Deployment,
    redis: &Redis,
    length: Duration,
    count: u32,
    seen: &RefCell<Seen>,
) -> Result<Vec<Minute>> {
    let (site, started) = (&product.site, Instant::now());
    table(&[
        "Minute",
        "Likes a second",
        "p99, ms",
        "Backlog: median; most",
        "like-api, MB",
        "counter-consumer, MB",
        "Redis: sets; outbox, MB",
        "To the column: p50; p99, ms",
    ]);
    let (mut minutes, mut began) = (Vec::new(), started);
    for number in 0..count {
        let mut looks = Vec::new();
        for look in 1..=LOOKS {
            sleep_until((started + length * number + length * look / LOOKS).into()).await;
            looks.push(look_at(site).await?);
        }
        let (seen, took) = (seen.take(), began.elapsed());
        began += took;
        let [backlog, api, consumer] =
            [0, 1, 2].map(|place| median(looks.iter().map(|look| look[place]).collect()));
        let most = looks.iter().map(|look| look[0]).fold(0.0, f64::max);
        let [sets, outbox] = sets_and_outbox(site, redis).await?;
        let [p50, p99] = [50, 99].map(|percent| seen.delays.percentile(percent));
        row(&[
            (number + 1).to_string(),
            grouped(seen.latency.count() as f64 / took.as_secs_f64()),
            format!("{:.1}", seen.latency.percentile(99)),
            format!("{}; {}", grouped(backlog), grouped(most)),
            grouped(api),
            grouped(consumer),
            format!("{}; {}", grouped(sets), grouped(outbox)),
            format!("{p50:.0}; {p99:.0}"),
        ]);
        minutes.push(Minute {
            seen,
            backlog,
            api,
            consumer,
            outbox,
        });
    }
    Ok(minutes)
}

/// The writes that the ledger lacks, and the memory of each service.
async fn look_at(site: &Installation) -> Result<[f64; 3]> {
    let backlog = status(&site.api(0)).await?.partitions[0].backlog;
    let memory = |pid| usage::rss(pid).context("a service's memory cannot be read");
    Ok([
        backlog.context("the backlog is unknown")? as f64,
        memory(site.apis[0].pid())?,
        memory(site.consumers[0].pid())?,
    ])
}

/// All that is not the outbox counts as sets.
async fn sets_and_outbox(site: &Installation, redis: &Redis) -> Result<[f64; 2]> {
    let key = storage::key(site, "outbox").await?;
    let outbox: u64 = (redis.command(&["MEMORY", "USAGE", &key, "SAMPLES", "0"])).await?;
    let all = redis_memory(redis, "used_memory").await?;
    Ok([all.saturating_sub(outbox), outbox].map(|bytes| bytes as f64 / 1e6))
}

/// Waits until the column has every like, for as long as the ledger goes on applying them.
pub async fn catch_up(site: &Installation) -> Result<()> {
    let (mut applied, mut moved) = (0, Instant::now());
    loop {
        let status = status(&site.api(0)).await?;
        if status.settled {
            return Ok(());
        }
        if status.applied > applied {
            (applied, moved) = (status.applied, Instant::now());
        }
        ensure!(moved.elapsed() < PATIENCE, "it never settles: {status:?}");
        sleep(Duration::from_millis(50)).await;
    }
}

/// Redis's sets are left out: they hold each new like, for as long as there is room.
pub fn judge_growth(minutes: &[Minute], rate: f64) {
    let of = |figure: fn(&Minute) -> f64| minutes.iter().map(figure).collect::<Vec<_>>();
    for (what, figures, slack) in [
        ("the backlog", of(|m| m.backlog), rate * SLACK_SECONDS),
        ("like-api's MB", of(|m| m.api), SLACK_MB),
        ("counter-consumer's MB", of(|m| m.consumer), SLACK_MB),
        ("the outbox's MB", of(|m| m.outbox), SLACK_MB),
    ] {
        let [early, late, allowed] = growth(&figures, slack);
        let is_flat = late <= allowed;
        let [early, late, allowed] = [early, late, allowed].map(grouped);
        let claim = format!("{early} in the first third, {late} in the last (at most {allowed})");
        judge(is_flat, &format!("no growth in {what}: {claim}"));
    }
}

/// The medians of the first and the last third, and the most that the latter may be.
fn growth(figures: &[f64], slack: f64) -> [f64; 3] {
    let third = (figures.len() / 3).max(1);
    let thirds = [&figures[..third], &figures[figures.len() - third..]];
    let [early, late] = thirds.map(|third| median(third.to_vec()));
    [early, late, early * (1.0 + GROWTH) + slack]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_rise_is_growth_and_one_odd_minute_is_not() {
        let grows = |figures: [u32; 10]| {
            let [_, late, allowed] = growth(&figures.map(f64::from), SLACK_MB);
            late > allowed
        };
        assert!(grows([50, 52, 54, 56, 58, 60, 62, 64, 66, 68]));
        assert!(grows([900, 50, 50, 50, 50, 50, 50, 50, 80, 80]));
        assert!(!grows([20, 50, 52, 49, 51, 50, 53, 50, 52, 90]));
    }
}
