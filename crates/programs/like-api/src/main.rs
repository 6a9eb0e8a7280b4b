//! The like service's HTTP API.

mod audit;
mod batch;
mod catch_up;
mod column_sweep;
mod epoch;
mod http;
mod instance;
mod jobs;
mod likes;
mod lists;
mod metrics;
mod ownership;
mod partition;
mod relay;
mod residency;
mod serving;
mod setback;
mod startup;
mod status;
mod stopping;
mod traces;
mod unavailable;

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
