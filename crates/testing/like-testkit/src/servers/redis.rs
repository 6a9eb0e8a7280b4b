//! Redis, or Valkey in its place.

use std::fs;
use std::net::SocketAddr;

use anyhow::Result;
use nix::sys::signal::Signal;
use redis::FromRedisValue;

use super::server::{Program, Server};
use crate::process::Process;
use crate::programs::installed_program;

/// A Redis that saves nothing unless it is told to.
pub type Redis = Server<RedisProgram>;

pub struct RedisProgram {
    args: Vec<String>,
}

/// Sentinel needs a file that it can rewrite. For other servers it stays empty.
const CONFIG_FILE: &str = "redis.conf";

impl Redis {
    /// Starts with more arguments, which win over the defaults: `["--maxmemory", "64mb"]`.
    pub async fn start_with(args: &[&str]) -> Result<Self> {
        let mut server = Self::stopped()?;
        server.set_args(args);
        server.started().await
    }

    /// Starts a Sentinel. `config` has lines such as `sentinel monitor main 127.0.0.1 6379 1`.
    pub async fn start_sentinel(config: &str) -> Result<Self> {
        let mut server = Self::stopped()?;
        fs::write(server.directory().join(CONFIG_FILE), config)?;
        server.set_args(&["--sentinel"]);
        server.started().await
    }

    /// Replaces the extra arguments from the next start on.
    pub fn set_args(&mut self, args: &[&str]) {
        self.program.args = args.iter().map(ToString::to_string).collect();
    }

    /// Sends one command on a new connection, without a password: `["FLUSHALL"]`.
    pub async fn command<T: FromRedisValue>(&self, words: &[&str]) -> Result<T> {
        Self::command_to(&self.url(), words).await
    }

    pub async fn command_to<T: FromRedisValue>(url: &str, words: &[&str]) -> Result<T> {
        let client = redis::Client::open(url)?;
        let options = redis::AsyncConnectionConfig::new()
            .set_connection_timeout(Some(crate::PATIENCE))
            .set_response_timeout(Some(crate::PATIENCE));
        let mut connection = client
            .get_multiplexed_async_connection_with_config(&options)
            .await?;
        Ok(redis::Cmd::new()
            .arg(words)
            .query_async(&mut connection)
            .await?)
    }
}

impl Program for RedisProgram {
    const NAME: &str = "redis";
    const STOP: Signal = Signal::SIGTERM;

    fn new() -> Result<Self> {
        Ok(Self { args: Vec::new() })
    }

    fn url(address: SocketAddr) -> String {
        format!("redis://{address}")
    }

    async fn launch(server: &Redis) -> Result<Vec<Process>> {
        fs::create_dir_all(server.data_directory())?;
        let config = server.directory().join(CONFIG_FILE);
        fs::File::options()
            .create(true)
            .append(true)
            .open(&config)?;
        let mut command = installed_program(&["redis-server", "valkey-server"])?;
        command
            .arg(config)
            .args(["--bind", "127.0.0.1", "--port", &server.port().to_string()])
            .args(["--save", "", "--dir"])
            .arg(server.data_directory())
            .args(&server.program.args);
        Ok(vec![Process::logged(
            &mut command,
            &server.log_path(),
            Signal::SIGKILL,
        )?])
    }

    async fn is_ready(server: &Redis) -> bool {
        // Any answer but -LOADING will do: a server with a password says -NOAUTH.
        server
            .answer_to(b"PING\r\n")
            .await
            .is_some_and(|answer| &answer != b"-LOA")
    }
}
