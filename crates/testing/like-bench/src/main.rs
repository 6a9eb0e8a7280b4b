//! Measures the like service against two baselines, on private servers that it starts itself.
//!
//! `scenarios.toml` says what is measured, and each module uses only those below it:
//!
//! | Module | Job |
//! |---|---|
//! | `commands` | Each subcommand: which scenarios it runs, and what it prints. |
//! | `scenarios`, `runner` | Read `scenarios.toml`; prepare, time and check one run. |
//! | `site` | Starts a system, fills it, and checks its stores. |
//! | `model`, `baseline` | What the replies and counts must be; the two systems to compare with. |
//! | `load` | The load generator, and the history that it records. |
//! | `input`, `usage`, `report` | Requests and likes; CPU and memory; statistics and tables. |

mod baseline;
mod commands;
mod input;
mod load;
mod model;
mod report;
mod runner;
mod scenarios;
mod site;
mod usage;

use anyhow::{Result, bail};
use clap::{Parser, Subcommand, value_parser};

use commands::{bytes, client, compare, events, likectl, scale, soak, survey};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures the like service against two baselines, on private servers.
///
/// A wrong count or an unexpected reply ends it with a failure. A missed target is only reported.
/// LIKES_TEST_PROGRAMS names a directory with another build of the product to measure.
#[derive(Parser)]
#[command(version, propagate_version = true)]
#[command(args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    compare: compare::Compare,
}

#[derive(Subcommand)]
enum Command {
    /// Times every route, with keys and JWTs and on many inputs, beside the table baseline
    Survey(survey::Survey),
    /// Measures the product on a large ledger and through outages
    Scale {
        /// Points to measure, such as wipe or overload [default: all]
        points: Vec<String>,
        /// The size of the large ledger
        #[arg(long, default_value_t = 10_000_000)]
        #[arg(value_parser = value_parser!(u32).range(100_000..=50_000_000))]
        edges: u32,
    },
    /// Holds 80% of the peak for ten minutes, on a large ledger
    Soak(soak::Soak),
    /// Measures how late events reach a subscriber, and what it costs
    Events {
        /// Seconds of load in each run
        #[arg(long, default_value_t = 5, value_parser = value_parser!(u64).range(1..=60))]
        seconds: u64,
        /// Runs with a subscriber, and without
        #[arg(short, long, default_value_t = 3, value_parser = value_parser!(u64).range(1..))]
        rounds: u64,
    },
    /// Measures like-client, beside the bare generator
    Client {
        /// Seconds of load in each run
        #[arg(long, default_value_t = 2, value_parser = value_parser!(u64).range(1..=60))]
        seconds: u64,
    },
    /// Measures the bytes that a like takes, for each type of id
    Bytes {
        /// About how many likes are sent for each type of id
        #[arg(long, default_value_t = 200_000, value_parser = value_parser!(u32).range(1000..))]
        likes: u32,
    },
    /// Measures each command of likectl, beside a plain table
    Likectl {
        /// The size of the large installation
        #[arg(long, default_value_t = 1_000_000)]
        #[arg(value_parser = value_parser!(u32).range(1000..=20_000_000))]
        edges: u32,
    },
    /// Measures likectl import, beside a plain COPY
    Import {
        /// About how many rows each file has
        #[arg(default_values_t = [1_000_000, 10_000_000])]
        rows: Vec<u32>,
    },
    /// Searches for each baseline's best settings
    Sweep(compare::Choice),
    /// Runs one process of a baseline, as the benchmark does
    Baseline {
        #[arg(env = "LIKES_BASELINE", hide_env_values = true)]
        settings: String,
    },
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    match arguments.command {
        None => until_interrupted(arguments.compare.run()),
        Some(Command::Survey(survey)) => until_interrupted(survey.run()),
        Some(Command::Scale { points, edges }) => until_interrupted(scale::run(points, edges)),
        Some(Command::Soak(soak)) => until_interrupted(soak.run()),
        Some(Command::Events { seconds, rounds }) => {
            until_interrupted(events::run(seconds, rounds))
        }
        Some(Command::Client { seconds }) => until_interrupted(client::run(seconds)),
        Some(Command::Bytes { likes }) => until_interrupted(bytes::run(likes)),
        Some(Command::Likectl { edges }) => until_interrupted(likectl::each::run(edges)),
        Some(Command::Import { rows }) => until_interrupted(likectl::import::run(rows)),
        Some(Command::Sweep(choice)) => until_interrupted(choice.sweep()),
        Some(Command::Baseline { settings }) => baseline::run(serde_json::from_str(&settings)?),
    }
}

/// Ctrl-C drops the work, which ends its servers and removes their data.
#[tokio::main(flavor = "current_thread")]
async fn until_interrupted(work: impl Future<Output = Result<()>>) -> Result<()> {
    if cfg!(debug_assertions) {
        eprintln!("This build is not optimised, so its figures mean nothing: use `make bench`.");
    }
    tokio::select! {
        outcome = work => outcome,
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
    }
}
