//! Runs a command beside three shared servers.

use std::ffi::OsString;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use like_testkit::{LASTING_VARIABLE, Process, Servers, Signal, Stores};

/// What a shell reports for a command that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

pub async fn run(command: &[OsString], interrupted: impl Future<Output = ()>) -> Result<ExitCode> {
    // Whichever branch loses is dropped, and that ends what it started.
    tokio::select! {
        code = beside_servers(command) => code,
        () = interrupted => Ok(INTERRUPTED.into()),
    }
}

async fn beside_servers(command: &[OsString]) -> Result<ExitCode> {
    let (program, args) = command.split_first().context("no command was given")?;
    // Holds the command's temporary files too: an interrupted test cannot remove its own.
    let scratch = tempfile::Builder::new().prefix("likes-test-").tempdir()?;
    let servers = Servers::start_in(scratch.path()).await?;
    let mut command = Command::new(program);
    command
        .args(args)
        .envs(servers.stores().variables(Stores::SHARED_PREFIX))
        .env(LASTING_VARIABLE, std::env::temp_dir())
        .env("TMPDIR", scratch.path())
        .stdin(Stdio::null());
    let mut process = Process::spawn(&mut command, Signal::SIGTERM)?;
    loop {
        if let Some(status) = process.exit_status() {
            let code = status.code().and_then(|code| u8::try_from(code).ok());
            return Ok(code.map_or(ExitCode::FAILURE, ExitCode::from));
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
