//! RabbitMQ, with an Erlang port mapper of its own.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::server::{Program, Server};
use crate::port::Port;
use crate::process::{Process, run};
use crate::programs::installed_program;
use crate::wait::wait_for;

/// A RabbitMQ with no plugins and the user `guest`.
pub type RabbitMq = Server<RabbitMqProgram>;

pub struct RabbitMqProgram {
    epmd: Port,
    distribution: Port,
    config: String,
    membership: Option<Membership>,
    /// The port mapper knows each peer for as long as its connection here is open.
    registrations: Mutex<Vec<TcpStream>>,
}

/// What makes a server a node of a cluster.
pub(crate) struct Membership {
    pub name: String,
    pub cookie: String,
    /// Each other node's name, and the port on which this node reaches it.
    pub peers: Vec<(String, u16)>,
}

/// For every Erlang node that the scripts start: stay on loopback, leave no port mapper behind as
/// a daemon, and spin no core while idle.
const ERL_FLAGS: &str = "-kernel inet_dist_use_interface {127,0,0,1} -start_epmd false \
                         +sbwt none +sbwtdcpu none +sbwtdio none";

impl RabbitMq {
    /// Starts with more lines in `rabbitmq.conf`.
    pub async fn start_with(config: &str) -> Result<Self> {
        let mut server = Self::stopped()?;
        server.set_config(config);
        server.started().await
    }

    /// Replaces the extra lines of `rabbitmq.conf` from the next start on.
    pub fn set_config(&mut self, config: &str) {
        config.clone_into(&mut self.program.config);
    }

    pub(crate) fn set_membership(&mut self, membership: Membership) {
        self.program.membership = Some(membership);
    }

    /// Where the node listens for other nodes.
    pub(crate) fn distribution_address(&self) -> SocketAddr {
        self.program.distribution.address()
    }

    /// Whether it takes clients.
    pub(crate) async fn is_serving(&self) -> bool {
        self.answer_to(b"AMQP\x00\x00\x09\x01").await.is_some()
    }

    /// Tells this node's port mapper a peer's port, with the request by which a node registers
    /// itself. A node asks only its own port mapper, so each can be sent through other proxies.
    async fn register(&self, peer: &str, port: u16) -> Result<TcpStream> {
        const ALIVE2_REQ: u8 = b'x';
        /// A normal node, on TCP over IPv4, that speaks versions 6 down to 5 of the protocol.
        const NODE: [u8; 6] = [b'M', 0, 0, 6, 0, 5];
        const NO_EXTRA: [u8; 2] = [0, 0];
        let length = |bytes: &[u8]| u16::try_from(bytes.len()).map(u16::to_be_bytes);
        let mut request = vec![ALIVE2_REQ];
        request.extend(port.to_be_bytes());
        request.extend(NODE);
        request.extend(length(peer.as_bytes())?);
        request.extend(peer.bytes());
        request.extend(NO_EXTRA);

        let connect = || async { TcpStream::connect(self.program.epmd.address()).await.ok() };
        let mut stream = wait_for("the port mapper", connect).await?;
        stream.write_all(&length(&request)?).await?;
        stream.write_all(&request).await?;
        let mut answer = [0; 2];
        stream.read_exact(&mut answer).await?;
        ensure!(answer[1] == 0, "the port mapper refused {peer}");
        Ok(stream)
    }

    /// Runs `rabbitmqctl` on this server and returns what it prints.
    pub async fn ctl(&self, args: &[&str]) -> Result<String> {
        self.run_tool("rabbitmqctl", args).await
    }

    pub(crate) async fn run_tool(&self, name: &str, args: &[&str]) -> Result<String> {
        let mut command = self.tool(name)?;
        command.arg("--quiet").args(args);
        run(command).await
    }

    /// A command that sees this server's files and nothing of a system-wide one.
    fn tool(&self, name: &str) -> Result<Command> {
        let mut command = installed_program(&[name])?;
        let files = [
            ("RABBITMQ_CONF_ENV_FILE", "rabbitmq-env.conf"),
            ("RABBITMQ_CONFIG_FILE", "rabbitmq.conf"),
            ("RABBITMQ_ADVANCED_CONFIG_FILE", "advanced.config"),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", "enabled_plugins"),
            ("RABBITMQ_LOG_BASE", "log"),
        ];
        let (node, cookie) = match &self.program.membership {
            Some(member) => (&*member.name, format!(" -setcookie {}", member.cookie)),
            None => ("rabbit", String::new()),
        };
        command
            .current_dir(self.directory())
            .envs(files.map(|(name, file)| (name, self.directory().join(file))))
            .env("HOME", self.directory())
            .env("RABBITMQ_MNESIA_BASE", self.data_directory())
            .env("RABBITMQ_NODENAME", format!("{node}@localhost"))
            .env("RABBITMQ_DIST_PORT", self.program.distribution.to_string())
            .env("RABBITMQ_CTL_DIST_PORT_MIN", "0")
            .env("RABBITMQ_CTL_DIST_PORT_MAX", "0")
            .env("ERL_EPMD_ADDRESS", "127.0.0.1")
            .env("ERL_EPMD_PORT", self.program.epmd.to_string())
            .env("ERL_FLAGS", format!("{ERL_FLAGS}{cookie}"));
        Ok(command)
    }
}

impl Program for RabbitMqProgram {
    const NAME: &str = "rabbitmq";
    const STOP: Signal = Signal::SIGTERM;

    fn new() -> Result<Self> {
        Ok(Self {
            epmd: Port::reserve()?,
            distribution: Port::reserve()?,
            config: String::new(),
            membership: None,
            registrations: Mutex::default(),
        })
    }

    fn url(address: SocketAddr) -> String {
        format!("amqp://guest:guest@{address}/%2f")
    }

    async fn launch(server: &RabbitMq) -> Result<Vec<Process>> {
        let config = format!(
            "listeners.tcp.default = {}\nlog.console = true\nlog.file = false\n{}\n",
            server.address(),
            server.program.config,
        );
        fs::write(server.directory().join("rabbitmq.conf"), config)?;
        fs::write(server.directory().join("enabled_plugins"), "[].\n")?;

        let log = server.log_path();
        let epmd = Process::logged(&mut server.tool("epmd")?, &log, Signal::SIGKILL)?;
        let mut registrations = Vec::new();
        if let Some(member) = &server.program.membership {
            for (peer, port) in &member.peers {
                registrations.push(server.register(peer, *port).await?);
            }
        }
        *server.program.registrations.lock().unwrap() = registrations;
        let mut command = server.tool("rabbitmq-server")?;
        // Makes the script become the Erlang VM instead of its parent, so that signals reach it.
        command.env("RUNNING_UNDER_SYSTEMD", "true");
        Ok(vec![
            epmd,
            Process::logged(&mut command, &log, Signal::SIGKILL)?,
        ])
    }

    async fn is_ready(server: &RabbitMq) -> bool {
        server.is_serving().await
    }
}
