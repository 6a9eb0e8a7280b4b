//! What deploy/ renders is checked by the tools that read it, and then run in the image's files.
//!
//! These need Debian and more tools than the other tests, so `make test-deploy` runs them.

mod chart;
mod cluster;
mod compose;
mod container;
mod guide;
mod pods;
mod tarball;

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::places::repository;

/// One of the tools of install-kubernetes.sh. It inherits nothing that could name a real cluster.
fn tool(name: &str, home: &Path) -> Command {
    let prefix = std::env::var("LIKES_TEST_KUBERNETES").expect("run `make test-deploy`");
    let mut command = Command::new(Path::new(&prefix).join("bin").join(name));
    command.env_clear().current_dir(repository());
    command.env("HOME", home);
    command.env("KUBECONFIG", home.join("kubeconfig"));
    command
}

/// Runs a command to its end. Gives its standard output, or both outputs if it failed.
fn run(command: &mut Command, input: &str) -> Result<String, String> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    std::io::Seek::rewind(&mut file).unwrap();
    let output = command.stdin(Stdio::from(file)).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    match output.status.success() {
        true => Ok(stdout),
        false => Err(format!("{:?}: {stdout}{stderr}", command.get_program())),
    }
}

fn each(list: &serde_json::Value) -> impl Iterator<Item = &serde_json::Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &serde_json::Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is no text"))
}
