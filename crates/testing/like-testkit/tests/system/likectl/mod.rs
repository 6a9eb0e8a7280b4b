//! likectl as an operator meets it. Its imports and exports are in `files`, and its jobs in `jobs`.

mod check;
mod damage;
mod migrate;
mod repair;
mod status;
mod tail;
mod under_traffic;
mod verify;

use std::process::{Command, Output};

use like_testkit::{Api, Installation, Redis, Stores};
use serde_json::Value;

use crate::toggles::write;

pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub async fn of(command: Command) -> Self {
        let mut command = tokio::process::Command::from(command);
        let run = tokio::time::timeout(like_testkit::PATIENCE, command.kill_on_drop(true).output());
        Self::from(run.await.expect("likectl hangs").unwrap())
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let all = format!("{}\n{}", self.stdout, self.stderr);
        assert!(all.contains(words), "no {words:?} in:\n{all}");
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {}", self.stdout))
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

pub async fn likectl(likes: &Installation, line: &str) -> Run {
    Run::of(likes.likectl(&line.split(' ').collect::<Vec<_>>())).await
}

/// Has post n liked by users 1 to n, and waits until that is everywhere.
pub async fn like_posts(api: &Api, posts: std::ops::RangeInclusive<i64>) {
    let likes = posts.flat_map(|post| (1..=post).map(move |user| write("post", post, user, true)));
    api.write_all(likes).await;
    api.settle().await;
}

/// A Redis that the test may damage, with the shared broker and database.
pub async fn own_redis(args: &[&str]) -> (Redis, Stores) {
    let redis = Redis::start_with(args).await.unwrap();
    let mut stores = Stores::shared();
    stores.redis_url = redis.url();
    (redis, stores)
}
