//! The like service's command for operators.

mod commands;
mod console;
mod findings;
mod jobs;
mod ledger;
mod service;
mod source;
mod target;

use std::process::ExitCode;

use clap::Parser;

use commands::Command;
use console::{Console, UsageError};
use target::Target;

/// Checks, mends and fills an installation of the like service.
///
/// Exits with 0 for success, 1 for a difference or a failure, and 2 for a wrong call.
#[derive(Parser)]
#[command(version, propagate_version = true)]
struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    console: Console,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let args = Args::parse();
    match args.command.run(&args.target, &args.console).await {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            args.console.fail(&error);
            ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
        }
    }
}
