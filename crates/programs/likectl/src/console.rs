//! Reports go to standard output. Progress, questions and errors go to standard error.

use std::{
    fmt::Display,
    io::{IsTerminal, Write, stdin, stdout},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish};
use serde::Serialize;

/// A mistake in the command line, which gives the exit code 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

#[derive(clap::Args)]
pub struct Console {
    /// Print the report as JSON.
    #[arg(long, global = true)]
    pub json: bool,
    /// Do not ask before a step that cannot be undone.
    #[arg(long, short, global = true)]
    yes: bool,
}

impl Console {
    pub fn report(&self, report: &(impl Serialize + Display)) -> Result<()> {
        let text = match self.json {
            true => serde_json::to_string_pretty(report)?,
            false => report.to_string(),
        };
        print(text.trim_end()).map(drop)
    }

    pub fn fail(&self, error: &anyhow::Error) {
        let error = format!("{error:#}");
        eprintln!("error: {error}");
        if self.json {
            let _ = self.report(&serde_json::json!({ "error": error }));
        }
    }

    /// Says what is about to happen, and fails unless the operator agrees.
    pub fn confirm(&self, plan: &str) -> Result<()> {
        eprintln!("{plan}");
        if self.yes {
            return Ok(());
        }
        if !stdin().is_terminal() {
            bail!(UsageError(
                "there is no terminal to ask on, so this was not done; add --yes to go ahead"
                    .into()
            ));
        }
        eprint!("Go ahead? [y/N] ");
        let mut answer = String::new();
        stdin().read_line(&mut answer)?;
        let agreed = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
        ensure!(agreed, "declined, so this was not done");
        Ok(())
    }
}

/// Prints `text` and a line break. Returns false if the reader, such as `head`, has exited.
pub fn print(text: &str) -> Result<bool> {
    match writeln!(stdout(), "{text}") {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// A line of progress, shown only on a terminal and only until it is dropped.
pub fn progress(message: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner.with_message(message)
}
