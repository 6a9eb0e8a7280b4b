//! The benchmark proper: each workload on each system in turn, several times over.

mod chart;
pub mod sweep;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use like_testkit::Servers;

use crate::measure::Run;
use crate::report::{self, Runs};
use crate::system::System;
use crate::workload::{Choice, LIKES, Target, Workload};
use chart::Group;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    choice: Choice,
    /// Systems to run
    #[arg(
        short,
        long,
        value_delimiter = ',',
        default_value = "product,table,textbook"
    )]
    systems: Vec<System>,
    /// Runs of each workload on each system
    #[arg(short, long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,
    /// Subscribe to all of the product's events, and check that every change arrives
    #[arg(long)]
    subscriber: bool,
    /// Rank the product's likes
    #[arg(long)]
    rankings: bool,
    /// Draw the headline rates into this SVG file. Only a whole run with the defaults may
    #[arg(long, value_name = "FILE", exclusive = true)]
    chart: Option<PathBuf>,
}

pub async fn run(options: Options) -> Result<()> {
    ensure!(
        options.chart.is_none() || !cfg!(debug_assertions),
        "--chart needs an optimised build"
    );
    let mut servers = Servers::start().await?;
    let mut headlines = Vec::new();
    for workload in options.choice.workloads() {
        let (loads, mut all): (Vec<_>, Vec<_>) = options.contenders(workload).into_iter().unzip();
        for round in 1..=options.rounds {
            // Alternating spreads the machine's drift over all systems.
            for (workload, runs) in loads.iter().zip(&mut all) {
                let run = Run {
                    workload: *workload,
                    system: runs.system,
                    seed: round,
                    subscriber: options.subscriber && runs.system == System::Product,
                    rankings: options.rankings && runs.system == System::Product,
                };
                let label = format!("{} on {}, round {round}", workload.name, runs.system);
                let measured = run.measure(&servers).await.context(label.clone())?;
                eprintln!("{label}: {:.0}/s, {}", measured.rate, measured.latency);
                runs.measurements.push(measured);
            }
        }
        if !all.is_empty() {
            report::print(&workload, &all);
        }
        if matches!(workload.target, Target::Rate(_)) {
            headlines.push(Group {
                about: workload.about,
                rates: all.iter().map(|runs| (runs.system, runs.rate())).collect(),
            });
        }
    }
    if let Some(path) = &options.chart {
        let written = fs::write(path, chart::draw(&headlines));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    servers.stop().await
}

impl Options {
    /// A workload on each system that has it. An interaction runs beside the product's plain likes.
    fn contenders(&self, workload: Workload) -> Vec<(Workload, Runs)> {
        if workload.has_baselines() {
            let on = |system: &System| (workload, Runs::of(*system, system.to_string()));
            return self.systems.iter().map(on).collect();
        }
        if !self.systems.contains(&System::Product) {
            eprintln!("{} is left out: only the product has it", workload.name);
            return Vec::new();
        }
        let likes = Workload {
            duration: workload.duration,
            ..LIKES
        };
        let on_product = |one: Workload| (one, Runs::of(System::Product, one.name.into()));
        let beside = workload.interaction.map(|_| likes);
        [workload]
            .into_iter()
            .chain(beside)
            .map(on_product)
            .collect()
    }
}
