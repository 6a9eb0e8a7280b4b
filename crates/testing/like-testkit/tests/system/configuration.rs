//! A configuration that is wrong, or that would misread what is stored, stops a service at start.

use std::fs;

use like_testkit::{Installation, Service};

use crate::toggles::{state, written};

async fn assert_refused(service: &mut Service, words: &[&str]) {
    let said = service.refusal().await;
    for word in words {
        assert!(said.contains(word), "{word:?} is not in: {said}");
    }
}

/// Both services refuse the configuration with `from` changed to `to`, and say `words`.
async fn assert_edit_refused(likes: &mut Installation, from: &str, to: &str, words: &[&str]) {
    let original = fs::read(likes.config_path()).unwrap();
    likes.edit_config(from, to);
    for service in likes.services() {
        assert_refused(service, words).await;
    }
    fs::write(likes.config_path(), original).unwrap();
}

#[tokio::test]
async fn a_bad_setting_is_named() {
    let mut likes = Installation::shared().partitions(2).prepare().await;

    for (from, to, words) in [
        (
            "partitions = 2",
            "partitons = 2",
            &["partitons", "partitions"][..],
        ),
        ("partitions = 2", "partitions = 0", &["partitions"]),
        ("partitions = 2", "partitions = two", &["line 2"]),
        (
            "ids = \"int\"",
            "ids = \"long\"",
            &["kinds.post.ids", "uuid"],
        ),
        (
            "column =",
            "colum =",
            &["kinds.post.actions.like.colum", "`column`"],
        ),
        (
            ", count = \"like_count\"",
            "",
            &["kinds.post.actions.like.column", "count"],
        ),
        ("namespace = \"", "namespace = \"My ", &["namespace"]),
    ] {
        assert_edit_refused(&mut likes, from, to, words).await;
    }
}

#[tokio::test]
async fn a_bad_variable_is_named_without_its_password() {
    let mut likes = Installation::shared().apis(0).consumers(0).prepare().await;
    let stores = likes.stores.clone();
    let bad_url = "wrong://user:open-sesame@127.0.0.1:port";
    let absent = likes.directory().join("absent.toml").display().to_string();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();

    let both = [
        ("LIKES_AMQP_URL", bad_url, "amqp_url"),
        ("LIKES_DATABASE_URL", bad_url, "database_url"),
        ("LIKES_DATABASE_URL", "", "database_url"),
        ("LIKES_CONFIG", &absent, "absent.toml"),
    ];
    let api = [
        ("LIKES_REDIS_URL", bad_url, "redis_url"),
        ("LIKES_LISTEN", &taken, "listen"),
        ("LIKES_KEYS__TEST__TOKEN", "open-sesame", "keys.test.token"),
    ];
    for (variable, value, setting) in both.into_iter().chain(api) {
        assert_refused(likes.add_api(&stores).env(variable, value), &[setting]).await;
    }
    let consumer = ("LIKES_CONSUMER_LISTEN", taken.as_str(), "consumer_listen");
    for (variable, value, setting) in both.into_iter().chain([consumer]) {
        assert_refused(likes.add_consumer(&stores).env(variable, value), &[setting]).await;
    }
    for service in likes.services() {
        assert!(!service.log().contains("open-sesame"), "{}", service.log());
    }
}

#[tokio::test]
async fn a_change_that_would_misread_stored_data_is_refused_and_an_addition_is_not() {
    let setup = Installation::shared()
        .partitions(2)
        .setting("user_ids = 'int'");
    let mut likes = setup.start().await;
    let api = likes.api(0);
    api.like("post", 1, 7).await.ok();
    api.settle().await;
    likes.stop().await;

    for (from, to, words) in [
        ("ids = \"int\"", "ids = \"text\"", &["kinds.post.ids"][..]),
        ("user_ids = 'int'", "user_ids = 'uuid'", &["user_ids"]),
        (
            "partitions = 2",
            "partitions = 4",
            &["partitions", "likectl migrate"],
        ),
    ] {
        assert_edit_refused(&mut likes, from, to, words).await;
    }

    likes.edit_config("[kinds.post]", "[kinds.photo.actions.like]\n[kinds.post]");
    for service in likes.services() {
        // As Kubernetes sets it for a service named "likes".
        service.env("LIKES_PORT", "tcp://127.0.0.1:80");
    }
    likes.start().await;
    assert_eq!(api.state("post", 1, 7).await.ok(), state(true, 1));
    assert_eq!(api.like("photo", 1, 7).await.ok(), written(true, true, 1));
}
