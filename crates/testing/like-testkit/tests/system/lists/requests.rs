//! What lists, totals and rankings refuse.

use like_testkit::Installation;

use super::{ids, setup, toggle};

#[tokio::test]
async fn a_bad_parameter_is_refused_by_name() {
    let likes = setup().start().await;
    let api = likes.api(0);
    api.write_all((1..=60).map(|user| toggle("post.like", 1, user, true)))
        .await;
    let (users, items) = ("/v1/items/post/1/like", "/v1/users/1/post/like");
    let (totals, top) = ("/v1/users/1", "/v1/rankings/post/like");
    let page = api.get(users).await.ok();
    assert_eq!(ids(&page).len(), 50);
    let cursor = page["next"].as_str().unwrap();
    let (short, long) = (&cursor[..cursor.len() - 2], format!("{cursor}30"));

    let limits = [
        "0",
        "1001",
        "-1",
        "1.5",
        "",
        "ten",
        "99999999999999999999",
        "1&limit=2",
    ];
    let windows = [
        "0",
        "59s",
        "31d",
        "721h",
        "24",
        "-1h",
        "",
        "day",
        "99999999999999999999d",
    ];
    let cases: [(&[&str], &str, &[&str]); 11] = [
        (&[users, items, top], "limit", &limits),
        (&[top], "window", &windows),
        (
            &[users, items],
            "cursor",
            &["", "null", "%00", "%E8%B5%9E", short, &long],
        ),
        (
            &[items, "/v1/items/post/2/like", "/v1/items/post/1/save"],
            "cursor",
            &[cursor],
        ),
        (
            &[users],
            "cursor",
            &[
                &format!("{cursor}&order=oldest"),
                &format!("{cursor}&followed_by=1"),
            ],
        ),
        (&[users, items], "order", &["", "asc"]),
        (&[users, items, totals, top], "fresh", &["", "0"]),
        (&[users, items, totals], "window", &["1h"]),
        (&[users], "followed_by", &["", "ann"]),
        (&[users, items], "mutual", &["true"]),
        (&["/v1/users/1/user/follow"], "mutual", &["yes"]),
    ];
    for (paths, name, values) in cases {
        for (path, value) in paths
            .iter()
            .flat_map(|p| values.iter().map(move |v| (p, v)))
        {
            let path = format!("{path}?{name}={value}");
            let reply = api.get(&path).await;
            assert_eq!(reply.body["field"], name, "{path}");
            reply.problem(400);
        }
    }
    for query in ["limit=1000&window=30d", "limit=1&window=1m", "window=1h30m"] {
        assert_eq!(ids(&api.get(&format!("{top}?{query}")).await.ok()), [1]);
    }

    for (path, status, words) in [
        (
            "/v1/rankings/post/save",
            400,
            "kinds.post.actions.save.rankings",
        ),
        ("/v1/items/post/1/view", 400, "tally"),
        ("/v1/users/1/post/view", 400, "tally"),
        ("/v1/items/post/one/like", 400, "item"),
        ("/v1/users/ann", 400, "user"),
        ("/v1/users/1/post/love", 404, "love"),
        ("/v1/rankings/photo/like", 404, "photo"),
    ] {
        let problem = api.get(path).await.problem(status);
        assert!(
            problem["detail"].as_str().unwrap().contains(words),
            "{problem}"
        );
    }
}

#[tokio::test]
async fn followed_by_names_the_action_that_it_lacks() {
    let likes = Installation::shared().start().await;
    let reply = likes
        .api(0)
        .get("/v1/items/post/1/like?followed_by=7")
        .await;
    let problem = reply.problem(400).to_string();
    assert!(problem.contains("kinds.user.actions.follow"), "{problem}");
}
