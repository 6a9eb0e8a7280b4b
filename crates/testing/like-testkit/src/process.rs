//! Child processes that can be paused and killed, and never outlive their parent.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use crate::wait::{START_PATIENCE, wait_for, wait_up_to};

/// Reads until its parent's end of the pipe closes, then signals a process group.
const WATCHDOG: &str = r#"read -r _; kill -s CONT -- "-$1"; kill -s "$2" -- "-$1""#;

/// A child in a process group of its own, so that Ctrl-C leaves the order of stopping to the
/// parent. It ends on drop, and a watchdog ends it if the parent dies without unwinding.
#[derive(Debug)]
pub struct Process {
    child: Child,
    watchdog: Child,
    abort: Signal,
}

impl Process {
    /// Like [`Process::spawn`], with the output appended to `log`.
    pub fn logged(command: &mut Command, log: &Path, abort: Signal) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log);
        let file = file.with_context(|| format!("cannot write {}", log.display()))?;
        Self::spawn(command.stdout(file.try_clone()?).stderr(file), abort)
    }

    /// Starts `command`. `abort` is the signal that ends it at once when nobody stopped it.
    pub fn spawn(command: &mut Command, abort: Signal) -> Result<Self> {
        let child = command.process_group(0).spawn();
        let child = child.with_context(|| format!("cannot start {:?}", command.get_program()))?;
        let signal = abort.as_str().trim_start_matches("SIG");
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "watchdog", &child.id().to_string(), signal])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self {
            child,
            watchdog,
            abort,
        })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// This process, then its living descendants.
    pub fn pids(&self) -> Result<Vec<u32>> {
        let table = living_processes()?;
        let mut family = vec![self.pid()];
        let mut next = 0;
        while let Some(&parent) = family.get(next) {
            family.extend(table.iter().filter(|row| row.1 == parent).map(|row| row.0));
            next += 1;
        }
        Ok(family)
    }

    /// How the process ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().ok()??;
        self.dismiss_watchdog();
        Some(status)
    }

    /// Sends `signal`, unless the process has ended: its id may be another's by then.
    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            send(self.pid(), signal);
        }
    }

    /// Waits for the process to end by itself.
    pub async fn wait(&mut self) -> Result<ExitStatus> {
        wait_for("a process to end", || {
            std::future::ready(self.exit_status())
        })
        .await
    }

    /// Sends `signal` and waits until the process and its descendants are gone.
    pub async fn stop(&mut self, signal: Signal) -> Result<ExitStatus> {
        let family = self.signal_family(Signal::SIGCONT)?;
        self.signal(signal);
        self.outlast(&family).await
    }

    /// Ends the process and its descendants with no chance to clean up.
    pub async fn kill(&mut self) -> Result<ExitStatus> {
        self.signal(Signal::SIGSTOP);
        let family = self.signal_family(Signal::SIGKILL)?;
        self.outlast(&family).await
    }

    /// Freezes the process and its descendants. Their connections stay open.
    pub fn pause(&mut self) -> Result<()> {
        // The parent first, so that it starts no child after they are listed.
        self.signal(Signal::SIGSTOP);
        self.signal_family(Signal::SIGSTOP).map(drop)
    }

    pub fn resume(&mut self) -> Result<()> {
        self.signal_family(Signal::SIGCONT).map(drop)
    }

    /// Waits until `ready`, and fails as soon as the process ends instead.
    pub async fn wait_until<F>(&mut self, what: &str, mut ready: impl FnMut() -> F) -> Result<()>
    where
        F: Future<Output = bool>,
    {
        let outcome = wait_up_to(START_PATIENCE, what, || {
            let (ended, ready) = (self.exit_status(), ready());
            async move { (ended.is_some() || ready.await).then_some(ended) }
        });
        match outcome.await {
            Ok(None) => Ok(()),
            Ok(Some(status)) => bail!("waited for {what}, but it ended with {status}"),
            Err(error) => bail!("{error}\n{}", self.states().await?),
        }
    }

    /// Shows whether a process that does not answer is busy, stopped or waiting for the disk.
    async fn states(&self) -> Result<String> {
        let pids: Vec<_> = self.pids()?.iter().map(u32::to_string).collect();
        let mut ps = Command::new("ps");
        ps.args(["-o", "pid,stat,time,wchan,comm", "-p", &pids.join(",")]);
        run(ps).await
    }

    /// A process group would not do: each Postgres backend leads a session of its own.
    fn signal_family(&mut self, signal: Signal) -> Result<Vec<u32>> {
        if self.exit_status().is_some() {
            return Ok(Vec::new());
        }
        let family = self.pids()?;
        family.iter().for_each(|&pid| send(pid, signal));
        Ok(family)
    }

    async fn outlast(&mut self, family: &[u32]) -> Result<ExitStatus> {
        let status = self.wait().await?;
        wait_for("a process's children to end", || async {
            let table = living_processes().ok()?;
            table
                .iter()
                .all(|row| !family.contains(&row.0))
                .then_some(())
        })
        .await?;
        Ok(status)
    }

    fn dismiss_watchdog(&mut self) {
        let _ = self.watchdog.kill();
        let _ = self.watchdog.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.resume();
        for signal in [self.abort, Signal::SIGKILL] {
            if self.exit_status().is_none() {
                let _ = killpg(Pid::from_raw(self.pid().cast_signed()), signal);
            }
            let deadline = Instant::now() + Duration::from_secs(10);
            while self.exit_status().is_none() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
    }
}

fn send(pid: u32, signal: Signal) {
    // The only failure is that it has just ended.
    let _ = kill(Pid::from_raw(pid.cast_signed()), signal);
}

/// Each process that is no zombie, with its parent.
fn living_processes() -> Result<Vec<(u32, u32)>> {
    let mut ps = Command::new("ps");
    // Its own group, or a second Ctrl-C would cut the list short.
    ps.args(["-A", "-o", "pid=,ppid=,stat="]).process_group(0);
    let output = ps.output().context("cannot run ps")?;
    let parse = |line: &str| {
        let mut fields = line.split_whitespace();
        let ids = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        (!fields.next()?.starts_with('Z')).then_some(ids)
    };
    Ok(String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(parse)
        .collect())
}

/// Runs `command` to its end and returns its standard output.
pub(crate) async fn run(command: Command) -> Result<String> {
    let name = format!(
        "{:?} {:?}",
        command.get_program(),
        command.get_args().collect::<Vec<_>>()
    );
    let output = tokio::process::Command::from(command)
        .kill_on_drop(true)
        .output()
        .await;
    let output = output.with_context(|| format!("cannot start {name}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{name} failed:\n{stdout}{stderr}");
    Ok(stdout)
}

pub(crate) fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The end of a log, under a heading.
pub(crate) fn log_tail(path: &Path) -> String {
    let log = read_log(path);
    let lines: Vec<_> = log.lines().collect();
    let tail = &lines[lines.len().saturating_sub(60)..];
    format!("---- {} ----\n{}", path.display(), tail.join("\n"))
}
