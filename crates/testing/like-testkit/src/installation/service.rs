//! like-api or counter-consumer as a child process.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use nix::sys::signal::Signal;

use crate::api::Api;
use crate::port::Port;
use crate::process::{Process, log_tail, read_log};
use crate::programs::built_program;

/// One instance of a service. It keeps its port and its log through restarts, and ends on drop.
pub struct Service {
    process: Option<Process>,
    program: &'static str,
    port: Port,
    log: PathBuf,
    environment: BTreeMap<String, String>,
    open_files: Option<(usize, usize)>,
    api: Api,
}

impl Service {
    pub(super) fn new(
        program: &'static str,
        listen_variable: &str,
        log: PathBuf,
        token: &str,
    ) -> Self {
        let port = Port::reserve().unwrap();
        Self {
            process: None,
            program,
            log,
            environment: [(listen_variable.to_owned(), port.address().to_string())].into(),
            open_files: None,
            api: Api::new(format!("http://{}", port.address()), Some(token)),
            port,
        }
    }

    /// Sets a variable from the next start on. Any setting can be given as `LIKES_<KEY>`.
    pub fn env(&mut self, name: impl Into<String>, value: impl Into<String>) -> &mut Self {
        self.environment.insert(name.into(), value.into());
        self
    }

    /// Sets the soft and hard limits on open files from the next start on.
    pub fn limit_open_files(&mut self, soft: usize, hard: usize) {
        self.open_files = Some((soft, hard));
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> &str {
        self.api.url()
    }

    /// A caller of this instance, with the installation's key.
    pub fn api(&self) -> Api {
        self.api.clone()
    }

    pub fn pid(&self) -> u32 {
        self.process
            .as_ref()
            .expect("the service was never started")
            .pid()
    }

    /// All that the instance has logged, in every run.
    pub fn log(&self) -> String {
        read_log(&self.log)
    }

    pub fn is_running(&mut self) -> bool {
        self.process
            .as_mut()
            .is_some_and(|process| process.exit_status().is_none())
    }

    /// Starts the process and does not wait for it.
    pub fn spawn(&mut self) -> &mut Self {
        assert!(!self.is_running(), "{} is already running", self.program);
        let mut command = built_program(self.program).unwrap();
        if let Some((soft, hard)) = self.open_files {
            command = with_open_files(&command, soft, hard);
        }
        command.envs(&self.environment);
        self.process = Some(Process::logged(&mut command, &self.log, Signal::SIGKILL).unwrap());
        self
    }

    /// Starts the process and waits until it serves `/healthz`, which needs no store.
    pub async fn start(&mut self) {
        self.spawn().wait_for_ok("/healthz").await;
    }

    /// Starts the process, expects it to fail by itself, and returns what this run logged.
    pub async fn refusal(&mut self) -> String {
        let earlier = self.log().len();
        let status = self.spawn().exit().await;
        // A panic exits with 101, and a signal gives no code.
        assert!(
            matches!(status.code(), Some(1 | 2)),
            "{} ended with {status}",
            self.program
        );
        self.log().split_off(earlier)
    }

    /// Waits until `/readyz` says so.
    pub async fn ready(&mut self) {
        self.wait_for_ok("/readyz").await;
    }

    async fn wait_for_ok(&mut self, path: &str) {
        let (api, what) = (self.api(), format!("{path} of {}", self.program));
        self.process()
            .wait_until(&what, || api.is_ok(path))
            .await
            .unwrap();
    }

    /// Sends SIGTERM and does not wait.
    pub fn terminate(&mut self) {
        self.process().signal(Signal::SIGTERM);
    }

    /// Sends SIGHUP and does not wait.
    pub fn hang_up(&mut self) {
        self.process().signal(Signal::SIGHUP);
    }

    /// Sends SIGINT, as Ctrl-C does, and waits for the process to end.
    pub async fn interrupt(&mut self) -> ExitStatus {
        self.process().stop(Signal::SIGINT).await.unwrap()
    }

    /// Waits for the process to end.
    pub async fn exit(&mut self) -> ExitStatus {
        self.process().wait().await.unwrap()
    }

    /// Sends SIGTERM and waits for the process to end.
    pub async fn stop(&mut self) -> ExitStatus {
        self.process().stop(Signal::SIGTERM).await.unwrap()
    }

    pub async fn kill(&mut self) {
        self.process().kill().await.unwrap();
    }

    pub fn pause(&mut self) {
        self.process().signal(Signal::SIGSTOP);
    }

    pub fn resume(&mut self) {
        self.process().signal(Signal::SIGCONT);
    }

    fn process(&mut self) -> &mut Process {
        self.process
            .as_mut()
            .expect("the service was never started")
    }
}

/// The same program, started by a shell that first sets its limits.
fn with_open_files(program: &Command, soft: usize, hard: usize) -> Command {
    let script = format!(r#"ulimit -Sn {soft} && ulimit -Hn {hard} && exec "$0""#);
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &script]).arg(program.get_program());
    for (name, _) in program.get_envs().filter(|(_, value)| value.is_none()) {
        shell.env_remove(name);
    }
    shell
}

impl Drop for Service {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", log_tail(&self.log));
        }
    }
}
