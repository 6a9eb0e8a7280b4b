//! Whether the rate lasts: minutes of likes at a share of the peak, on a large ledger.

mod minutes;
mod probes;

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use like_testkit::{Installation, Servers};

use crate::load::{CONNECTIONS, Edge, Liked, Pace, Traffic, send_likes};
use crate::markdown::{grouped, judge};
use crate::recount;
use crate::report::by_part;
use crate::seeding::seed;
use crate::stock::Stock;
use crate::storage::{self, Relations};
use crate::system::{Deployment, LOOKUPS, counter};
use crate::usage::{Meter, thread_cpu};
use minutes::Seen;
use probes::Probes;

/// For the 99th percentile of the time from a like to its column, in milliseconds.
const DELAY_LIMIT: f64 = 1000.0;
/// Two checkpoints fall within the run. The last three soften the burst of WAL after each.
const POSTGRES: [&str; 6] = [
    "shared_buffers=6GB",
    "max_wal_size=32GB",
    "checkpoint_timeout=5min",
    "wal_compression=lz4",
    "wal_buffers=256MB",
    "wal_init_zero=off",
];

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// The size of the ledger at the start
    #[arg(long, default_value_t = 20_000_000)]
    #[arg(value_parser = value_parser!(u32).range(1000..=50_000_000))]
    edges: u32,
    /// How long the rate is held
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u32).range(2..=120))]
    minutes: u32,
    /// The rate that is held, in percent of the peak
    #[arg(long, default_value_t = 80, value_parser = value_parser!(u32).range(1..=100))]
    percent: u32,
    /// Settings of Postgres. Any that are given replace all the defaults
    #[arg(long, value_name = "NAME=VALUE", default_values = POSTGRES)]
    postgres: Vec<String>,
    /// The seconds in a minute, for a quick try
    #[arg(long, default_value_t = 60, value_parser = value_parser!(u64).range(1..=60))]
    minute: u64,
}

struct Soak {
    // Before the servers, so that the services end first.
    product: Deployment,
    servers: Servers,
    stock: Stock,
    minute: Duration,
}

pub async fn run(options: Options) -> Result<()> {
    let mut servers = Servers::start().await?;
    let mut product = Deployment::product(&servers).await;
    let stock = Stock::of(options.edges);
    // Seeding restarts Postgres.
    let settings: Vec<&str> = options.postgres.iter().map(String::as_str).collect();
    servers.postgres.set_settings(&settings);
    seed(&mut servers, &mut product, stock).await?;
    let soak = Soak {
        product,
        servers,
        stock,
        minute: Duration::from_secs(options.minute),
    };
    let outcome = soak.measure(&options).await;
    outcome.inspect_err(|_| soak.product.print_logs())
}

impl Soak {
    async fn measure(&self, options: &Options) -> Result<()> {
        let site = &self.product.site;
        let [edges, items] = [self.stock.size(), self.stock.items].map(|n| grouped(n.into()));
        println!(
            "\n## Soak\n\nSingle likes (Zipf) on {CONNECTIONS} connections. The ledger starts with \
             {edges} edges of {items} items, all resident: Redis has no limit. Postgres has {}.",
            postgres_settings(site).await?
        );
        let probes = Probes::prepare(site, self.minute * options.minutes).await;
        self.load_every_item().await?;
        let mut likes = self.likes();
        let (warm_up, _) = self
            .flat_out("Warm-up", &mut likes, self.minute / 6)
            .await?;
        let (at_peak, peak) = self.flat_out("Peak", &mut likes, self.minute / 2).await?;
        let rate = peak * f64::from(options.percent) / 100.0;
        println!(
            "\nHolding {}% of the peak, {} likes a second, timed from when each is due. {probes}",
            options.percent,
            grouped(rate),
        );
        let held = self.hold(&mut likes, rate, options, &probes).await?;

        let sent = self.likes().take(warm_up + at_peak + held);
        let edges = recount::check(site, self.stock, sent.chain(probes.sent())).await?;
        let [bytes, parts] = Relations::of(site).await?.for_each(edges);
        println!("- The ledger's bytes an edge: {bytes} ({parts})");
        let edges = grouped(edges as f64);
        println!("- right: every row of the column, and the ledger's {edges} edges");
        Ok(())
    }

    /// The same stream each time.
    fn likes(&self) -> impl Iterator<Item = Edge> + use<> {
        let ranks = (1, self.stock.items);
        let traffic = Traffic {
            ranks,
            ..Traffic::LIKES
        };
        traffic.edges(1)
    }

    /// Writes to every item, until none of those writes needs the ledger.
    async fn load_every_item(&self) -> Result<()> {
        let Deployment { site, endpoint, .. } = &self.product;
        let (pace, ample) = (Pace::Closed(32), Duration::from_secs(600));
        loop {
            let before = counter(site, LOOKUPS).await?;
            let loaded = send_likes(endpoint, pace, ample, self.stock.first_likes(), drop).await?;
            let is_whole = loaded == self.stock.items as usize;
            ensure!(is_whole, "only {loaded} items were written in {ample:?}");
            if counter(site, LOOKUPS).await? == before {
                return Ok(());
            }
        }
    }

    /// Returns how many likes were sent, and their rate until the column had them.
    async fn flat_out(
        &self,
        name: &str,
        likes: impl Iterator<Item = Edge>,
        duration: Duration,
    ) -> Result<(usize, f64)> {
        let (pace, started) = (Pace::Closed(CONNECTIONS), Instant::now());
        let sent = send_likes(&self.product.endpoint, pace, duration, likes, drop).await?;
        let rate = || sent as f64 / started.elapsed().as_secs_f64();
        let acknowledged = grouped(rate());
        minutes::catch_up(&self.product.site).await?;
        let rate = rate();
        println!(
            "\n{name}, in a closed loop of {duration:?}: {acknowledged} likes a second \
             acknowledged, and {} with the clock stopped when the column has them.",
            grouped(rate)
        );
        Ok((sent, rate))
    }

    /// Prints each minute, the verdicts and the costs. Returns how many likes were sent.
    async fn hold(
        &self,
        likes: impl Iterator<Item = Edge>,
        rate: f64,
        options: &Options,
        probes: &Probes,
    ) -> Result<usize> {
        let (product, duration) = (&self.product, self.minute * options.minutes);
        let seen = RefCell::new(Seen::default());
        let note = |liked: Liked| {
            let mut seen = seen.borrow_mut();
            seen.latency.add(liked.due.elapsed());
            seen.refusals += liked.refusals;
        };
        let meter = Meter::start(&self.servers, product);
        let (own_cpu, wal) = (thread_cpu(), storage::wal(&product.site).await?);
        let (sent, delays, minutes) = tokio::try_join!(
            send_likes(&product.endpoint, Pace::Open(rate), duration, likes, note),
            probes.send(product, |delay| seen.borrow_mut().delays.add(delay)),
            minutes::watch(
                product,
                &self.servers.redis,
                self.minute,
                options.minutes,
                &seen
            ),
        )?;
        minutes::catch_up(&product.site).await?;
        let mut cpu = meter.read();
        cpu.push(("generator", thread_cpu() - own_cpu));
        let wal = storage::wal(&product.site).await? - wal;

        println!();
        let share = sent as f64 / (rate * duration.as_secs_f64()) * 100.0;
        let refusals: usize = minutes.iter().map(|minute| minute.seen.refusals).sum();
        let claim = format!("{share:.1}% of the schedule was sent, with {refusals} refusals");
        let is_held = share >= 99.9 && refusals == 0;
        judge(is_held, &format!("{claim} (all, with none)"));
        minutes::judge_growth(&minutes, rate);
        let [p50, p99, longest] = [50, 99, 100].map(|percent| delays.percentile(percent));
        let claim = format!(
            "a like is in its column after p50 {p50:.0} ms, p99 {p99:.0} ms, longest \
             {longest:.0} ms, of {} probes (p99 within {DELAY_LIMIT} ms)",
            grouped(delays.count() as f64)
        );
        judge(p99 <= DELAY_LIMIT, &claim);
        println!("- CPU a like, in µs: {}", by_part(cpu, sent as f64));
        println!("- WAL a like: {} bytes", grouped(wal as f64 / sent as f64));
        Ok(sent)
    }
}

/// Those that decide the speed of a large ledger.
async fn postgres_settings(site: &Installation) -> Result<String> {
    let settings = sqlx::query_scalar(
        "SELECT string_agg(name || ' = ' || current_setting(name), ', ') FROM unnest(ARRAY[
             'server_version', 'shared_buffers', 'max_wal_size', 'checkpoint_timeout', 'wal_level',
             'wal_compression', 'wal_buffers', 'wal_init_zero', 'full_page_writes', 'fsync',
             'synchronous_commit', 'autovacuum'
         ]) AS name",
    );
    Ok(settings.fetch_one(&site.database).await?)
}
