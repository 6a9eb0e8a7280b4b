//! Events at a real subscriber: what they cost in likes a second, and how late they arrive.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use like_testkit::{Event, Servers, Subscriber, wait_for};
use serde_json::Value;

use crate::histogram::Histogram;
use crate::load::{Edge, Liked, Pace, Traffic, send_likes};
use crate::markdown::{grouped, judge, row, table};
use crate::measure::Run;
use crate::recount;
use crate::report::{self, Runs};
use crate::stock::Stock;
use crate::system::{Deployment, System};
use crate::workload::{LIKES, Target, Workload};

/// Few enough likes a second for each to travel alone, and in step with no timer.
const IDLE: f64 = 23.0;
/// For the 99th percentile of either event, in milliseconds.
const DELAY_LIMIT: f64 = 1000.0;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// Seconds of load in each run
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u64).range(1..=60))]
    seconds: u64,
    /// Runs with a subscriber, and without
    #[arg(short, long, default_value_t = 3, value_parser = value_parser!(u64).range(1..))]
    rounds: u64,
}

pub async fn run(options: Options) -> Result<()> {
    let mut servers = Servers::start().await?;
    let duration = Duration::from_secs(options.seconds);
    let peak = rates(&servers, duration, options.rounds).await?;
    let product = Deployment::product(&servers).await;
    let outcome = delays(&product, peak, duration).await;
    outcome.inspect_err(|_| product.print_logs())?;
    product.remove(&servers).await?;
    servers.stop().await
}

/// Returns the rate of likes with a subscriber.
async fn rates(servers: &Servers, duration: Duration, rounds: u64) -> Result<f64> {
    let workload = Workload {
        name: "Events",
        about: "likes, with a subscriber that parses and acknowledges every event",
        duration,
        target: Target::Share(0.8),
        ..LIKES
    };
    let mut all = ["a subscriber", "none"].map(|label| Runs::of(System::Product, label.into()));
    for seed in 1..=rounds {
        for (runs, subscriber) in all.iter_mut().zip([true, false]) {
            let run = Run {
                workload,
                system: System::Product,
                seed,
                subscriber,
                rankings: false,
            };
            runs.measurements.push(run.measure(servers).await?);
        }
    }
    report::print(&workload, &all);
    Ok(all[0].rate())
}

async fn delays(product: &Deployment, peak: f64, duration: Duration) -> Result<()> {
    println!(
        "\nFrom when a like is due until the subscriber has its `.changed` event, and until it has \
         a `.count` event that includes it. Every new like of {duration:?} is timed."
    );
    table(&[
        "Load",
        "Likes a second",
        "`.changed`: p50; p99, ms",
        "`.count`: p50; p99, ms",
    ]);
    let subscriber = product.site.subscribe("#").await;
    let (mut likes, mut liked) = (Traffic::LIKES.edges(1), HashSet::new());
    // Growing would pause the generator.
    liked.reserve((peak * duration.as_secs_f64() * 1.5) as usize);
    let mut worst = 0.0_f64;
    for (load, rate) in [
        ("idle", IDLE),
        ("half of that peak", peak * 0.5),
        ("80% of it", peak * 0.8),
    ] {
        let mut new = HashMap::with_capacity((rate * duration.as_secs_f64()) as usize);
        let note = |like: Liked| {
            if liked.insert(like.edge) {
                new.insert(like.edge, like.due);
            }
        };
        let (pace, started) = (Pace::Open(rate), Instant::now());
        let sent = send_likes(&product.endpoint, pace, duration, &mut likes, note).await?;
        let rate = sent as f64 / started.elapsed().as_secs_f64();
        product.site.api(0).settle().await;
        let delays = arrivals(&subscriber, &new).await?;
        let [changed, count] = delays.map(|delays| {
            let [p50, p99] = [50, 99].map(|percent| delays.percentile(percent));
            worst = worst.max(p99);
            format!("{p50:.1}; {p99:.1}")
        });
        row(&[load, &grouped(rate), &changed, &count]);
    }
    recount::check(&product.site, Stock::EMPTY, liked).await?;
    println!();
    let claim = format!("the worst p99 is {worst:.0} ms (within {DELAY_LIMIT} ms)");
    judge(worst <= DELAY_LIMIT, &claim);
    Ok(())
}

/// Waits for both events of each of these likes, and returns their delays.
async fn arrivals(subscriber: &Subscriber, due: &HashMap<Edge, Instant>) -> Result<[Histogram; 2]> {
    let mut heard = Heard::default();
    let look = || {
        let noted = (subscriber.take().iter()).try_for_each(|event| heard.note(event));
        std::future::ready(noted.and_then(|()| heard.delays(due)).transpose())
    };
    wait_for("both events of every like", look).await?
}

/// An item's count, and when the subscriber had it.
type Arrival = (u64, Instant);

#[derive(Default)]
struct Heard {
    changes: HashMap<Edge, Arrival>,
    /// For each item, in order of arrival.
    counts: HashMap<u32, Vec<Arrival>>,
}

impl Heard {
    fn note(&mut self, event: &Event) -> Result<()> {
        let entries = |field: &str| event.body[field].as_array().into_iter().flatten();
        let id = |id: &Value| anyhow::Ok(id.as_str().context("no id")?.parse::<u32>()?);
        let arrival = |entry: &Value| {
            let count = entry["count"].as_u64().context("no count")?;
            anyhow::Ok((count, event.received))
        };
        for change in entries("changes") {
            let (item, user) = (id(&change["item"])?, id(&change["user"])?);
            let first = self.changes.entry(Edge { item, user });
            first.or_insert(arrival(change)?);
        }
        for count in entries("counts") {
            let of_item = self.counts.entry(id(&count["item"])?).or_default();
            of_item.push(arrival(count)?);
        }
        Ok(())
    }

    /// `None` while an event is missing. Nobody unlikes, so a count includes each like that made
    /// it no higher.
    fn delays(&self, due: &HashMap<Edge, Instant>) -> Result<Option<[Histogram; 2]>> {
        let is_sent = |edge| due.contains_key(edge);
        ensure!(self.changes.keys().all(is_sent), "an event has no new like");
        let both = |edge: &Edge| {
            let (count, changed) = self.changes.get(edge)?;
            let mut counts = self.counts.get(&edge.item)?.iter();
            let (_, counted) = counts.find(|(later, _)| later >= count)?;
            Some([*changed, *counted])
        };
        let mut delays = <[Histogram; 2]>::default();
        for (edge, due) in due {
            let Some(arrivals) = both(edge) else {
                return Ok(None);
            };
            for (delays, arrived) in delays.iter_mut().zip(arrivals) {
                delays.add(arrived - *due);
            }
        }
        Ok(Some(delays))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_like_waits_for_the_first_count_that_includes_it() {
        let (edge, due) = (Edge { item: 1, user: 7 }, Instant::now());
        let at = |micros| due + Duration::from_micros(micros);
        let mut heard = Heard {
            changes: [(edge, (5, at(10)))].into(),
            counts: [(1, vec![(4, at(20))])].into(),
        };
        let sent = [(edge, due)].into();
        assert!(heard.delays(&sent).unwrap().is_none());
        (heard.counts.get_mut(&1).unwrap()).extend([(6, at(100)), (7, at(200))]);
        let delays = heard.delays(&sent).unwrap().unwrap();
        let micros = delays.map(|delays| (delays.percentile(50) * 1e3).round());
        assert_eq!(micros, [10.0, 100.0]);
        assert!(heard.delays(&HashMap::new()).is_err());
    }
}
