//! Tunes the baselines: one setting at a time, each from the best point found so far.

use anyhow::Result;
use clap::Args;
use like_testkit::Servers;

use crate::baseline::Tuning;
use crate::measure::Run;
use crate::report::Runs;
use crate::system::System;
use crate::workload::{Choice, Workload};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    choice: Choice,
    /// Tune only this system
    #[arg(short, long, value_parser = ["table", "textbook"])]
    system: Option<String>,
    /// Runs of each point, of which the median counts
    #[arg(short, long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,
}

/// The points that differ from a given one in one setting.
type Axis = fn(Tuning) -> Vec<Tuning>;

const WORKERS: Axis = |from| [1, 2, 4].map(|workers| Tuning { workers, ..from }).into();
const POOL: Axis = |from| {
    let sizes = [1, 2, 4, 8, 16, 32, 64];
    sizes.map(|pool| Tuning { pool, ..from }).into()
};
const PREFETCH: Axis = |from| {
    let limits = [16, 64, 256, 1024];
    limits.map(|prefetch| Tuning { prefetch, ..from }).into()
};

pub async fn run(options: Options) -> Result<()> {
    let mut servers = Servers::start().await?;
    let workloads = options.choice.workloads();
    for workload in workloads.filter(Workload::has_baselines) {
        for system in [System::Table, System::Textbook] {
            if (options.system.as_ref()).is_none_or(|only| *only == system.to_string()) {
                tune(&servers, workload, system, options.rounds).await?;
            }
        }
    }
    servers.stop().await
}

async fn tune(servers: &Servers, workload: Workload, system: System, rounds: u64) -> Result<()> {
    let (mut best, axes) = match system {
        System::Table => (workload.table, &[POOL, WORKERS][..]),
        // Reads leave the consumer idle.
        _ if workload.traffic.pages == 1.0 => (workload.textbook, &[WORKERS][..]),
        _ => (workload.textbook, &[POOL, WORKERS, PREFETCH][..]),
    };
    println!("\n## {} on {system}\n", workload.name);
    for axis in axes {
        let mut points: Vec<_> = (axis(best).into_iter())
            .map(|tuning| (tuning, Runs::of(system, system.to_string())))
            .collect();
        for seed in 1..=rounds {
            for (tuning, runs) in &mut points {
                let run = Run {
                    workload: Workload {
                        table: *tuning,
                        textbook: *tuning,
                        ..workload
                    },
                    system,
                    seed,
                    subscriber: false,
                    rankings: false,
                };
                runs.measurements.push(run.measure(servers).await?);
            }
        }
        let mut best_rate = 0.0;
        for (tuning, runs) in points {
            let (rate, p50, p99) = (runs.rate(), runs.p50(), runs.p99());
            println!("- {tuning}: {rate:.0}/s, p50 {p50:.2} ms, p99 {p99:.2} ms");
            if rate > best_rate {
                (best, best_rate) = (tuning, rate);
            }
        }
    }
    println!("- best: {best}");
    Ok(())
}
