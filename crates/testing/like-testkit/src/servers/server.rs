//! The life cycle and the fault switches that all three kinds of server share.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::signal::Signal;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::port::Port;
use crate::process::{Process, log_tail, read_log};

/// What differs between the kinds of server.
pub trait Program: Sized + Send + Sync {
    const NAME: &str;
    /// Asks for an orderly shutdown that does not wait for clients.
    const STOP: Signal;

    fn new() -> Result<Self>;
    fn url(address: SocketAddr) -> String;
    /// Starts the server's own process, after any that it needs.
    fn launch(server: &Server<Self>) -> impl Future<Output = Result<Vec<Process>>> + Send;
    fn is_ready(server: &Server<Self>) -> impl Future<Output = bool> + Send;
}

/// A server with its own port and directory. It ends on drop.
pub struct Server<P> {
    // First, so that they end before their port and directory are given up.
    processes: Vec<Process>,
    pub(super) program: P,
    port: Port,
    directory: PathBuf,
    temporary: Option<TempDir>,
}

impl<P: Program> Server<P> {
    /// Starts an empty server, whose data goes when it is dropped.
    pub async fn start() -> Result<Self> {
        Self::stopped()?.started().await
    }

    /// Starts a server that keeps its data in `directory`.
    pub async fn start_in(directory: PathBuf) -> Result<Self> {
        Self::at(std::path::absolute(directory)?)?.started().await
    }

    /// An empty server that has its port and does not run until [`Server::start_again`].
    pub fn stopped() -> Result<Self> {
        let prefix = format!("likes-{}-", P::NAME);
        let temporary = tempfile::Builder::new().prefix(&prefix).tempdir()?;
        let mut server = Self::at(temporary.path().to_owned())?;
        server.temporary = Some(temporary);
        Ok(server)
    }

    fn at(directory: PathBuf) -> Result<Self> {
        fs::create_dir_all(&directory)
            .with_context(|| format!("cannot create {}", directory.display()))?;
        Ok(Self {
            processes: Vec::new(),
            program: P::new()?,
            port: Port::reserve()?,
            directory,
            temporary: None,
        })
    }

    pub(super) async fn started(mut self) -> Result<Self> {
        self.start_again().await?;
        Ok(self)
    }

    pub fn url(&self) -> String {
        P::url(self.address())
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// Holds the server's configuration and log, and [`Server::data_directory`].
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// What the server stores, and what [`Server::wipe`] removes.
    pub fn data_directory(&self) -> PathBuf {
        self.directory.join("data")
    }

    pub fn log(&self) -> String {
        read_log(&self.log_path())
    }

    pub(super) fn log_path(&self) -> PathBuf {
        self.directory.join("server.log")
    }

    /// The main process, while the server runs.
    pub fn pid(&self) -> Option<u32> {
        self.processes.last().map(Process::pid)
    }

    /// Every process of the server, the main one first.
    pub fn pids(&self) -> Result<Vec<u32>> {
        let families: Result<Vec<_>> = self.processes.iter().rev().map(Process::pids).collect();
        Ok(families?.concat())
    }

    /// Starts a stopped or killed server on its port and data, and waits until it answers.
    pub async fn start_again(&mut self) -> Result<()> {
        ensure!(self.processes.is_empty(), "{} is already running", P::NAME);
        let mut processes = P::launch(self).await?;
        let main = processes.last_mut().context("nothing was launched")?;
        let what = format!("{} to start", P::NAME);
        let ready = main.wait_until(&what, || P::is_ready(self)).await;
        ready.map_err(|error| anyhow!("{error}\n{}", log_tail(&self.log_path())))?;
        self.processes = processes;
        Ok(())
    }

    /// Shuts the server down in good order.
    pub async fn stop(&mut self) -> Result<()> {
        if let Some(mut main) = self.processes.pop() {
            main.stop(P::STOP).await?;
        }
        self.kill().await
    }

    /// Crashes the server.
    pub async fn kill(&mut self) -> Result<()> {
        while let Some(mut process) = self.processes.pop() {
            process.kill().await?;
        }
        Ok(())
    }

    /// Crashes the server and starts it again with no data.
    pub async fn wipe(&mut self) -> Result<()> {
        self.kill().await?;
        if self.data_directory().exists() {
            fs::remove_dir_all(self.data_directory())?;
        }
        self.start_again().await
    }

    /// Freezes the server. Its connections stay open, and new ones queue.
    pub fn pause(&mut self) -> Result<()> {
        self.processes.iter_mut().try_for_each(Process::pause)
    }

    pub fn resume(&mut self) -> Result<()> {
        self.processes.iter_mut().try_for_each(Process::resume)
    }

    /// The first bytes that the server says to `greeting`.
    pub(super) async fn answer_to(&self, greeting: &[u8]) -> Option<[u8; 4]> {
        let mut stream = TcpStream::connect(self.address()).await.ok()?;
        stream.write_all(greeting).await.ok()?;
        let mut answer = [0; 4];
        stream.read_exact(&mut answer).await.ok()?;
        Some(answer)
    }
}
