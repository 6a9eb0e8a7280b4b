//! PgBouncer in transaction mode.

use std::fs;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use tokio::net::TcpStream;
use url::Url;

use super::server::{Program, Server};
use crate::process::Process;
use crate::programs::{installed_program, unprivileged};

/// A pooler with so few server connections, taken in turn, that a client seldom has the same one
/// for two transactions.
pub type PgBouncer = Server<PgBouncerProgram>;

pub struct PgBouncerProgram {
    postgres_port: u16,
}

impl PgBouncer {
    /// Starts in front of the Postgres at this loopback URL.
    pub async fn before(postgres_url: &str) -> Result<Self> {
        let mut server = Self::stopped()?;
        let port = Url::parse(postgres_url)?.port();
        server.program.postgres_port = port.context("the URL has no port")?;
        server.started().await
    }
}

impl Program for PgBouncerProgram {
    const NAME: &str = "pgbouncer";
    const STOP: Signal = Signal::SIGTERM;

    fn new() -> Result<Self> {
        Ok(Self { postgres_port: 0 })
    }

    fn url(address: SocketAddr) -> String {
        format!("postgres://postgres:pooled@{address}/postgres")
    }

    async fn launch(server: &PgBouncer) -> Result<Vec<Process>> {
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\n\
             auth_type = md5\nauth_file = users\n\
             pool_mode = transaction\ndefault_pool_size = 8\nserver_round_robin = 1\n",
            server.program.postgres_port,
            server.port(),
        );
        fs::write(server.directory().join("pgbouncer.ini"), config)?;
        fs::write(
            server.directory().join("users"),
            "\"postgres\" \"pooled\"\n",
        )?;
        let mut command = installed_program(&["pgbouncer"])?;
        unprivileged(&mut command, server.directory())?;
        command.current_dir(server.directory()).arg("pgbouncer.ini");
        let process = Process::logged(&mut command, &server.log_path(), Signal::SIGKILL)?;
        Ok(vec![process])
    }

    async fn is_ready(server: &PgBouncer) -> bool {
        TcpStream::connect(server.address()).await.is_ok()
    }
}
