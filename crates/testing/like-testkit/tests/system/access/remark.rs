//! The routes of the "remark service" interface.

use like_testkit::{Api, Installation, Reply};
use reqwest::Method;
use serde_json::{Value, json};

use super::{as_user, with_secret};

const KINDS: &str = "
    [remark]
    kinds = ['qa', 'note', 'tag']
    [kinds.qa.actions.like]
    end_users = 'own'
    [kinds.note.actions.like]
    [kinds.tag]
    ids = 'text'
    [kinds.tag.actions.like]
    [kinds.photo.actions.like]
";

async fn get(api: &Api, user: &str, path: &str) -> Reply {
    let request = api.request(Method::GET, path).header("user-info", user);
    Reply::to(request).await.unwrap()
}

async fn post(api: &Api, user: &str, path: &str, (kind, id, liked): (&str, Value, bool)) -> Reply {
    let body = json!({ "bizId": id, "bizType": kind, "liked": liked });
    let request = api.request(Method::POST, path).header("user-info", user);
    Reply::to(request.json(&body)).await.unwrap()
}

async fn installation() -> Installation {
    let config = with_secret(KINDS);
    Installation::shared().kinds(&config).start().await
}

#[tokio::test]
async fn the_remark_routes_write_and_read_the_same_likes_as_the_others() {
    let likes = installation().await;
    let api = likes.api(0);
    let large = 9007199254740993_i64;

    for (path, like) in [
        ("/like", ("qa", json!(1), true)),
        ("/likes", ("QA", json!(large), true)),
        ("/likes", ("qa", json!("2"), true)),
        ("/likes", ("qa", json!(2), false)),
        ("/likes", ("note", json!(1), true)),
        ("/likes", ("note", json!(3), true)),
        ("/likes", ("tag", json!("a,b"), true)),
        ("/likes", ("tag", json!(5), true)),
    ] {
        let reply = post(&api, "7", path, like).await;
        assert_eq!((reply.status, reply.text.as_str()), (200, ""));
    }
    api.like("photo", 4, 7).await.ok();
    assert_eq!(api.state("qa", large, 7).await.ok()["active"], true);

    for (user, path, expected) in [
        ("7", "/isLiked?bizId=1&bizType=qa", json!({ "liked": true })),
        (
            "7",
            "/isLiked?bizId=2&bizType=qa",
            json!({ "liked": false }),
        ),
        (
            "8",
            "/isLiked?bizId=1&bizType=qa",
            json!({ "liked": false }),
        ),
        ("7", "/likes/list?bizIds=1,2,3&bizType=qa", json!([1])),
        ("7", "/likes/list?bizIds=2%2C1&bizType=qa", json!([1])),
        ("7", "/likes/list?bizIds=4,3&bizIds=1,01", json!([3, 1])),
        ("7", "/likes/list?bizIds=9007199254740993", json!([large])),
        ("7", "/likes/list?bizIds=a%2Cb,5,1", json!(["a,b", "5", 1])),
        ("7", "/likes/list?bizIds=", json!([])),
        ("8", "/likes/list?bizIds=1,3", json!([])),
    ] {
        assert_eq!(get(&api, user, path).await.ok(), expected, "{path}");
    }
}

#[tokio::test]
async fn with_a_token_the_user_is_the_tokens_whatever_the_header_says() {
    let likes = installation().await;
    let (api, seven) = (likes.api(0), as_user(&likes, 7));
    api.like("qa", 2, 8).await.ok();
    api.like("note", 3, 7).await.ok();

    post(&seven, "8", "/like", ("qa", json!(1), true))
        .await
        .ok();
    assert_eq!(api.state("qa", 1, 7).await.ok()["active"], true);
    assert_eq!(api.state("qa", 1, 8).await.ok()["active"], false);
    // Not 2, which is another user's, nor 3, which only keys reach.
    let list = get(&seven, "8", "/likes/list?bizIds=1,2,3").await;
    assert_eq!(list.ok(), json!([1]));
}

#[tokio::test]
async fn a_bad_remark_request_is_named_and_without_the_setting_the_routes_do_not_exist() {
    let mut likes = installation().await;
    let api = likes.api(0);
    let too_many = format!("/likes/list?bizIds={}", ["1"; 1001].join(","));
    let good = "/isLiked?bizId=1&bizType=qa";

    for (user, path, status, field) in [
        ("ann", good, 400, "user-info"),
        ("7", "/isLiked?bizId=1", 400, "bizType"),
        ("7", "/isLiked?bizType=qa", 400, "bizId"),
        ("7", "/isLiked?bizId=x&bizType=qa", 400, "bizId"),
        ("7", "/isLiked?bizId=1&bizType=photo", 404, "bizType"),
        ("7", "/likes/list?bizType=qa", 400, "bizIds"),
        ("7", "/likes/list?bizIds=1,x&bizType=qa", 400, "bizIds"),
        ("7", &too_many, 400, "bizIds"),
    ] {
        assert_eq!(get(&api, user, path).await.problem(status)["field"], field);
    }
    let twice = api.request(Method::GET, good).header("user-info", "7");
    let twice = Reply::to(twice.header("user-info", "8")).await.unwrap();
    for reply in [api.get(good).await, twice] {
        assert_eq!(reply.problem(400)["field"], "user-info");
    }

    likes.apis[0].stop().await;
    likes.edit_config("[remark]\n    kinds = ['qa', 'note', 'tag']", "");
    likes.start().await;
    let api = likes.api(0);
    get(&api, "7", good).await.problem(404);
    let like = post(&api, "7", "/like", ("qa", json!(1), true)).await;
    like.problem(404);
}
