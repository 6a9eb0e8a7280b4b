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
use clap::{Parser, Subcommand};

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
    Scale(scale::Scale),
    /// Holds 80% of the peak for ten minutes, on a large ledger
    Soak(soak::Soak),
    /// Measures how late events reach a subscriber, and what it costs
    Events(events::Events),
    /// Measures like-client, beside the bare generator
    Client(client::Calls),
    /// Measures the bytes that a like takes, for each type of id
    Bytes(bytes::Bytes),
    /// Measures each command of likectl, beside a plain table
    Likectl(likectl::Commands),
    /// Measures likectl import, beside a plain COPY
    Import(likectl::Import),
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
        Some(Command::Scale(scale)) => until_interrupted(scale.run()),
        Some(Command::Soak(soak)) => until_interrupted(soak.run()),
        Some(Command::Events(events)) => until_interrupted(events.run()),
        Some(Command::Client(calls)) => until_interrupted(calls.run()),
        Some(Command::Bytes(bytes)) => until_interrupted(bytes.run()),
        Some(Command::Likectl(commands)) => until_interrupted(commands.run()),
        Some(Command::Import(import)) => until_interrupted(import.run()),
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
