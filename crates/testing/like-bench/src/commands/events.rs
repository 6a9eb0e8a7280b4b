//! Events at a real subscriber: what they cost in likes a second, and how late they arrive.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use like_testkit::{Event, Servers, wait_for};
use serde_json::Value;

use crate::input::{Edge, Traffic};
use crate::report::{Latency, median};
use crate::runner::Caller;
use crate::scenarios;
use crate::site::{Layout, Site};

pub async fn run(seconds: u64, rounds: u64) -> Result<()> {
    let (mut servers, duration) = (Servers::start().await?, Duration::from_secs(seconds));
    let (likes, mut rates) = (scenarios::all().workloads.remove(0).run, [vec![], vec![]]);
    for turn in 0..2 * rounds {
        let mut site = Site::product(&mut servers, &Layout::default()).await?;
        site.seed = turn / 2;
        let subscriber = match turn % 2 {
            0 => Some(site.app.subscribe("#").await),
            _ => None,
        };
        rates[turn as usize % 2].push(likes.time(&mut site, Caller::Key, duration).await?.rate);
        if let Some(subscriber) = subscriber {
            let made = *site.model.sum(site.model.items()).end() as usize;
            let count = || async {
                Some(subscriber.changes("post.like").len()).filter(|count| *count >= made)
            };
            let published = wait_for("an event for every change", count).await?;
            ensure!(published == made, "{published} events for {made} changes");
        }
        site.remove().await?;
    }
    let [peak, alone] = rates.map(median);
    println!(
        "- {peak:.0} likes a second with a subscriber, {:.2} of the rate without",
        peak / alone
    );

    let mut site = Site::product(&mut servers, &Layout::default()).await?;
    let (subscriber, mut liked) = (site.app.subscribe("#").await, HashSet::new());
    // At the first rate each like travels alone, and in step with no timer.
    for rate in [23.0, peak * 0.8] {
        let load = site.steady_load(rate, duration);
        let history = load.start(site.requests(Traffic::default())).await?;
        site.api().settle().await;
        let new = history.writes().filter(|(edge, ..)| liked.insert(*edge));
        let due = new.map(|(edge, _, like)| (edge, like.sent)).collect();
        let mut heard = Heard::default();
        let look = || {
            let noted = subscriber.take().iter().try_for_each(|one| heard.note(one));
            std::future::ready(noted.and_then(|()| heard.delays(&due)).transpose())
        };
        let [changed, count] = wait_for("both events of every like", look).await??;
        println!("- At {rate:.0} likes a second, `.changed`: {changed}; `.count`: {count}");
        site.check(&history).await?;
    }
    site.check_ledger().await?;
    site.remove().await
}

/// The counts that events carried, and when the subscriber had each.
#[derive(Default)]
struct Heard {
    changes: HashMap<Edge, (u64, Instant)>,
    counts: HashMap<u32, Vec<(u64, Instant)>>,
}

impl Heard {
    fn note(&mut self, event: &Event) -> Result<()> {
        let entries = |field: &str| event.body[field].as_array().into_iter().flatten();
        let id = |id: &Value| anyhow::Ok(id.as_str().context("no id")?.parse::<u32>()?);
        for entry in entries("changes").chain(entries("counts")) {
            let (item, count) = (id(&entry["item"])?, entry["count"].as_u64());
            let arrival = (count.context("no count")?, event.received);
            if entry["user"].is_null() {
                self.counts.entry(item).or_default().push(arrival);
            } else {
                let user = id(&entry["user"])?;
                self.changes.entry(Edge { item, user }).or_insert(arrival);
            }
        }
        Ok(())
    }

    /// From when each like was due until its two events, or `None` while one is missing. Nobody
    /// unlikes, so a count includes each like that made it no higher.
    fn delays(&self, due: &HashMap<Edge, Instant>) -> Result<Option<[Latency; 2]>> {
        let is_sent = |edge| due.contains_key(edge);
        ensure!(self.changes.keys().all(is_sent), "an event has no new like");
        let both = |(edge, due): (&Edge, &Instant)| {
            let (count, changed) = self.changes.get(edge)?;
            let mut counts = self.counts.get(&edge.item)?.iter();
            let (_, counted) = counts.find(|(later, _)| later >= count)?;
            Some((*changed - *due, *counted - *due))
        };
        let delays: Option<(Vec<_>, Vec<_>)> = due.iter().map(both).collect();
        Ok(delays.map(|(changed, counted)| [changed, counted].map(Latency::of)))
    }
}

#[test]
fn a_like_waits_for_the_first_count_that_includes_it() {
    let (edge, due, mut heard) = (Edge { item: 1, user: 7 }, Instant::now(), Heard::default());
    let (at, sent) = (|ms| due + Duration::from_millis(ms), [(edge, due)].into());
    heard.changes.insert(edge, (5, at(10)));
    heard.counts.insert(1, vec![(4, at(20))]);
    assert!(heard.delays(&sent).unwrap().is_none());
    (heard.counts.entry(1).or_default()).extend([(6, at(100)), (7, at(200))]);
    let [changed, count] = heard.delays(&sent).unwrap().unwrap();
    assert_eq!([changed.p50, count.p50], [10.0, 100.0]);
    assert!(heard.delays(&HashMap::new()).is_err());
}
