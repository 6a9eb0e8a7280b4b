//! Private servers for `make test` and `make dev`.

mod dev;
mod with_servers;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

/// Runs private Redis, RabbitMQ and Postgres servers on loopback.
#[derive(Parser)]
#[command(version, propagate_version = true)]
enum Cli {
    /// Runs a command with the URLs of three empty servers in LIKES_TEST_REDIS_URL,
    /// LIKES_TEST_AMQP_URL and LIKES_TEST_DATABASE_URL, then removes them.
    WithServers {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<OsString>,
    },
    /// Runs the servers and both services with a sample table, until Ctrl-C.
    Dev {
        /// Where the data and the logs are kept.
        #[arg(long, default_value = ".dev")]
        data: PathBuf,
        /// The services' configuration.
        #[arg(long, default_value = "deploy/likes.toml")]
        config: PathBuf,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let cli = Cli::parse();
    let interrupted = interruption()?;
    match cli {
        Cli::WithServers { command } => with_servers::run(&command, interrupted).await,
        Cli::Dev { data, config } => dev::run(&data, &config, interrupted).await,
    }
}

/// Catches Ctrl-C, SIGTERM and a closed terminal from now on, and resolves at the first.
fn interruption() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}
