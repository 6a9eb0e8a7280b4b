//! What an end user sees where a request leaves the choice to the service.

use like_testkit::{Installation, Reply, toggle};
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
    let actions = ["post.like", "post.save", "post.report"];
    key.write_all(actions.map(|action| toggle(action, 1, 7, true)))
        .await;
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
    let refusal = async |path| {
        let mut problem = nobody.get(path).await.problem(401);
        problem["request_id"].take();
        problem
    };
    let private = refusal(named).await;
    for path in ["/v1/items/post?ids=1&actions=x", "/v1/items/x?ids=1"] {
        assert_eq!(refusal(path).await, private);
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

    let writes = [(2, "me"), (3, "Ann"), (4, "ann")];
    let writes = writes.map(|(post, user)| write("post", post, user, true));
    let results = &ann.batch(&writes).await.ok()["results"];
    assert_eq!(results[1]["error"]["field"], "writes[1].user");
    let page = key.feed("post", &[2, 3, 4], "ann").await.ok();
    let counts = [0, 1, 2].map(|n| page["items"][n]["counts"]["like"].clone());
    assert_eq!(counts, [1, 0, 1]);

    key.write(toggle("user.follow", "ann", "bob", true))
        .await
        .ok();
    let followers = ann.get("/v1/items/user?ids=me").await.ok();
    assert_eq!(
        followers["items"],
        json!([{ "id": "ann", "counts": { "follow": 1 } }])
    );
}

#[tokio::test]
async fn totals_show_only_the_actions_that_the_caller_reaches() {
    let key = "0123456789abcdef0123456789abcdef";
    let config = with_secret(&format!(
        "{KINDS}\n[keys.follows]\ntoken = {key:?}\nscopes = ['read']\nkinds = ['user']"
    ));
    let likes = Installation::shared().kinds(&config).start().await;
    likes.api(0).like("post", 1, 7).await.ok();
    let follows = json!({ "follow": 0 });
    let own = json!({ "post": { "like": 1, "save": 0 }, "user": follows });
    let public = json!({ "post": { "like": 1 }, "user": follows });
    for (api, user, counts) in [
        (as_user(&likes, 7), "me", own),
        (as_user(&likes, 8), "7", public),
        (
            likes.api(0).with_token(Some(key)),
            "7",
            json!({ "user": follows }),
        ),
    ] {
        let totals = api.totals(user).await.ok();
        assert_eq!(totals["counts"], counts);
    }
}

#[tokio::test]
async fn follows_that_are_each_users_own_show_through_no_join_and_no_total() {
    let kinds = "[kinds.post.actions.like]\nend_users = 'public'\n\
                 [kinds.user.actions.follow]\nend_users = 'own'";
    let config = with_secret(kinds);
    let likes = Installation::shared().kinds(&config).start().await;
    let (seven, eight) = (as_user(&likes, 7), as_user(&likes, 8));
    eight.like("post", 1, "me").await.ok();
    seven.write(toggle("user.follow", 8, "me", true)).await.ok();

    let known = seven.get("/v1/items/post/1/like?followed_by=me").await.ok();
    assert_eq!(known["entries"][0]["user"], "8");
    for path in [
        "/v1/items/post/1/like?followed_by=7",
        "/v1/items/user/me/follow",
        "/v1/items/user/me/follow?followed_by=me",
        "/v1/users/me/user/follow?mutual=true",
        "/v1/users/7/user/follow",
    ] {
        eight.get(path).await.problem(403);
    }
    let totals = eight.get("/v1/users/7").await.ok();
    assert_eq!(totals, json!({ "counts": { "post": { "like": 0 } } }));

    let config = with_secret(super::OWN_LIKES);
    let private = Installation::shared().kinds(&config).start().await;
    as_user(&private, 8).get("/v1/users/7").await.problem(403);
}

#[tokio::test]
async fn an_end_user_adds_to_a_tally_as_themselves_and_cannot_use_up_anothers_key() {
    let view = "[kinds.post.actions.view]\ntype = 'tally'\nonce_per = '1h'\nend_users = 'own'";
    let likes = Installation::shared()
        .kinds(&with_secret(view))
        .start()
        .await;
    let path = "/v1/items/post/1/view";
    let tallied = |changed, count| json!({ "changed": changed, "count": count });

    for (user, expected) in [(7, tallied(true, 1)), (8, tallied(true, 2))] {
        let request = as_user(&likes, user).request(reqwest::Method::POST, path);
        let reply = Reply::to(request.header("Idempotency-Key", "the same")).await;
        assert_eq!(reply.unwrap().ok(), expected);
    }
    for (api, user) in [(as_user(&likes, 7), "me"), (likes.api(0), "8")] {
        let again = api.post(path, &json!({ "user": user })).await;
        assert_eq!(again.ok(), tallied(false, 2));
    }
    let feed = "/v1/items/post?ids=1&user=me";
    let page = as_user(&likes, 7).get(feed).await.ok();
    let item = json!({ "id": "1", "counts": { "view": 2 }, "active": {} });
    assert_eq!(page["items"][0], item);
}

#[tokio::test]
async fn a_users_choice_in_a_group_turns_off_their_other_one_even_if_only_keys_reach_it() {
    let votes = "[kinds.post.actions.like]\ngroup = 'vote'\nend_users = 'own'\n\
                 [kinds.post.actions.dislike]\ngroup = 'vote'";
    let likes = Installation::shared()
        .kinds(&with_secret(votes))
        .start()
        .await;
    let (key, seven) = (likes.api(0), as_user(&likes, 7));
    let dislike = "/v1/items/post/1/dislike/7";
    key.send(reqwest::Method::PUT, dislike).await.ok();

    seven
        .send(reqwest::Method::DELETE, dislike)
        .await
        .problem(403);
    seven.unlike("post", 1, "me").await.ok();
    assert_eq!(key.get(dislike).await.ok()["active"], true);
    seven.like("post", 1, "me").await.ok();
    assert_eq!(key.get(dislike).await.ok()["active"], false);
}
