//! likectl as an operator meets it: finding the API, `status` and `check`.

use std::process::{Command, Output, Stdio};

use like_testkit::{Api, Installation, POSTS, Proxy, Redis, Stores, built_program};
use serde_json::Value;
use tokio::io::AsyncReadExt;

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

#[tokio::test]
async fn status_finds_the_api_by_its_url_or_by_the_configuration_and_waits_until_settled() {
    let mut likes = Installation::shared().start().await;
    like_posts(&likes.api(0), 1..=2).await;
    let status = likectl(&likes, "status").await.exits(0);
    status.says("3 writes accepted").says("post.like.column");

    let mut by_url = built_program("likectl").unwrap();
    by_url.args(["status", "--json", "--url", likes.apis[0].url()]);
    by_url.env("LIKES_TOKEN", &likes.token);
    assert_eq!(Run::of(by_url).await.exits(0).json()["applied"], 3);
    let mut by_config = likes.likectl(&["status"]);
    by_config.env_remove("LIKES_URL").env_remove("LIKES_TOKEN");
    by_config.env("LIKES_LISTEN", likes.apis[0].address().to_string());
    Run::of(by_config).await.exits(0);
    let mut wrong_key = likes.likectl(&["status", "--wait"]);
    wrong_key.env("LIKES_TOKEN", "wrong");
    Run::of(wrong_key).await.exits(1).says("Set LIKES_TOKEN");

    likes.consumers[0].stop().await;
    likes.api(0).like("post", 1, 9).await.ok();
    let late = likectl(&likes, "status --wait --timeout 300ms").await;
    assert_eq!(late.exits(1).says("not settled").stderr, "");
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut watched = likes.likectl(&["status", "--wait", "--timeout", "90s"]);
    watched.env("TERM", "xterm").env_remove("NO_COLOR");
    watched.stdout(Stdio::null()).stderr(terminal.slave);
    let mut watched = tokio::process::Command::from(watched)
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let (mut screen, mut shown) = (
        tokio::fs::File::from_std(terminal.master.into()),
        Vec::new(),
    );
    while !String::from_utf8_lossy(&shown).contains("waiting for 1 writes") {
        assert_ne!(screen.read_buf(&mut shown).await.unwrap(), 0);
    }
    likes.consumers[0].spawn();
    likectl(&likes, "status --wait").await.exits(0);
    assert_eq!(likes.post_count(1).await, Some(2));
    assert!(watched.wait().await.unwrap().success());

    for wrong in ["verify post.nope", "verify post", "repair --take-over"] {
        likectl(&likes, wrong).await.exits(2);
    }
    likes.stop().await;
    let away = likectl(&likes, "status --json").await.exits(1);
    assert!(away.says("like-api runs at").json()["error"].is_string());
}

#[tokio::test]
async fn with_neither_an_address_nor_a_configuration_the_call_is_wrong() {
    let mut command = built_program("likectl").unwrap();
    command.arg("status");
    Run::of(command).await.exits(2).says("LIKES_URL");
}

#[tokio::test]
async fn check_changes_nothing_and_names_stored_settings_that_differ() {
    let (redis, stores) = own_redis(&[]).await;
    let likes = Installation::on(stores).prepare().await;
    let schemas = format!(
        "SELECT count(*) FROM pg_namespace WHERE nspname = '{}'",
        likes.namespace
    );
    let fresh = likectl(&likes, "check").await.exits(0);
    fresh.says("migrations are").says("will be the service's");
    assert_eq!(likes.number(&schemas).await, Some(0));
    assert_eq!(redis.command::<i64>(&["DBSIZE"]).await.unwrap(), 0);

    let first = likectl(&likes, "migrate --json").await.exits(0).json();
    assert!(first["migrations_applied"].as_u64() > Some(0));
    assert_eq!(likes.number(&schemas).await, Some(1));
    let again = likectl(&likes, "migrate").await;
    again.exits(0).says(" 0 migrations");

    likes.sql("UPDATE posts SET like_count = 5").await;
    likectl(&likes, "check").await.exits(0).says("--take-over");
    likes.edit_config("[keys", "partitions = 2\nuser_ids = \"text\"\n[keys");
    let differs = likectl(&likes, "check").await.exits(1);
    differs.says("user_ids: is text").says("partitions: is 2");
    likectl(&likes, "migrate").await.exits(1).says("user_ids");

    likes.edit_config(&likes.token, "short");
    let weak = likectl(&likes, "check").await;
    weak.exits(1).says("keys.test.token");
    likes.edit_config("partitions", "partitons");
    let misspelt = likectl(&likes, "check --json").await.exits(1);
    assert_eq!(misspelt.says("did you mean").json()["ok"], false);
}

#[tokio::test]
async fn check_names_each_store_that_is_away_or_unfit() {
    let (redis, stores) = own_redis(&["--maxmemory-policy", "allkeys-lru"]).await;
    let likes = Installation::on(stores.clone()).prepare().await;
    likectl(&likes, "check").await.exits(1).says("noeviction");

    let policy = ["CONFIG", "SET", "maxmemory-policy", "volatile-lru"];
    redis.command::<()>(&policy).await.unwrap();
    likectl(&likes, "check").await.exits(0);
    for denied in ["-@scripting", "-info"] {
        let acl = ["ACL", "SETUSER", "default", "+@all", denied];
        redis.command::<()>(&acl).await.unwrap();
        likectl(&likes, "check").await.exits(1).says("+info");
    }

    let (mut command, mut proxies) = (likes.likectl(&["check"]), Vec::new());
    for (name, url) in stores.variables("LIKES_") {
        let mut proxy = Proxy::to(&url).await.unwrap();
        proxy.cut().await;
        command.env(name, proxy.url());
        proxies.push(proxy);
    }
    let away = Run::of(command).await.exits(1);
    (away.says("redis_url").says("amqp_url")).says("FAILED postgres");
}

#[tokio::test]
async fn check_says_what_is_wrong_with_each_column() {
    let role = format!("reader_{:x}", rand::random::<u64>());
    let mut url = url::Url::parse(&Stores::shared().database_url).unwrap();
    url.set_username(&role).unwrap();
    let cases = [
        ("absent", "id", "n", "there is no table"),
        ("t", "absent", "n", "has no column"),
        ("t", "day", "m", "cannot hold ids"),
        ("t", "id", "day", "cannot hold a count"),
        ("t", "id", "derived", "cannot be updated"),
        ("t", "second", "o", "CREATE INDEX"),
        ("t", "id", "secret", "GRANT SELECT"),
    ];
    let mut kinds = POSTS.to_owned();
    for (case, (table, key, count, _)) in cases.iter().enumerate() {
        let login = (*count == "secret").then(|| format!(", database_url = \"{url}\""));
        kinds += &format!(
            "[kinds.post.actions.a{case}]\n\
             column = {{ table = \"$APP.{table}\", key = \"{key}\", count = \"{count}\"{} }}\n",
            login.unwrap_or_default()
        );
    }
    let likes = Installation::shared().kinds(&kinds).prepare().await;
    let tables = format!(
        "CREATE TABLE t (id int, second int, day date, n int, m int, o int, secret int,
             derived int GENERATED ALWAYS AS (n) STORED, PRIMARY KEY (id, second));
         CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA {}_app TO {role}; GRANT SELECT ON t TO {role}",
        likes.namespace
    );
    likes.sql(&tables).await;

    let report = likectl(&likes, "check --json").await.exits(1).json();
    let checks = report["checks"].as_array().unwrap().iter();
    let failed: Vec<_> = checks.filter(|check| check["state"] == "failed").collect();
    assert_eq!(failed.len(), cases.len(), "{report:#}");
    for (check, (.., advice)) in failed.into_iter().zip(cases) {
        assert!(
            check["detail"].as_str().unwrap().contains(advice),
            "{check}"
        );
    }
}
