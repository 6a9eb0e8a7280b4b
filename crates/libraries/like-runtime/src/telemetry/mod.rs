//! Logs, metrics and the progress of background tasks.

mod alarm;
pub mod metrics;
mod task;

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

pub use alarm::Alarm;
pub use task::{STALLED_AFTER, Task, TaskReport};

/// The client libraries log every failed attempt; [`Alarm`] reports the same once. actix_http
/// logs every malformed request, so anyone could flood the log.
const DEFAULT_FILTER: &str = "info,actix_http=off,actix_server=warn,lapin=off,sqlx=error";

/// Logs to standard error: for people on a terminal, as JSON otherwise.
pub fn init() {
    // `RUST_LOG` comes last and so overrides, but one directive in it does not undo the others.
    let wanted = std::env::var(EnvFilter::DEFAULT_ENV).unwrap_or_default();
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(format!("{DEFAULT_FILTER},{wanted}")))
        // A service outlives its terminal, and reporting a failed write there would panic.
        .log_internal_errors(false)
        .with_writer(std::io::stderr);
    if std::io::stderr().is_terminal() {
        logs.init();
    } else {
        logs.json().flatten_event(true).with_span_list(false).init();
    }
}
