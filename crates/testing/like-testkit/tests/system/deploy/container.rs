//! Stands in for a container engine: a program runs with the image's files as its root, as the
//! image's user, and with no variable but the image's and its own. So the checkout is out of reach.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::LazyLock;

use like_testkit::{Process, Signal, built_directory, installed_program};
use tempfile::TempDir;

use super::{repository, run};

static IMAGE: LazyLock<TempDir> = LazyLock::new(|| {
    let root = TempDir::new().unwrap();
    let mut script = Command::new(repository().join("scripts/image-root.sh"));
    run(script.arg(built_directory().unwrap()).arg(root.path()), "").unwrap();
    fs::set_permissions(&root, Permissions::from_mode(0o755)).unwrap();
    root
});

/// The arguments of each instruction of this name in the Dockerfile.
pub fn instructions(name: &str) -> impl Iterator<Item = &str> {
    let lines = include_str!("../../../../../../deploy/Dockerfile").lines();
    lines.filter_map(move |line| line.strip_prefix(name)?.strip_prefix(' '))
}

pub struct Container {
    process: Option<Process>,
    pub environment: BTreeMap<String, String>,
    directory: TempDir,
}

impl Container {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let mut link = Command::new("cp");
        link.args(["--archive", "--link"]).arg(IMAGE.path());
        run(link.arg(directory.path().join("root")), "").unwrap();
        let variables = instructions("ENV").map(|pair| pair.split_once('=').unwrap());
        Self {
            process: None,
            environment: variables
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            directory,
        }
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.environment.insert(name.into(), value.to_string());
    }

    pub fn mount(&self, path: &str, content: &str) {
        let path = self.directory.path().join(format!("root{path}"));
        let parent = path.parent().unwrap();
        fs::create_dir_all(parent).unwrap();
        fs::write(&path, content).unwrap();
        for readable in [parent, &path] {
            fs::set_permissions(readable, Permissions::from_mode(0o755)).unwrap();
        }
    }

    fn command(&self, words: &[&str]) -> Command {
        let (user, group) = instructions("USER")
            .next()
            .unwrap()
            .split_once(':')
            .unwrap();
        let mut command = installed_program(&["unshare"]).unwrap();
        // Others than root may change their root only in a user namespace.
        command.args(match nix::unistd::geteuid().is_root() {
            true => ["--setuid", user, "--setgid", group],
            false => ["--map-user", user, "--map-group", group],
        });
        command
            .arg("--root")
            .arg(self.directory.path().join("root"));
        command.args(words).env_clear().envs(&self.environment);
        command
    }

    pub fn start(&mut self, words: &[&str]) {
        let log = self.directory.path().join("log");
        let process = Process::logged(&mut self.command(words), &log, Signal::SIGKILL);
        self.process = Some(process.unwrap());
    }

    /// Runs another program beside the first, as `kubectl exec` does.
    pub async fn exec(&self, words: &[&str]) -> Result<String, String> {
        let mut command = self.command(words);
        let exec = tokio::task::spawn_blocking(move || run(&mut command, ""));
        exec.await.unwrap()
    }

    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.directory.path().join("log")).unwrap_or_default()
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}
