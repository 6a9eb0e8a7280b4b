//! Times every route, and the headline workloads on other inputs, beside the table baseline.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use like_testkit::Servers;

use crate::input::{ITEMS, Route, Stock};
use crate::report::{grouped, table};
use crate::runner::{ALL_PAGES, Caller, Run};
use crate::scenarios::{self, Part};
use crate::site::{Fill, Site, System};
use crate::usage;

#[derive(Args)]
pub struct Survey {
    /// Parts, such as `routes`, or single runs, such as `routes/like` [default: all]
    names: Vec<String>,
    /// Seconds of load in each run
    #[arg(long, default_value_t = 1.5)]
    seconds: f64,
    /// The size of the ledger for `large`
    #[arg(long, default_value_t = 20_000_000)]
    #[arg(value_parser = value_parser!(u32).range(100_000..=60_000_000))]
    edges: u32,
    /// Instances of like-api [default: each part's own]
    #[arg(long, value_parser = value_parser!(u8).range(1..))]
    instances: Option<u8>,
    /// Leave the table baseline out
    #[arg(long)]
    no_table: bool,
}

impl Survey {
    pub async fn run(self) -> Result<()> {
        let duration = Duration::try_from_secs_f64(self.seconds)?;
        let (parts, mut servers) = (choose(&self.names)?, Servers::start().await?);
        for mut part in parts {
            let layout = &mut part.layout;
            layout.end_users = true;
            layout.instances = self.instances.map_or(layout.instances, usize::from);
            if part.large {
                layout.stock = Stock::over(ITEMS, self.edges);
            }
            let mut sites = vec![Site::product(&mut servers, layout).await?];
            if !self.no_table && part.runs.iter().any(|run| !run.product_only) {
                let tuning = Run::default().tuning(System::Table);
                sites.push(Site::start(&mut servers, System::Table, layout, tuning).await?);
            }
            for site in sites.iter_mut().filter(|_| layout.fill == Fill::Api) {
                site.read_pages(ALL_PAGES).await?;
            }
            println!("\n## {}\n\n{}.", part.name, part.about);
            table("Run | Caller | Requests/s | Over the table's | Latency | 503 | CPU, µs");
            for run in &part.runs {
                let timed = time(&mut sites, run, duration).await;
                timed.with_context(|| format!("{}/{}", part.name, run.name))?;
            }
            while let Some(site) = sites.pop() {
                site.remove().await?;
            }
        }
        servers.stop().await
    }
}

/// Prints a row for the table, which always has a key, and then one for each caller of the product.
async fn time(sites: &mut [Site], run: &Run, duration: Duration) -> Result<()> {
    let mut turns = Vec::from_iter(run.callers.iter().map(|caller| (0, *caller)));
    if turns.is_empty() {
        turns.push((0, Caller::Key));
    }
    if let (Some(table), false) = (sites.get_mut(1), run.product_only) {
        table.serve_baseline(run.tuning(System::Table)).await?;
        // A new connection to Postgres is slow at first, which would show in so short a run.
        table.read_pages(1_000).await?;
        turns.insert(0, (1, Caller::Key));
    }
    let (name, mut table_rate) = (&run.name, None);
    let is_batch = run.traffic.route == Route::Batch;
    let size = if is_batch {
        run.traffic.size as f64
    } else {
        1.0
    };
    for (site, caller) in turns {
        let system = sites[site].system;
        let timed = run.time(&mut sites[site], caller, duration).await?;
        let ratio = table_rate.map_or(String::new(), |rate: f64| {
            format!("{:.2}", timed.rate / rate)
        });
        table_rate = table_rate.or((system == System::Table).then_some(timed.rate));
        let (rate, cpu) = (grouped(timed.rate / size), usage::list(&timed.cpu, size));
        let (latency, refusals) = (timed.latency, timed.refusals);
        println!(
            "| {name} | {system}, {caller:?} | {rate} | {ratio} | {latency} | {refusals} | {cpu} |"
        );
    }
    Ok(())
}

/// The parts, with only the runs that were asked for.
fn choose(names: &[String]) -> Result<Vec<Part>> {
    let (mut parts, mut known) = (scenarios::all().parts, Vec::new());
    for part in &mut parts {
        known.push(part.name.clone());
        part.runs.retain(|run| {
            let name = known.push_mut(format!("{}/{}", part.name, run.name));
            names.is_empty() || names.contains(name) || names.contains(&part.name)
        });
    }
    for name in names {
        ensure!(known.contains(name), "{name} is not one of {known:?}");
    }
    parts.retain(|part| !part.runs.is_empty());
    Ok(parts)
}

#[test]
fn parts_and_runs_are_chosen_by_name() {
    let parts = choose(&["uuid".into(), "routes/like".into()]).unwrap();
    let runs = parts.iter().flat_map(|part| &part.runs);
    assert!(runs.map(|run| &run.name).eq(["like", "feed", "like"]));
    assert!(choose(&["uuid".into(), "routes/lik".into()]).is_err());
}
