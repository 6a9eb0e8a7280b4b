//! Changing keys without a restart.

use std::fs;
use std::os::unix::fs::symlink;

use like_testkit::issuer::{Signer, claims};
use like_testkit::{Installation, eventually_eq};

use crate::status::logs;

const FIRST: &str = "the-first-token-of-the-shop-000000";
const SECOND: &str = "the-second-token-of-the-shop-00000";

async fn status_with(likes: &Installation, token: &str) -> u16 {
    let caller = likes.api(0).with_token(Some(token));
    caller.state("post", 1, 7).await.status
}

#[tokio::test]
async fn sighup_reloads_the_keys_and_ends_neither_service() {
    let mut likes = Installation::shared().start().await;
    for service in likes.services() {
        service.hang_up();
    }
    eventually_eq(true, || async {
        let is_up = likes.api(0).is_ok("/healthz").await;
        assert!(is_up, "like-api has ended");
        likes.apis[0].log().contains("reloaded the keys")
    })
    .await;
    logs(&likes.consumers[0], &["SIGHUP"]).await;

    likes.api(0).like("post", 1, 7).await.ok();
    eventually_eq(Some(1), || likes.post_count(1)).await;
    assert!(likes.services().all(|service| service.is_running()));
    likes.stop().await;
}

#[tokio::test]
async fn changed_key_files_are_reloaded_and_a_bad_one_keeps_the_old_keys() {
    let mut likes = Installation::shared().prepare().await;
    // Kubernetes changes a Secret by replacing a link.
    let link = likes.directory().join("shop.token");
    let directory = likes.directory().to_owned();
    let publish = |token: &str| {
        let (file, new_link) = (directory.join(token), directory.join("new"));
        fs::write(&file, token).unwrap();
        symlink(file, &new_link).unwrap();
        fs::rename(new_link, &link).unwrap();
    };
    publish(FIRST);
    let shop = format!("[keys.shop]\ntoken_file = {link:?}\nscopes = ['read']\n[keys.test]");
    likes.edit_config("[keys.test]", &shop);
    likes.start().await;
    assert_eq!(status_with(&likes, FIRST).await, 200);

    publish(SECOND);
    eventually_eq(200, || status_with(&likes, SECOND)).await;
    assert_eq!(status_with(&likes, FIRST).await, 401);

    publish("short");
    let why = ["keys.shop.token", "at least 32", "old keys stay"];
    logs(&likes.apis[0], &why).await;
    assert_eq!(status_with(&likes, SECOND).await, 200);
    publish(FIRST);
    eventually_eq(200, || status_with(&likes, FIRST)).await;

    likes.edit_config("[keys.shop]", "[keys.shop");
    logs(&likes.apis[0], &["configuration", "old keys stay"]).await;
    assert_eq!(status_with(&likes, FIRST).await, 200);

    // Requests are counted under the key's new name.
    likes.edit_config("[keys.shop", "[keys.mall]");
    eventually_eq(true, || async {
        status_with(&likes, FIRST).await;
        let metrics = likes.api(0).get("/metrics").await.text;
        metrics.contains(r#"key="mall""#)
    })
    .await;
    let log = likes.apis[0].log();
    assert!(!log.contains(FIRST) && !log.contains(SECOND), "{log}");
}

#[tokio::test]
async fn a_changed_public_key_is_reloaded_and_users_keep_their_write_limit() {
    let (old_key, new_key) = (Signer::generate("ES256"), Signer::generate("EdDSA"));
    let mut likes = Installation::shared()
        .kinds("[kinds.post.actions.like]\nend_users = 'own'\n[jwt]\nwrites_per_minute = 1")
        .prepare()
        .await;
    let file = likes.directory().join("issuer.pem");
    fs::write(&file, old_key.public_pem()).unwrap();
    likes.apis[0].env("LIKES_JWT__PUBLIC_KEY_FILE", file.to_string_lossy());
    likes.start().await;
    let (old, new) = (old_key.sign(&claims(7)), new_key.sign(&claims(7)));
    let like_with = async |token: &str| {
        let user = likes.api(0).with_token(Some(token));
        user.like("post", 1, 7).await
    };
    let written = std::time::Instant::now();
    like_with(&old).await.ok();

    fs::write(&file, new_key.public_pem()).unwrap();
    eventually_eq(200, || status_with(&likes, &new)).await;
    assert_eq!(status_with(&likes, &old).await, 401);
    let status = like_with(&new).await.status;
    // The allowance returns by itself after a minute.
    assert!(status == 429 || written.elapsed().as_secs() >= 59);
}
