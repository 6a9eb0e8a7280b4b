//! The two usual ways to build a like service, for the product to be measured against.
//!
//! Each runs as its own process, on the product's HTTP stack and allocator, checks a key, and
//! acknowledges a like only once it is on disk.

mod http;
mod table;
mod textbook;

use std::net::SocketAddr;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, PgConnection};

use crate::input::Ids;
use table::Table;
pub use table::{LIST_INDEXES, create_table};
pub use textbook::{QUEUE, fill_redis};

/// The settings that decide a baseline's speed. `like-bench sweep` tries them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tuning {
    /// HTTP worker threads.
    pub workers: u16,
    /// Postgres connections of each of the table's workers, or of the textbook's consumer.
    pub pool: u16,
    /// Unacknowledged messages that the textbook's consumer may hold.
    pub prefetch: u16,
}

/// All that a baseline's process is told.
#[derive(Clone, Deserialize, Serialize)]
pub struct Settings {
    /// `table`, `textbook` or `textbook-consumer`.
    pub program: String,
    pub listen: SocketAddr,
    pub key: String,
    pub database_url: String,
    pub redis_url: String,
    pub amqp_url: String,
    pub ids: Ids,
    pub tuning: Tuning,
}

impl Settings {
    async fn postgres(&self) -> Result<PgConnection> {
        let options: PgConnectOptions = self.database_url.parse()?;
        // Each statement is planned once, and on its index however small the table starts.
        let options = options
            .options([("plan_cache_mode", "force_generic_plan")])
            .options([("enable_seqscan", "off")])
            .ssl_mode(PgSslMode::Disable);
        Ok(options.disable_statement_logging().connect().await?)
    }
}

#[actix_web::main]
pub async fn run(settings: Settings) -> Result<()> {
    match (settings.program.as_str(), settings.ids) {
        ("table", Ids::Int) => http::serve::<Table<i64>>(settings).await,
        ("table", Ids::Uuid) => http::serve::<Table<uuid::Uuid>>(settings).await,
        ("table", Ids::Text) => http::serve::<Table<String>>(settings).await,
        ("textbook", _) => http::serve::<textbook::Textbook>(settings).await,
        _ => textbook::consume(&settings).await,
    }
}
