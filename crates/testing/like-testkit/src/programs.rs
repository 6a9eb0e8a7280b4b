//! Where the workspace's and the servers' programs are, and as whom they run.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use nix::unistd::{User, geteuid};

/// Names a prefix, such as a conda environment, whose programs come before all others.
const PREFIX_VARIABLE: &str = "LIKES_SERVERS_PREFIX";

/// Names a directory with another build of the programs, to run in place of the workspace's.
const PROGRAMS_VARIABLE: &str = "LIKES_TEST_PROGRAMS";

/// The directory of the workspace's programs, from the same build as the running one.
pub fn built_directory() -> Result<PathBuf> {
    let mut directory = env::current_exe()?;
    directory.pop();
    if directory.ends_with("deps") {
        directory.pop();
    }
    Ok(directory)
}

/// A command for one of the workspace's programs. It inherits no `LIKES_*` variable.
pub fn built_program(name: &str) -> Result<Command> {
    let directory = match env::var_os(PROGRAMS_VARIABLE) {
        Some(directory) => directory.into(),
        None => built_directory()?,
    };
    let program = directory.join(name);
    ensure!(
        program.is_file(),
        "{} is missing: build with `--workspace --bins`",
        program.display()
    );
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"LIKES_") {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null());
    Ok(command)
}

/// A command for the first of `names` in the first directory that has one.
pub fn installed_program(names: &[&str]) -> Result<Command> {
    let directories = directories();
    let program = directories
        .iter()
        .flat_map(|directory| names.iter().map(|name| directory.join(name)))
        .find(|path| path.is_file())
        .with_context(|| {
            format!(
                "{} is not installed: run `make servers`",
                names.join(" or ")
            )
        })?;
    let mut command = Command::new(program);
    // RabbitMQ's scripts look for `erl` themselves, and must find the one that belongs to them.
    command
        .env("PATH", env::join_paths(directories)?)
        .stdin(Stdio::null());
    Ok(command)
}

fn directories() -> Vec<PathBuf> {
    let mut directories = Vec::new();
    if let Some(prefix) = env::var_os(PREFIX_VARIABLE).filter(|prefix| !prefix.is_empty()) {
        directories.extend(["lib/rabbitmq/sbin", "bin"].map(|dir| Path::new(&prefix).join(dir)));
    }
    // Before PATH, where Debian has wrappers that switch to the system-wide server's user.
    directories.push("/usr/lib/rabbitmq/bin".into());
    directories.extend(newest_first("/usr/lib/postgresql", ""));
    directories.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    directories.push("/usr/sbin".into());
    for homebrew in ["/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew"] {
        directories.extend(newest_first(&format!("{homebrew}/opt"), "postgresql@"));
        let places = ["bin", "sbin", "opt/erlang/bin"];
        directories.extend(places.map(|dir| Path::new(homebrew).join(dir)));
    }
    directories
}

/// The `bin` of each directory in `parent` whose name is `stem` and a version.
fn newest_first(parent: &str, stem: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let versioned = |entry: fs::DirEntry| {
        let version: u32 = entry
            .file_name()
            .to_str()?
            .strip_prefix(stem)?
            .parse()
            .ok()?;
        Some((version, entry.path().join("bin")))
    };
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries.filter_map(versioned).collect();
    found.sort();
    found.into_iter().rev().map(|(_, directory)| directory)
}

/// For Postgres and PgBouncer, which refuse root: as root, makes `command` run as `nobody` and
/// gives that user `directory` and the files directly in it. Otherwise does nothing.
pub fn unprivileged(command: &mut Command, directory: &Path) -> Result<()> {
    if !geteuid().is_root() {
        return Ok(());
    }
    let user = User::from_name("nobody")?.context("there is no user `nobody` to run as")?;
    let (uid, gid) = (user.uid.as_raw(), user.gid.as_raw());
    let entries = fs::read_dir(directory)?.flatten().map(|entry| entry.path());
    for path in entries.chain([directory.to_owned()]) {
        std::os::unix::fs::lchown(&path, Some(uid), Some(gid))
            .with_context(|| format!("cannot give {} to `nobody`", path.display()))?;
    }
    command.uid(uid).gid(gid).current_dir("/");
    Ok(())
}
