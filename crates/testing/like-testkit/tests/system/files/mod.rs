//! Moving in and out with likectl import, diff and export.

mod diff;
mod export;
mod import;
mod interrupted;

use std::{fmt::Display, fs, path::PathBuf};

use like_client::{Tally, Write};
use like_testkit::{Api, Installation, toggle};
use serde_json::Value;

use crate::likectl::Run;
use crate::toggles::dated;

const KINDS: &str = r#"
[kinds.post.actions.like]
column = { table = "$APP.posts", key = "id", count = "like_count" }
[kinds.post.actions.up]
group = "vote"
[kinds.post.actions.down]
group = "vote"
[kinds.post.actions.save]
max_per_user = 2
[kinds.post.actions.view]
type = "tally"
[kinds.user.actions.follow]
allow_self = false
"#;

/// Saves a file for the word FILE in a command.
fn save(likes: &Installation, text: impl AsRef<[u8]>) -> PathBuf {
    let path = likes.directory().join("FILE");
    fs::write(&path, text).unwrap();
    path
}

fn command(likes: &Installation, line: &str) -> std::process::Command {
    let mut command = likes.likectl(&line.split(' ').collect::<Vec<_>>());
    command.current_dir(likes.directory());
    command
}

async fn run(likes: &Installation, line: &str) -> Run {
    Run::of(command(likes, line)).await
}

async fn run_on(likes: &Installation, line: &str, text: impl AsRef<[u8]>) -> Run {
    save(likes, text);
    run(likes, line).await
}

/// An export's rows, without its header.
async fn export(likes: &Installation, what: &str) -> Vec<String> {
    let export = run(likes, format!("export {what}").trim()).await.exits(0);
    export.stdout.lines().skip(1).map(Into::into).collect()
}

/// Read, added, already there, superseded and rejected.
fn fates(report: &Value) -> [i64; 5] {
    ["read", "added", "already_there", "superseded", "rejected"]
        .map(|fate| report[fate].as_i64().unwrap_or_else(|| panic!("{report}")))
}

/// Turns a toggle on at this time.
async fn put_at(api: &Api, action: &str, item: i64, user: impl Display, at: &str) {
    let write = dated(toggle(action, item, user, true), at.parse().unwrap());
    api.write(write).await.ok();
}

async fn view(api: &Api, kind: &str, item: impl Display) -> Value {
    let view = Tally::new(kind, item, "view").without_key();
    api.write(Write::Tally(view)).await.ok()
}
