//! Times every route, and the headline workloads on other inputs, beside the table baseline.
//!
//! A part is one deployment of each system, which its rows share in turn. A 503 is noted and
//! allowed; a wrong answer fails the run.

mod callers;
mod layout;
mod parts;
mod report;
mod row;
mod site;
mod streams;
mod timeline;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use like_testkit::Servers;

use crate::seeding::SIZED_POSTGRES;
use crate::system::System;
use callers::{Caller, Issuers};
use parts::{Part, parts};
use report::Report;
use site::Site;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// Parts, such as `routes`, or single rows, such as `routes/like` [default: all]
    names: Vec<String>,
    /// Print the names of the rows, and measure nothing
    #[arg(long)]
    list: bool,
    /// Seconds of load in each run
    #[arg(long, default_value = "1.5", value_parser = seconds)]
    seconds: Duration,
    /// The size of the ledger for `large`
    #[arg(long, default_value_t = 20_000_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(100_000..=60_000_000))]
    edges: u32,
    /// How the product is called, where a row has a choice [default: all]
    #[arg(long, value_delimiter = ',')]
    callers: Vec<Caller>,
    /// Leave the table baseline out
    #[arg(long)]
    no_table: bool,
    /// Postgres connections of each of the table's workers [default: each row's own]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
    pool: Option<u8>,
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!((0.1..=600.0).contains(&seconds), "must be from 0.1 to 600");
    Ok(Duration::from_secs_f64(seconds))
}

/// The parts with only the rows and callers that were asked for, in their own order.
fn choose(mut parts: Vec<Part>, names: &[String], callers: &[Caller]) -> Result<Vec<Part>> {
    let is_named = |name: &str, part: &str, row: &str| {
        name == part || name.split_once('/') == Some((part, row))
    };
    for name in names {
        let is_in = |part: &Part| (part.rows.iter()).any(|row| is_named(name, part.name, row.name));
        let exists = parts.iter().any(is_in);
        ensure!(exists, "{name} is no part or row: see `survey --list`");
    }
    for part in &mut parts {
        part.rows.retain_mut(|row| {
            (row.callers).retain(|caller| callers.is_empty() || callers.contains(caller));
            let is_asked = names.iter().any(|name| is_named(name, part.name, row.name));
            (names.is_empty() || is_asked) && !row.callers.is_empty()
        });
    }
    parts.retain(|part| !part.rows.is_empty());
    ensure!(!parts.is_empty(), "none of those rows has such a caller");
    Ok(parts)
}

pub async fn run(options: Options) -> Result<()> {
    let parts = choose(parts(options.edges), &options.names, &options.callers)?;
    if options.list {
        report::list(&parts);
        return Ok(());
    }
    report::introduce(options.seconds);
    let mut servers = Servers::start().await?;
    let (mut issuers, mut report) = (Issuers::new(options.seconds), Report::default());
    for part in &parts {
        // It comes last, and its seeding restarts Postgres.
        if part.name == "large" {
            servers.postgres.set_settings(&SIZED_POSTGRES);
        }
        survey(&mut servers, part, &options, &mut issuers, &mut report).await?;
    }
    report.end();
    servers.stop().await
}

async fn survey(
    servers: &mut Servers,
    part: &Part,
    options: &Options,
    issuers: &mut Issuers,
    report: &mut Report,
) -> Result<()> {
    let product = part.layout.product(servers).await?;
    let servers = &*servers;
    let start = async |deployment, system| {
        let site = Site::start(deployment, servers, system, part.layout, options.seconds).await;
        site.with_context(|| format!("cannot set up {} on {system}", part.name))
    };
    let mut product = start(product, System::Product).await?;
    let mut table = None;
    if !options.no_table && part.rows.iter().any(|row| row.table.is_some()) {
        table = Some(start(part.layout.table(servers).await?, System::Table).await?);
    }
    report::begin(part);
    for row in &part.rows {
        let name = format!("{}/{}", part.name, row.name);
        let mut baseline = None;
        if let (Some(table), Some(mut tuning)) = (&mut table, row.table) {
            tuning.pool = options.pool.map_or(tuning.pool, usize::from);
            table.tune(tuning).await?;
            let timed = table.time(row, None).await;
            baseline = Some(timed.with_context(|| format!("{name} on table"))?);
        }
        for &caller in &row.callers {
            let timed = product.time(row, issuers.of(caller)).await;
            let timed = timed.with_context(|| format!("{name} with {caller}"))?;
            report.add(&name, row, caller, &timed, baseline.as_ref());
        }
    }
    for site in table.into_iter().chain([product]) {
        site.deployment.remove(servers).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(names: &[&str], callers: &[Caller]) -> Result<Vec<String>> {
        let names: Vec<String> = names.iter().map(ToString::to_string).collect();
        let mut rows = Vec::new();
        for part in choose(parts(100_000), &names, callers)? {
            rows.extend((part.rows.iter()).map(|row| format!("{}/{}", part.name, row.name)));
        }
        Ok(rows)
    }

    #[test]
    fn parts_and_rows_are_chosen_by_name_and_caller() {
        let rows = chosen(&["uuid", "routes/like"], &[]).unwrap();
        assert_eq!(rows, ["routes/like", "uuid/feed", "uuid/like"]);
        let rows = chosen(&["uuid", "routes/like"], &[Caller::Hs256]).unwrap();
        assert_eq!(rows, ["routes/like"]);
        assert!(chosen(&["uuid", "routes/lik"], &[]).is_err());
        assert!(chosen(&["uuid"], &[Caller::Hs256]).is_err());
    }
}
