//! Postgres, with its default durability.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::process::Command;

use anyhow::Result;
use nix::sys::signal::Signal;
use nix::unistd::geteuid;
use sqlx::{Connection, PgConnection};

use super::server::{Program, Server};
use crate::process::{Process, run};
use crate::programs::{installed_program, unprivileged};

/// A Postgres whose superuser `postgres` needs no password.
pub type Postgres = Server<PostgresProgram>;

pub struct PostgresProgram {
    settings: Vec<String>,
}

impl Postgres {
    /// Starts with more settings, which win over the defaults: `["shared_buffers=1GB"]`.
    pub async fn start_with(settings: &[&str]) -> Result<Self> {
        let mut server = Self::stopped()?;
        server.set_settings(settings);
        server.started().await
    }

    /// Replaces the extra settings from the next start on.
    pub fn set_settings(&mut self, settings: &[&str]) {
        self.program.settings = settings.iter().map(ToString::to_string).collect();
    }

    pub(crate) fn settings(&self) -> Vec<&str> {
        self.program.settings.iter().map(String::as_str).collect()
    }

    /// A command for one of Postgres's programs, on the data directory `data` of this server.
    ///
    /// Under root it runs as another user, who may be unable to walk down to the directory (a
    /// checkout in /root). So root opens it, and the program reaches it through that descriptor.
    pub(crate) fn tool(&self, name: &str, data: &str) -> Result<Command> {
        let mut command = installed_program(&[name])?;
        if geteuid().is_root() && cfg!(target_os = "linux") {
            let program = command.get_program().to_owned();
            command = Command::new("/bin/sh");
            command
                .args(["-c", r#"exec "$0" "$@" 9<&0 </dev/null"#])
                .arg(program)
                .args(["-D", &format!("/proc/self/fd/9/{data}")])
                .stdin(File::open(self.directory())?);
        } else {
            command.arg("-D").arg(self.directory().join(data));
        }
        unprivileged(&mut command, self.directory())?;
        // On macOS, Postgres does not start without a valid locale.
        command.env("LC_ALL", "C");
        Ok(command)
    }

    /// Works under another name, so that an interrupted run leaves no half-made data directory.
    async fn initialise(&self) -> Result<()> {
        let draft = self.directory().join("draft");
        if draft.exists() {
            fs::remove_dir_all(&draft)?;
        }
        let mut initdb = self.tool("initdb", "draft")?;
        initdb.args([
            "--username=postgres",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-sync",
        ]);
        run(initdb).await?;
        Ok(fs::rename(draft, self.data_directory())?)
    }
}

impl Program for PostgresProgram {
    const NAME: &str = "postgres";
    const STOP: Signal = Signal::SIGINT;

    fn new() -> Result<Self> {
        Ok(Self {
            settings: Vec::new(),
        })
    }

    fn url(address: SocketAddr) -> String {
        format!("postgres://postgres@{address}/postgres")
    }

    async fn launch(server: &Postgres) -> Result<Vec<Process>> {
        if !server.data_directory().exists() {
            server.initialise().await?;
        }
        let mut command = server.tool("postgres", "data")?;
        command.args(["-h", "127.0.0.1", "-p", &server.port().to_string()]);
        let defaults = ["unix_socket_directories=", "max_connections=600"].into_iter();
        for setting in defaults.chain(server.program.settings.iter().map(String::as_str)) {
            command.args(["-c", setting]);
        }
        // SIGQUIT is as quick as SIGKILL, and gives back the shared memory.
        Ok(vec![Process::logged(
            &mut command,
            &server.log_path(),
            Signal::SIGQUIT,
        )?])
    }

    async fn is_ready(server: &Postgres) -> bool {
        match PgConnection::connect(&format!("{}?sslmode=disable", server.url())).await {
            Ok(connection) => connection.close().await.is_ok(),
            // Class 28 is a refused login: it is up, and was set to want a password or TLS.
            Err(sqlx::Error::Database(error)) => error.code().is_some_and(|c| c.starts_with("28")),
            Err(_) => false,
        }
    }
}
