//! The like service's HTTP API.

mod auth;
mod credentials;
mod end_user_share;
mod error;
mod handlers;
mod memory;
mod metrics;
mod middleware;
mod openapi;
mod request;
mod route;
mod server;
mod startup;
mod state;
mod traces;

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
