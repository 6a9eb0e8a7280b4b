//! Measures the like service against two baselines, on private servers that it starts itself.
//!
//! Each [`Command`] is a module. They share these:
//!
//! | To | Modules |
//! |---|---|
//! | Start a system and fill it | `system`, `baseline`, `stock`, `seeding` |
//! | Send a load and time it | `load`, `workload`, `interaction`, `measure`, `column` |
//! | Check the results | `model` for replies and counts; `recount` for counts, without a history |
//! | Read what was spent | `usage`, `storage`, `histogram` |
//! | Print | `markdown`, `report` |

mod baseline;
mod bytes;
mod client;
mod column;
mod compare;
mod events;
mod histogram;
mod interaction;
mod likectl;
mod load;
mod markdown;
mod measure;
mod model;
mod recount;
mod report;
mod scale;
mod seeding;
mod soak;
mod stock;
mod storage;
mod survey;
mod system;
mod usage;
mod workload;

use anyhow::{Result, bail};
use clap::{Parser, Subcommand};

use compare::sweep;
use likectl::import;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures the like service against two baselines, on private servers.
///
/// A wrong count or an unexpected reply ends it with a failure. A missed target is only reported.
#[derive(Parser)]
#[command(
    version,
    propagate_version = true,
    args_conflicts_with_subcommands = true
)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    compare: compare::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Times every route, with keys and JWTs and on many inputs, beside the table baseline
    Survey(survey::Options),
    /// Measures the product on a large ledger and through outages
    Scale(scale::Options),
    /// Holds 80% of the peak for ten minutes, on a large ledger
    Soak(soak::Options),
    /// Measures how late events reach a subscriber, and what it costs
    Events(events::Options),
    /// Measures like-client, beside the bare generator
    Client(client::Options),
    /// Measures the bytes that a like takes, for each type of id
    Bytes(bytes::Options),
    /// Measures each command of likectl, beside a plain table
    Likectl(likectl::Options),
    /// Measures likectl import, beside a plain COPY
    Import(import::Options),
    /// Searches for each baseline's best settings
    Sweep(sweep::Options),
    /// Runs one process of a baseline, as the benchmark does
    Baseline(baseline::Settings),
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    match arguments.command {
        None => until_interrupted(compare::run(arguments.compare)),
        Some(Command::Survey(options)) => until_interrupted(survey::run(options)),
        Some(Command::Scale(options)) => until_interrupted(scale::run(options)),
        Some(Command::Soak(options)) => until_interrupted(soak::run(options)),
        Some(Command::Events(options)) => until_interrupted(events::run(options)),
        Some(Command::Client(options)) => until_interrupted(client::run(options)),
        Some(Command::Bytes(options)) => until_interrupted(bytes::run(options)),
        Some(Command::Likectl(options)) => until_interrupted(likectl::run(options)),
        Some(Command::Import(options)) => until_interrupted(import::run(options)),
        Some(Command::Sweep(options)) => until_interrupted(sweep::run(options)),
        Some(Command::Baseline(settings)) => baseline::run(settings),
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
