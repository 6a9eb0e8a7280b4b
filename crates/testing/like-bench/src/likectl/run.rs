//! One run of likectl, and what it spent.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use like_testkit::Installation;
use serde_json::Value;
use tokio::process::Command;
use tokio::time::timeout;

use crate::usage;

#[derive(Clone, Copy)]
pub struct Spent {
    pub time: Duration,
    /// In seconds.
    pub cpu: f64,
    /// In MB.
    pub peak_rss: f64,
}

pub struct Finished {
    pub spent: Spent,
    /// Holds its standard output, until the next run.
    pub output: PathBuf,
}

impl Finished {
    /// Fails unless the JSON report has each of these values.
    pub fn expect(self, fields: &[(&str, Value)]) -> Result<Spent> {
        let report: Value = serde_json::from_slice(&fs::read(&self.output)?)?;
        for (field, expected) in fields {
            let is_right = report[field] == *expected;
            ensure!(is_right, "{field} is not {expected} in {report:.2000}");
        }
        Ok(self.spent)
    }
}

/// Runs likectl with `--json --yes`. It must exit with `code`.
pub async fn likectl(site: &Installation, args: &[&str], code: i32) -> Result<Finished> {
    let output = site.directory().join("likectl.out");
    let mut command = Command::from(site.likectl(args));
    command.args(["--json", "--yes"]).kill_on_drop(true);
    command.stdout(File::create(&output)?);
    command.stderr(File::create(site.directory().join("likectl.log"))?);
    let (cpu_before, started) = (usage::reaped_cpu(), Instant::now());
    let mut child = command.spawn()?;
    let (pid, mut peak_rss) = (child.id().context("likectl has no id")?, 0.0);
    // A peak can be read only while its process lives, so the last hundredth of its life is missed.
    let status = loop {
        peak_rss = usage::peak_rss(pid).unwrap_or(peak_rss);
        if let Ok(status) = timeout(started.elapsed() / 100, child.wait()).await {
            break status?;
        }
    };
    let spent = Spent {
        time: started.elapsed(),
        cpu: usage::reaped_cpu() - cpu_before,
        peak_rss,
    };
    ensure!(
        status.code() == Some(code),
        "likectl {args:?} ended with {status}: {:.2000}",
        fs::read_to_string(&output)?
    );
    Ok(Finished { spent, output })
}
