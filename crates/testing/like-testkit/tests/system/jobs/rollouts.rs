//! Jobs and caps while instances have different configurations.

use like_testkit::{Installation, eventually_eq, toggle};
use serde_json::json;

use super::{SHORT_MARGIN, run};
use crate::{
    interactions::{post, tally},
    status::shows,
};

const LIKE: &str = "[kinds.post.actions.like]";

/// One of each service with the old configuration, and a second like-api that has `new` in place of
/// the line [`LIKE`].
async fn halfway_to(new: &str) -> Installation {
    let setup = Installation::shared().kinds(LIKE).setting(SHORT_MARGIN);
    let mut likes = setup.setting(r#"idle_after = "1s""#).start().await;
    likes.edit_config(LIKE, new);
    likes.add_api(&likes.stores.clone());
    likes.start().await;
    likes
}

#[tokio::test]
async fn an_instance_erases_from_a_tally_that_only_others_are_configured_with() {
    let view = "[kinds.post.actions.view]\ntype = \"tally\"\nonce_per = \"1h\"";
    let mut likes = halfway_to(&format!("{LIKE}\n{view}")).await;
    let (old, new) = (likes.api(0), likes.api(1));
    for (id, user) in [(1, 7), (1, 8), (2, 7), (2, 8)] {
        tally(&new, id, "view", Some(user), None).await.ok();
    }
    likes.apis[1].stop().await;
    shows(&old, json!({ "/partitions/0/resident_items": 0 })).await;
    run(
        &old,
        json!({ "type": "erase_items", "kind": "post", "items": [1] }),
    )
    .await;
    run(&old, json!({ "type": "erase_users", "users": [7] })).await;

    likes.start().await;
    assert_eq!(post(&new, 1, 7).await["counts"]["view"], 0);
    // Post 2 keeps its total, and remembers only user 8.
    for (user, count) in [(8, 2), (7, 3)] {
        let viewed = tally(&new, 2, "view", Some(user), None).await;
        assert_eq!(viewed.ok()["count"], count);
    }
}

#[tokio::test]
async fn a_cap_holds_as_soon_as_one_like_api_has_it() {
    let likes = halfway_to(&format!("{LIKE}\nmax_per_user = 2")).await;
    for id in 1..=5 {
        likes.api(1).like("post", id, 7).await.ok();
    }
    likes.api(1).settle().await;
    eventually_eq(2, || likes.ledger_rows("edges", "true")).await;
    assert_eq!(likes.ledger_rows("edges", "item IN ('4', '5')").await, 2);
}

#[tokio::test]
async fn a_restore_puts_back_both_edges_of_actions_that_were_grouped_later() {
    let love = "[kinds.post.actions.love]";
    let setup = Installation::shared().kinds(&format!("{LIKE}\n{love}"));
    let mut likes = setup.start().await;
    let api = likes.api(0);
    api.write_all(["post.like", "post.love"].map(|action| toggle(action, 1, 7, true)))
        .await;
    likes.stop().await;
    for action in [LIKE, love] {
        likes.edit_config(action, &format!("{action}\ngroup = \"reaction\""));
    }
    likes.start().await;
    for (job_type, is_on) in [("suspend_users", false), ("restore_users", true)] {
        run(&api, json!({ "type": job_type, "users": [7] })).await;
        let active = post(&api, 1, 7).await["active"].take();
        assert_eq!(active, json!({ "like": is_on, "love": is_on }));
    }
    assert_eq!(likes.ledger_rows("edges", "true").await, 2);
}
