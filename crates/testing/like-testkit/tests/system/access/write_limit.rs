//! How fast one end user may write.

use like_client::Write;
use like_testkit::issuer::{SECRET, Signer, changed, claims};
use like_testkit::{Installation, eventually_eq};
use serde_json::json;

use super::{OWN_LIKES, as_user, with_secret};
use crate::toggles::write;

fn writes(count: i64, user: i64) -> Vec<Write> {
    let like = |post| write("post", post, user, true);
    (1..=count).map(like).collect()
}

#[tokio::test]
async fn a_user_past_the_limit_gets_429_on_every_route_that_writes_and_nobody_else_does() {
    let config = with_secret(&format!(
        "writes_per_minute = 2\n{OWN_LIKES}[remark]\nkinds = ['post']\n\
         [kinds.post.actions.view]\ntype = 'tally'\nonce_per = '1s'\nend_users = 'own'"
    ));
    let likes = Installation::shared().kinds(&config).start().await;
    let (seven, key) = (as_user(&likes, 7), likes.api(0));

    seven.like("post", 1, "me").await.ok();
    // A batch that does not fit takes nothing from the allowance.
    seven.batch(&writes(2, 7)).await.problem(429);
    seven.batch(&writes(1, 7)).await.ok();

    let token = Signer::secret(SECRET).sign(&changed(claims("+07"), json!({ "jti": 2 })));
    let seven_again = key.with_token(Some(&token));
    let remark = json!({ "bizId": 2, "bizType": "post", "liked": true });
    for reply in [
        seven.like("post", 2, "me").await,
        seven.unlike("post", 1, "me").await,
        seven.batch(&writes(1, 7)).await,
        seven.post("/v1/items/post/1/view", &json!({})).await,
        seven.post("/likes", &remark).await,
        seven_again.like("post", 2, "me").await,
    ] {
        let wait = reply.retry_after.unwrap();
        assert!((1..=30).contains(&wait), "{wait}");
        reply.problem(429);
    }
    assert_eq!(seven.state("post", 1, "me").await.ok()["active"], true);
    assert_eq!(seven.state("post", 2, "me").await.ok()["count"], 0);
    as_user(&likes, 8).batch(&writes(2, 8)).await.ok();
    key.batch(&writes(50, 7)).await.ok();
}

#[tokio::test]
async fn the_limit_is_on_by_default_comes_back_with_time_and_can_be_turned_off() {
    let config = with_secret(OWN_LIKES);
    let mut likes = Installation::shared().kinds(&config).start().await;
    let seven = as_user(&likes, 7);

    let never = seven.batch(&writes(121, 7)).await.problem(429);
    assert!(never["detail"].to_string().contains("split it"), "{never}");
    seven.batch(&writes(120, 7)).await.ok();
    seven.batch(&writes(120, 7)).await.problem(429);
    eventually_eq(200, || async { seven.batch(&writes(2, 7)).await.status }).await;

    likes.apis[0].stop().await;
    likes.apis[0].env("LIKES_JWT__WRITES_PER_MINUTE", "0");
    likes.start().await;
    as_user(&likes, 7).batch(&writes(1000, 7)).await.ok();
}
