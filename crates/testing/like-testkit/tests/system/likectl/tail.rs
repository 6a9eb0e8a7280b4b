//! `likectl tail` shows events, and can harm neither the service nor the terminal.

use std::process::Stdio;

use lapin::options::QueueDeclareOptions;
use like_testkit::{Installation, PATIENCE, Proxy, eventually};
use serde_json::Value;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdout};
use tokio::time::timeout;

use super::{Run, likectl};
use crate::outages::Neighbour;

const TEXT_POSTS: &str = "[kinds.post]\nids = \"text\"\n[kinds.post.actions.like]";

struct Tail {
    child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: BufReader<ChildStderr>,
    queue: String,
}

impl Tail {
    /// Returns once it has its queue.
    async fn start(command: std::process::Command) -> Self {
        let mut command = tokio::process::Command::from(command);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        let mut stderr = BufReader::new(child.stderr.take().unwrap());
        let greeting = line(&mut stderr).await;
        let queue = greeting.split(' ').find(|word| word.contains(".tail."));
        Self {
            queue: queue.expect(&greeting).trim_end_matches('.').into(),
            stdout: BufReader::new(child.stdout.take().unwrap()),
            stderr,
            child,
        }
    }
}

async fn line(from: &mut (impl AsyncBufRead + Unpin)) -> String {
    let line = timeout(PATIENCE, from.lines().next_line()).await;
    line.expect("no line came").unwrap().expect("tail ended")
}

/// The exit code, and the rest of standard error.
async fn end(mut child: Child, mut stderr: BufReader<ChildStderr>) -> (Option<i32>, String) {
    let status = timeout(PATIENCE, child.wait()).await.unwrap().unwrap();
    let mut rest = String::new();
    stderr.read_to_string(&mut rest).await.unwrap();
    (status.code(), rest)
}

#[tokio::test]
async fn tail_prints_matching_events_for_people_and_programs_until_its_reader_leaves() {
    let likes = Installation::shared().kinds(TEXT_POSTS).start().await;
    let mut people = Tail::start(likes.likectl(&["tail"])).await;
    let mut programs = Tail::start(likes.likectl(&["tail", "*.like.count", "--json"])).await;
    let item = "赞\u{202e}\" on";
    likes.api(0).like("post", item, 7).await.ok();

    let mut lines = [
        line(&mut people.stdout).await,
        line(&mut people.stdout).await,
    ];
    lines.sort();
    let shown = r#"item="赞\u{202e}\" on""#;
    let starts = [
        format!("post.like.changed {shown} user=\"7\" on count=1 version="),
        format!("post.like.count {shown} count=1 version="),
    ];
    for (line, start) in lines.iter().zip(starts) {
        assert!(line.starts_with(&start), "{line}");
    }
    let json = line(&mut programs.stdout).await;
    assert!(json.is_ascii(), "{json}");
    let event: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(event["counts"][0]["item"], item);

    drop(people.stdout);
    let broker = Neighbour::of(&likes).await;
    broker.announce("post.like.count", &"not JSON").await;
    assert!(line(&mut programs.stderr).await.contains("not JSON"));
    assert!(line(&mut people.stderr).await.contains("not JSON"));
    likes.api(0).like("post", "next", 7).await.ok();
    assert!(line(&mut programs.stdout).await.contains("next"));
    assert_eq!(end(people.child, people.stderr).await, (Some(0), "".into()));
}

#[tokio::test]
async fn a_tail_that_nobody_reads_holds_little_refuses_nothing_and_leaves_no_queue() {
    let likes = Installation::shared().kinds(TEXT_POSTS).start().await;
    let mut tail = Tail::start(likes.likectl(&["tail", "--json"])).await;
    let broker = Neighbour::of(&likes).await;
    // Each is more than a pipe holds, and `announce` fails on a refusal.
    let padding = "x".repeat(1 << 20);
    for number in 0..48 {
        let event = format!(r#"{{"number":{number},"padding":"{padding}"}}"#);
        broker.announce("post.like.count", &event).await;
    }
    likes.api(0).like("post", "last", 7).await.ok();
    likes.api(0).settle().await;
    let status = likes.api(0).status().await;
    assert_eq!(status["partitions"][0]["refused_events"], 0);

    let mut held = 0;
    while !line(&mut tail.stdout).await.contains("last") {
        held += 1;
    }
    assert!((16..=16 + 8).contains(&held), "{held} of 48 were held");

    tail.child.kill().await.unwrap();
    eventually("the queue to go", || async {
        let channel = broker.connection.create_channel().await.unwrap();
        let passive = QueueDeclareOptions {
            passive: true,
            ..Default::default()
        };
        let found = channel.queue_declare(tail.queue.as_str().into(), passive, Default::default());
        let error = found.await.err()?;
        error.to_string().contains("NOT_FOUND").then_some(())
    })
    .await;
}

#[tokio::test]
async fn tail_names_a_bad_pattern_a_missing_exchange_and_a_lost_broker() {
    let mut likes = Installation::shared().prepare().await;
    let short = likectl(&likes, "tail post.like").await;
    short.exits(2).says("did you mean \"post.like.#\"");
    let unknown = likectl(&likes, "tail page.#").await;
    unknown.exits(2).says("The actions are post.like");
    let early = likectl(&likes, "tail").await;
    early.exits(1).says("that the service has run");

    likes.start().await;
    let mut proxy = Proxy::to(&likes.stores.amqp_url).await.unwrap();
    let [first, second] = [(); 2].map(|()| {
        let mut command = likes.likectl(&["tail"]);
        command.env("LIKES_AMQP_URL", proxy.url());
        command
    });
    let tail = Tail::start(first).await;
    proxy.cut().await;
    let (code, error) = end(tail.child, tail.stderr).await;
    assert_eq!(code, Some(1));
    assert!(error.contains("lost the connection to RabbitMQ"), "{error}");
    Run::of(second).await.exits(1).says("amqp_url");
}
