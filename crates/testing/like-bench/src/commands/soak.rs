//! Whether the rate lasts: minutes of likes at 80% of the peak, on a large ledger.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use like_testkit::{PATIENCE, Servers};
use tokio::time::{sleep, sleep_until};

use crate::input::{Edge, ITEMS, Request, Route, Stock};
use crate::load::{Exchange, History};
use crate::report::{Latency, judge, median};
use crate::runner::{Caller, Run};
use crate::site::{Layout, Site, redis, redis_key, redis_memory};
use crate::usage::{self, ByProgram, RSS};

/// Two checkpoints fall within the run. The last three soften the burst of WAL after each.
const POSTGRES: &str = "shared_buffers=6GB,max_wal_size=32GB,checkpoint_timeout=5min,\
                        wal_compression=lz4,wal_buffers=256MB,wal_init_zero=off";
/// Probes are in step with neither the polls of their rows nor the product's timers.
const PROBE_INTERVAL: Duration = Duration::from_millis(47);
const POLL: Duration = Duration::from_millis(20);
/// How often the service is looked at in each minute.
const LOOKS: u32 = 30;
const WAL: &str = "pg_current_wal_insert_lsn() - '0/0'";

#[derive(Args)]
pub struct Soak {
    /// The size of the ledger at the start
    #[arg(long, default_value_t = 20_000_000)]
    #[arg(value_parser = value_parser!(u32).range(1000..=50_000_000))]
    edges: u32,
    /// How long the rate is held
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u32).range(2..=120))]
    minutes: u32,
    /// The seconds in a minute, for a quick try
    #[arg(long, default_value_t = 60, value_parser = value_parser!(u64).range(1..=60))]
    minute: u64,
    /// Settings of Postgres, each as NAME=VALUE
    #[arg(long, value_delimiter = ',', default_value = POSTGRES)]
    postgres: Vec<String>,
}

impl Soak {
    pub async fn run(self) -> Result<()> {
        let (minute, stock) = (Duration::from_secs(self.minute), Stock::of(self.edges));
        let (duration, mut layout) = (minute * self.minutes, Layout::with_ledger(stock));
        let probes = ITEMS + 1..=ITEMS + duration.div_duration_f64(PROBE_INTERVAL) as u32;
        layout.posts = *probes.end();
        layout.postgres = self.postgres.clone();
        let mut servers = Servers::start().await?;
        let mut site = Site::product(&mut servers, &layout).await?;
        site.make_resident(stock.items, 0).await?;
        let mut likes = Run::default();
        likes.traffic.ranks = (1, stock.items);
        likes.time(&mut site, Caller::Key, minute / 6).await?;
        let peak = likes.time(&mut site, Caller::Key, minute / 2).await?.rate;
        println!("- The peak is {peak:.0} likes a second");

        let load = site.steady_load(peak * 0.8, duration);
        let requests = site.requests(likes.traffic);
        let probes = Vec::from_iter(probes.map(|item| Edge { item, user: 1 }));
        let wal = site.app.number(WAL).await;
        let cpu = site.cpu_since(&ByProgram::new());
        let history = RefCell::new(History::new(usize::MAX));
        let ((), delays, mut looks) = tokio::try_join!(
            load.send(requests, &history),
            probe(&site, probes.clone()),
            self.watch(&site, &history),
        )?;
        site.api().settle().await;
        let (cpu, wal) = (site.cpu_since(&cpu), site.app.number(WAL).await.zip(wal));
        let last = looks.last_mut().context("no look")?;
        last.likes.extend(history.into_inner().exchanges);

        let all = || looks.iter().flat_map(|look| &look.likes);
        let refusals = all().filter(|like| like.refused).count();
        let sent = (all().count() - refusals) as f64;
        let scheduled = peak * 0.8 * duration.as_secs_f64();
        let claim = format!("{sent} of {scheduled:.0} likes were sent, with {refusals} refusals");
        judge(sent >= scheduled * 0.999 && refusals == 0, &claim);
        report_minutes(&looks, peak * 0.8);
        let claim = format!("{} probes reach the column: {delays}", probes.len());
        judge(delays.p99 <= 1000.0, &format!("{claim} (p99 within 1 s)"));
        println!("- CPU a like, in µs: {}", usage::list(&cpu, 1e6 / sent));
        let wal = wal.map_or(f64::NAN, |(after, before)| (after - before) as f64);
        println!("- WAL a like: {:.0} bytes", wal / sent);
        let edges = all().filter_map(|like| like.write).map(|(edge, _)| edge);
        site.model.set(edges.chain(probes), true);
        site.check_ledger().await?;
        site.remove().await
    }

    async fn watch(&self, site: &Site, history: &RefCell<History>) -> Result<Vec<Look>> {
        let (started, step) = (Instant::now(), Duration::from_secs(self.minute) / LOOKS);
        let (app, mut looks) = (&site.app, Vec::new());
        let size_outbox = format!("MEMORY USAGE {} SAMPLES 0", redis_key(app, "outbox").await);
        for number in 1..=self.minutes * LOOKS {
            sleep_until((started + step * number).into()).await;
            let backlog = app.api(0).status().await["partitions"][0]["backlog"].as_f64();
            let mut figures = BTreeMap::from([
                ("backlog", backlog.context("the backlog is unknown")?),
                ("like-api MB", usage::megabytes(app.apis[0].pid(), RSS)),
                ("consumer MB", usage::megabytes(app.consumers[0].pid(), RSS)),
            ]);
            // Sizing the outbox holds Redis up, so that happens only at the end of each minute.
            if number % LOOKS == 0 {
                let outbox: f64 = redis(app, &size_outbox).await?;
                let sets = redis_memory(app, "used_memory").await? - outbox;
                figures.extend([("outbox MB", outbox / 1e6), ("sets MB", sets / 1e6)]);
            }
            let likes = history.borrow_mut().exchanges.drain(..).collect();
            looks.push(Look { figures, likes });
        }
        Ok(looks)
    }
}

struct Look {
    figures: BTreeMap<&'static str, f64>,
    /// The likes that were answered since the last look.
    likes: Vec<Exchange>,
}

fn report_minutes(looks: &[Look], rate: f64) {
    let minutes = || looks.chunks(LOOKS as usize);
    for (number, minute) in (1..).zip(minutes()) {
        let likes = minute.iter().flat_map(|look| &look.likes);
        let latency = Latency::of(likes.map(Exchange::took));
        println!("- Minute {number}: {latency}");
    }
    for &name in looks[looks.len() - 1].figures.keys() {
        let figure = |look: &Look| look.figures.get(name).copied();
        let figures = Vec::from_iter(minutes().map(|all| median(all.iter().filter_map(figure))));
        let slack = match name {
            "backlog" => rate * 0.1,
            // The sets hold each new like, for as long as there is room.
            "sets MB" => f64::INFINITY,
            _ => 5.0,
        };
        let [early, late, allowed] = growth(&figures, slack);
        let thirds = format!("{early:.0} in the first third, {late:.0} in the last");
        let claim = format!("{name} by minute: {figures:.0?}; {thirds} (at most {allowed:.0})");
        judge(late <= allowed, &claim);
    }
}

/// The medians of the first and the last third, and the most that the last may be.
fn growth(figures: &[f64], slack: f64) -> [f64; 3] {
    let third = (figures.len() / 3).max(1);
    let thirds = [&figures[..third], &figures[figures.len() - third..]];
    let [early, late] = thirds.map(|third| median(third.to_vec()));
    [early, late, early * 1.1 + slack]
}

/// Times likes from when they are due until they are in the column. Each probe likes an item of its
/// own, since on a shared one the update for an earlier like would carry it too.
async fn probe(site: &Site, edges: Vec<Edge>) -> Result<Latency> {
    let (count, history) = (edges.len(), RefCell::new(History::new(usize::MAX)));
    let load = site.steady_load(
        1.0 / PROBE_INTERVAL.as_secs_f64(),
        PROBE_INTERVAL * count as u32 + PATIENCE,
    );
    let poll = async {
        let (mut waiting, mut delays) = (HashMap::new(), Vec::new());
        while delays.len() < count {
            sleep(POLL).await;
            let sent = history.replace(History::new(usize::MAX));
            let accepted = sent.writes().filter(|(.., like)| !like.refused);
            waiting.extend(accepted.map(|(edge, _, like)| (i64::from(edge.item), like.sent)));
            let liked =
                sqlx::query_scalar("SELECT id FROM posts WHERE id = ANY($1) AND like_count > 0");
            let liked = liked.bind(Vec::from_iter(waiting.keys().copied()));
            for item in liked.fetch_all(&site.app.database).await? {
                delays.extend(waiting.remove::<i64>(&item).map(|due| due.elapsed()));
            }
            let is_lost = waiting.values().any(|due| due.elapsed() > PATIENCE * 6);
            ensure!(!is_lost, "a like never reached its column");
        }
        Ok(Latency::of(delays))
    };
    let likes = edges
        .into_iter()
        .map(|edge| Request::new(Route::Like, [edge]));
    Ok(tokio::try_join!(load.send(Box::new(likes), &history), poll)?.1)
}

#[test]
fn a_steady_rise_is_growth_and_one_odd_minute_is_not() {
    let grows = |figures: [u32; 10]| {
        let [_, late, allowed] = growth(&figures.map(f64::from), 5.0);
        late > allowed
    };
    assert!(grows([50, 52, 54, 56, 58, 60, 62, 64, 66, 68]));
    assert!(grows([900, 50, 50, 50, 50, 50, 50, 50, 80, 80]));
    assert!(!grows([20, 50, 52, 49, 51, 50, 53, 50, 52, 90]));
}
