//! What an end user sees where a request leaves the choice to the service.

use like_testkit::Installation;
use serde_json::json;

use super::{as_user, with_secret};
use crate::toggles::write;

const KINDS: &str = "
    [kinds.post.actions.like]
    end_users = 'public'
    [kinds.post.actions.save]
    end_users = 'own'
    [kinds.post.actions.report]
    [kinds.user.actions.follow]
    end_users = 'public'
";

#[tokio::test]
async fn a_page_without_actions_shows_only_those_that_the_caller_reaches() {
    let config = with_secret(KINDS);
    let likes = Installation::shared().kinds(&config).start().await;
    let key = likes.api(0);
    for action in ["like", "save", "report"] {
        let write =
            json!({ "kind": "post", "item": 1, "action": action, "user": 7, "active": true });
        key.batch(&[write]).await.ok();
    }
    let (seven, eight) = (as_user(&likes, 7), as_user(&likes, 8));
    let (public, own) = (json!({ "like": 1 }), json!({ "like": 1, "save": 1 }));
    let all = json!({ "like": 1, "save": 1, "report": 1 });
    let both = json!({ "like": true, "save": true });

    for (api, user, counts, active) in [
        (&key, None, &all, json!(null)),
        (&key.with_token(None), None, &public, json!(null)),
        (&eight, None, &own, json!(null)),
        (&eight, Some("7"), &public, json!({ "like": true })),
        (&seven, Some("me"), &own, both.clone()),
        (&seven, Some("007"), &own, both),
    ] {
        let query = user.map(|user| format!("&user={user}")).unwrap_or_default();
        let lookup = json!({ "user": user, "items": [{ "kind": "post", "id": 1 }] });
        for page in [
            api.get(&format!("/v1/items/post?ids=1{query}")).await.ok(),
            api.post("/v1/lookup", &lookup).await.ok(),
        ] {
            let item = &page["items"][0];
            assert_eq!((&item["counts"], &item["active"]), (counts, &active));
        }
    }
    let named = "/v1/items/post?ids=1&actions=like,report";
    assert_eq!(seven.get(named).await.problem(403)["field"], "actions");
    // Without a token, what is private cannot be told from what does not exist.
    let nobody = key.with_token(None);
    let private = nobody.get(named).await.problem(401);
    for path in ["/v1/items/post?ids=1&actions=x", "/v1/items/x?ids=1"] {
        assert_eq!(nobody.get(path).await.problem(401), private);
    }
}

#[tokio::test]
async fn me_is_the_tokens_user_and_for_a_key_an_id_like_any_other() {
    let setup = Installation::shared().setting("user_ids = 'text'");
    let likes = setup.kinds(&with_secret(KINDS)).start().await;
    let (key, ann) = (likes.api(0), as_user(&likes, "ann"));

    key.like("post", 1, "me").await.ok();
    assert_eq!(ann.like("post", 1, "me").await.ok()["count"], 2);
    assert_eq!(key.state("post", 1, "ann").await.ok()["active"], true);

    let mut writes = [2, 3, 4].map(|post| write("post", post, 0, true));
    for (write, user) in writes.iter_mut().zip(["me", "Ann", "ann"]) {
        write["user"] = user.into();
    }
    let results = &ann.batch(&writes).await.ok()["results"];
    assert_eq!(results[1]["error"]["field"], "writes[1].user");
    let page = key.feed("post", &[2, 3, 4], "ann").await.ok();
    let counts = [0, 1, 2].map(|n| page["items"][n]["counts"]["like"].clone());
    assert_eq!(counts, [1, 0, 1]);

    let follow = "/v1/items/user/ann/follow/bob";
    key.send(reqwest::Method::PUT, follow).await.ok();
    let followers = ann.get("/v1/items/user?ids=me").await.ok();
    assert_eq!(
        followers["items"],
        json!([{ "id": "ann", "counts": { "follow": 1 } }])
    );
}
