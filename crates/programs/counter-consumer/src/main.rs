//! Keeps the like service's ledger, count columns and count events.

mod clean_up;
mod intake;
mod metrics;
mod probes;
mod sinks;
mod startup;
mod writer;

use clap::Parser;
use like_runtime::config::ConfigArgs;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about)]
struct Args {
    #[command(flatten)]
    config: ConfigArgs,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    let args = Args::parse();
    like_runtime::telemetry::init();
    like_runtime::shutdown::exit_code(startup::run(&args.config).await)
}
