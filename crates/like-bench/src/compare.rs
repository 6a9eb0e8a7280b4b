//! The benchmark proper: each workload on each system in turn, several times over.

use anyhow::{Context, Result};
use clap::Args;
use like_testkit::Servers;

use crate::measure::Run;
use crate::report::{self, Runs};
use crate::system::System;
use crate::workload::{Choice, LIKES, Workload};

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
}

pub async fn run(options: Options) -> Result<()> {
    let mut servers = Servers::start().await?;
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
    }
    servers.stop().await
}

impl Options {
    /// A workload on each system; or, if only the product has it, beside the product's plain likes.
    fn contenders(&self, workload: Workload) -> Vec<(Workload, Runs)> {
        if workload.interaction.is_none() {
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
        [workload, likes].map(on_product).into()
    }
}
