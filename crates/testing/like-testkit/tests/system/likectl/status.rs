//! How likectl finds the API, and `likectl status`.

use std::process::Stdio;

use like_testkit::{Installation, built_program};

use super::{Run, like_posts, likectl};
use crate::terminal::Screen;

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
    let (mut screen, terminal) = Screen::new();
    let mut watched = likes.likectl(&["status", "--wait", "--timeout", "90s"]);
    watched.env("TERM", "xterm").env_remove("NO_COLOR");
    watched.stdout(Stdio::null()).stderr(terminal);
    let mut watched = tokio::process::Command::from(watched)
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    screen.shows("waiting for 1 writes").await;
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
