//! The two usual ways to build a like service, for the product to be measured against.
//!
//! Each runs as its own process, on the product's HTTP stack and allocator, behind the same key
//! check, and acknowledges a like only once it is on disk.

mod http;
mod table;
mod textbook;

use std::fmt;
use std::net::SocketAddr;

use anyhow::Result;
use clap::{Args, ValueEnum};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, PgConnection};
use uuid::Uuid;

use crate::load::Ids;
use table::Table;
pub use table::{LIST_INDEXES, stock_table};
pub use textbook::{QUEUE, stock_textbook};

#[derive(Clone, Copy, ValueEnum)]
pub enum Program {
    Table,
    Textbook,
    TextbookConsumer,
}

/// The settings that decide a baseline's speed. `like-bench sweep` tries them.
#[derive(Args, Clone, Copy, Debug, PartialEq)]
pub struct Tuning {
    /// HTTP worker threads
    #[arg(long)]
    pub workers: usize,
    /// Postgres connections: of each worker (table), or of the consumer (textbook)
    #[arg(long)]
    pub pool: usize,
    /// Unacknowledged messages that the consumer may hold (textbook)
    #[arg(long)]
    pub prefetch: u16,
}

impl Tuning {
    pub const fn table(workers: usize, pool: usize) -> Self {
        Self::textbook(workers, pool, 0)
    }

    pub const fn textbook(workers: usize, pool: usize, prefetch: u16) -> Self {
        Self {
            workers,
            pool,
            prefetch,
        }
    }
}

/// As command-line arguments.
impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--workers={} --pool={}", self.workers, self.pool)?;
        write!(f, " --prefetch={}", self.prefetch)
    }
}

#[derive(Args, Clone)]
pub struct Settings {
    program: Program,
    #[arg(long, env = "LIKES_LISTEN")]
    listen: SocketAddr,
    #[arg(long, env = "LIKES_TOKEN", hide_env_values = true)]
    token: String,
    #[arg(long, env = "LIKES_DATABASE_URL", hide_env_values = true)]
    database_url: String,
    #[arg(long, env = "LIKES_REDIS_URL", hide_env_values = true)]
    redis_url: String,
    #[arg(long, env = "LIKES_AMQP_URL", hide_env_values = true)]
    amqp_url: String,
    /// The type of items' and users' ids (table)
    #[arg(long, default_value = "int")]
    ids: Ids,
    #[command(flatten)]
    tuning: Tuning,
}

impl Settings {
    async fn postgres(&self) -> Result<PgConnection> {
        let options = self
            .database_url
            .parse::<PgConnectOptions>()?
            .ssl_mode(PgSslMode::Disable)
            .disable_statement_logging()
            // Plan each statement once, and on its index however small the table starts.
            .options([
                ("plan_cache_mode", "force_generic_plan"),
                ("enable_seqscan", "off"),
            ]);
        Ok(options.connect().await?)
    }
}

pub fn run(settings: Settings) -> Result<()> {
    actix_web::rt::System::new().block_on(async {
        match settings.program {
            Program::Table => match settings.ids {
                Ids::Int => http::serve::<Table<i64>>(settings).await,
                Ids::Uuid => http::serve::<Table<Uuid>>(settings).await,
                Ids::Text => http::serve::<Table<String>>(settings).await,
            },
            Program::Textbook => http::serve::<textbook::Textbook>(settings).await,
            Program::TextbookConsumer => textbook::consume(&settings).await,
        }
    })
}
