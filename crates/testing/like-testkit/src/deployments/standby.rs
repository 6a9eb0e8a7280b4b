//! An asynchronous streaming standby, which can replace its primary at the same address.
//!
//! A failover that loses commits is [`Standby::fall_behind`], some writes, [`Standby::take_over`]
//! and then [`Postgres::promote`]. Between the last two, the address has a read-only server.

use std::fs::{self, File};

use anyhow::{Result, ensure};
use sqlx::{AssertSqlSafe, Connection, PgConnection, query_scalar};

use crate::process::run;
use crate::servers::Postgres;
use crate::wait::wait_for;

pub struct Standby(Postgres);

impl Standby {
    /// Copies a running primary, and starts to stream from it.
    pub async fn of(primary: &Postgres) -> Result<Self> {
        Self::streaming_from(primary, &primary.url()).await
    }

    /// Like [`Standby::of`], but it streams from another URL of the primary, such as a proxy's.
    pub async fn streaming_from(primary: &Postgres, url: &str) -> Result<Self> {
        let mut server = Postgres::stopped()?;
        let mut copy = server.tool("pg_basebackup", "data")?;
        copy.args(["--dbname", &primary.url(), "--checkpoint=fast", "--no-sync"]);
        run(copy).await?;
        File::create(server.data_directory().join("standby.signal"))?;
        // This is a setting of the process, so the copy forgets it when it takes over.
        let source = format!("primary_conninfo={url}");
        let mut settings = primary.settings();
        settings.push(&source);
        server.set_settings(&settings);
        server.start_again().await?;
        Ok(Self(server))
    }

    pub fn url(&self) -> String {
        self.0.url()
    }

    /// Gets everything that the primary has committed so far, and nothing after that.
    pub async fn fall_behind(&mut self, primary: &Postgres) -> Result<()> {
        self.catch_up(primary).await?;
        self.0.stop().await
    }

    /// Waits until it has everything that the primary has committed so far.
    pub async fn catch_up(&self, primary: &Postgres) -> Result<()> {
        // A commit of its own flushes the earlier ones that did not wait for the disk.
        let end = answer(primary, "SELECT pg_logical_emit_message(true, 'test', '')").await?;
        let has_it = format!("SELECT pg_last_wal_receive_lsn() >= '{end}'");
        wait_for("the standby to catch up", || async {
            (answer(&self.0, &has_it).await.ok()? == "true").then_some(())
        })
        .await
    }

    /// Kills the primary if it still runs, and starts at its address, still as a standby.
    pub async fn take_over(mut self, primary: &mut Postgres) -> Result<()> {
        self.0.stop().await?;
        primary.kill().await?;
        fs::remove_dir_all(primary.data_directory())?;
        fs::rename(self.0.data_directory(), primary.data_directory())?;
        primary.start_again().await
    }
}

impl Postgres {
    /// Makes a standby that has taken over the primary.
    pub async fn promote(&self) -> Result<()> {
        let is_promoted = answer(self, "SELECT pg_promote()").await?;
        ensure!(is_promoted == "true", "the standby was not promoted");
        Ok(())
    }
}

/// The one value that a query selects, as text.
async fn answer(server: &Postgres, query: &str) -> Result<String> {
    let mut connection = PgConnection::connect(&server.url()).await?;
    let value = query_scalar(AssertSqlSafe(format!("SELECT ({query})::text")));
    let value = value.fetch_one(&mut connection).await?;
    connection.close().await?;
    Ok(value)
}
