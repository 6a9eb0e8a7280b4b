//! Each command of likectl, on a small installation and on a large one.

mod dump;
pub mod import;
mod plain;
mod run;
mod steps;

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use like_testkit::{POSTS, Servers};

use crate::column::Column;
use crate::load::Ids;
use crate::markdown::{grouped, judge, millis, row, table};
use crate::stock::Stock;
use crate::system::{Deployment, ERASURE_WAIT};
use steps::Step;

const SMALL: u32 = 1000;
/// For any command on the small installation.
const PROMPT: Duration = Duration::from_secs(1);
/// How many MB more a command may take on the large one.
const GROWTH_LIMIT: f64 = 25.0;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// The size of the large installation
    #[arg(long, default_value_t = 1_000_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1000..=20_000_000))]
    edges: u32,
}

pub async fn run(options: Options) -> Result<()> {
    let mut servers = Servers::start().await?;
    println!(
        "\n## likectl\n\nEach command is timed from its start to its exit. The plain table has \
         bigint ids, the ledger's three indexes and a count column, and is timed without a connect."
    );
    let small = measure(&servers, Stock::of(SMALL)).await?;
    let large = measure(&servers, Stock::of(options.edges)).await?;
    println!();
    let busy = |step: &Step| match step.command {
        "erase-users" => (step.spent.time.saturating_sub(ERASURE_WAIT), step.command),
        _ => (step.spent.time, step.command),
    };
    if let Some((time, command)) = small.iter().map(busy).max() {
        let claim = format!(
            "{command} is the slowest when small, at {time:.2?} (within {PROMPT:?}, besides the \
             {ERASURE_WAIT:?} that erase-users waits for failover_margin)"
        );
        judge(time <= PROMPT, &claim);
    }
    let growth = |(small, large): (&Step, &Step)| {
        (large.command, large.spent.peak_rss - small.spent.peak_rss)
    };
    let growths = small.iter().zip(&large).map(growth);
    if let Some((command, growth)) = growths.max_by(|a, b| a.1.total_cmp(&b.1)) {
        let claim = format!("the memory of {command} grows most, by {growth:.0} MB");
        let claim = format!("{claim} (at most {GROWTH_LIMIT})");
        judge(growth <= GROWTH_LIMIT, &claim);
    }
    servers.stop().await
}

async fn measure(servers: &Servers, stock: Stock) -> Result<Vec<Step>> {
    let items: Vec<u32> = stock.counts().map(|(item, _)| item).collect();
    let tables = format!(
        "{}; INSERT INTO posts (id) SELECT unnest(ARRAY{items:?}) ORDER BY 1; {}",
        Column::table_of(Ids::Int, 0),
        plain::TABLES
    );
    let mut product = Deployment::product_of(servers, POSTS, &tables).await;
    product.shorten_margin().await;
    product.site.api(0).settle().await;
    let steps = steps::take_all(&product.site, stock).await;
    let steps = steps.inspect_err(|_| product.print_logs())?;
    product.remove(servers).await?;

    let [edges, items] = [stock.size(), stock.items].map(|count| grouped(count.into()));
    table(&[
        &format!("{edges} edges of {items} items"),
        "Work",
        "Time, ms",
        "Its CPU, ms",
        "Its peak, MB",
        "Plain table, ms",
    ]);
    for step in &steps {
        let plain = step.plain.map(|time| grouped(millis(time)));
        row(&[
            step.command,
            &step.work,
            &grouped(millis(step.spent.time)),
            &grouped(step.spent.cpu * 1e3),
            &grouped(step.spent.peak_rss),
            &plain.unwrap_or_default(),
        ]);
    }
    Ok(steps)
}
