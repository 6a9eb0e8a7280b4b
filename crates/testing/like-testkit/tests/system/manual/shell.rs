//! A reader's terminal: one shell that keeps its variables, and a screen for all that is printed.

use std::fs;
use std::io::{PipeWriter, Write};
use std::path::Path;
use std::process::Command;

use like_testkit::{Process, Signal};
use tempfile::TempDir;

/// It ends at the first command that fails, and takes its background jobs with it.
const PRELUDE: &str = "set -eo pipefail; trap 'kill -KILL 0' EXIT";

pub struct Shell {
    process: Process,
    keyboard: PipeWriter,
    files: TempDir,
    /// How much was on the screen before the last command.
    earlier: usize,
}

impl Shell {
    /// Has the environment of `template`, and works in `directory`. `is_bare` leaves out the
    /// test's own environment.
    pub fn start(template: &Command, is_bare: bool, directory: &Path) -> Self {
        let (files, mut bash) = (TempDir::new().unwrap(), Command::new("/bin/bash"));
        if is_bare {
            bash.env_clear();
        }
        for (name, value) in template.get_envs() {
            match value {
                Some(value) => bash.env(name, value),
                None => bash.env_remove(name),
            };
        }
        let (input, mut keyboard) = std::io::pipe().unwrap();
        writeln!(keyboard, "{PRELUDE}").unwrap();
        bash.current_dir(directory).stdin(input);
        let process = Process::logged(&mut bash, &files.path().join("screen"), Signal::SIGKILL);
        Self {
            process: process.unwrap(),
            keyboard,
            files,
            earlier: 0,
        }
    }

    /// All that was printed since the last command began.
    pub fn printed(&self) -> String {
        let screen = fs::read(self.files.path().join("screen")).unwrap();
        String::from_utf8_lossy(&screen[self.earlier..]).into()
    }

    /// Runs commands to their end, and returns what they printed.
    pub async fn run(&mut self, commands: &str) -> Result<String, String> {
        let [screen, script, busy] =
            ["screen", "script", "busy"].map(|name| self.files.path().join(name));
        self.earlier = fs::read(screen).unwrap().len();
        fs::write(&script, commands).unwrap();
        fs::write(&busy, "").unwrap();
        writeln!(self.keyboard, ". {script:?} </dev/null; /bin/rm {busy:?}").unwrap();
        let ended = self
            .process
            .wait_until("the commands", || async { !busy.exists() });
        match ended.await {
            Ok(()) => Ok(self.printed()),
            Err(_) => Err(format!("fails or hangs at\n{commands}{}", self.printed())),
        }
    }

    /// Ends what the commands left running, as Ctrl-C would.
    pub async fn end_jobs(&mut self) -> Result<String, String> {
        self.run("for job in $(jobs -p); do kill -KILL $job; wait $job || true; done")
            .await
    }
}
