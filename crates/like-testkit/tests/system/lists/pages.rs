//! Paging through the users of an item and the items of a user.

use std::collections::BTreeSet;

use like_client::{Edge, Listing};
use like_testkit::{Installation, Proxy, Stores, eventually};
use serde_json::json;

use super::{KINDS, dated, ids, pages, pages_with, send, setup, toggle};
use crate::client::client_of;

const NOON: i64 = 1_700_049_600;

#[tokio::test]
async fn both_lists_come_in_order_of_time_either_way_and_end_with_their_last_entry() {
    let likes = setup().start().await;
    let api = likes.api(0);
    let like = |item, user, second| dated(toggle("post.like", item, user, true), NOON + second);
    let order = [30, 4, 100, 7, 2, 51];
    send(&api, (0..).zip(order).map(|(n, user)| like(1, user, n))).await;
    send(&api, (0..).zip(order).map(|(n, post)| like(post, 9, n))).await;
    send(&api, [toggle("post.save", 1, 9, true)]).await;

    for list in ["/v1/items/post/1/like", "/v1/users/9/post/like"] {
        let paged = async |query| pages(&api, &format!("{list}?{query}")).await;
        assert_eq!(paged("limit=3").await, [[51, 2, 7], [100, 4, 30]]);
        let oldest = paged("limit=4&order=oldest").await;
        assert_eq!(oldest, [&order[..4], &order[4..]]);
    }
    assert_eq!(
        api.get("/v1/items/post/030/like").await.ok(),
        json!({ "entries": [{ "user": "9", "at": "2023-11-15T12:00:00.000Z" }], "next": null })
    );
    assert_eq!(
        api.get("/v1/users/4/post/like").await.ok(),
        json!({ "entries": [{ "item": "1", "at": "2023-11-15T12:00:01.000Z" }], "next": null })
    );
    let nobody = api.get("/v1/items/post/999/like").await.ok();
    assert_eq!(nobody, json!({ "entries": [], "next": null }));
}

#[tokio::test]
async fn each_lasting_entry_appears_once_though_thousands_share_a_time_and_others_come_and_go() {
    let likes = setup().start().await;
    let api = likes.api(0);
    let by_item = |user, on| toggle("post.save", 0, user, on);
    let by_user = |item, on| toggle("post.like", item, 0, on);
    let lists: [(&str, &dyn Fn(i64, bool) -> _); 2] = [
        ("/v1/items/post/0/save?limit=333", &by_item),
        ("/v1/users/0/post/like?limit=333&order=oldest", &by_user),
    ];
    for (path, edge) in lists {
        send(&api, (1..=3000).map(|id| dated(edge(id, true), NOON))).await;
        let mut lasting: BTreeSet<i64> = (1..=3000).collect();
        let mut round = 0;
        let churn = async |page: &[i64]| {
            round += 1;
            // The entry that the cursor names goes, and so do others before and behind it.
            let going = (round..3000).step_by(97).chain(page.last().copied());
            let going: Vec<i64> = going.collect();
            lasting.retain(|id| !going.contains(id));
            send(&api, going.iter().map(|&id| edge(id, false))).await;
            let coming = (1..10).map(|n| edge(n * 10_000 + round, true));
            send(&api, coming.map(|write| dated(write, NOON))).await;
            send(&api, [edge(5000 + round, true)]).await;
        };
        let seen = pages_with(&api, path, churn).await.concat();
        let distinct: BTreeSet<i64> = seen.iter().copied().collect();
        assert_eq!(seen.len(), distinct.len(), "an entry came twice");
        assert_eq!(lasting.difference(&distinct).next(), None);
        assert!(round >= 8 && lasting.len() > 2500);
    }
}

#[tokio::test]
async fn lists_totals_and_rankings_show_a_write_at_once_on_another_instance() {
    let likes = setup().apis(2).start().await;
    for post in 1..=12 {
        let (writer, reader) = (likes.api(post % 2), likes.api(1 - post % 2));
        for on in [true, false] {
            send(&writer, [toggle("post.like", post as i64, 7, on)]).await;
            // Each is asked first in turn, since the first one's wait serves the others.
            let path = match post % 4 {
                0 => format!("/v1/items/post/{post}/like"),
                1 => "/v1/users/7/post/like".into(),
                2 => "/v1/rankings/post/like?window=1h".into(),
                _ => "/v1/users/7".into(),
            };
            let reply = reader.get(&path).await.ok();
            let shown = reply["counts"]["post"]["like"].as_u64();
            let shown = shown.unwrap_or_else(|| ids(&reply).len() as u64);
            assert_eq!(shown, u64::from(on), "{path}");
        }
    }
}

#[tokio::test]
async fn a_ledger_that_is_behind_answers_only_when_asked_not_to_be_fresh_and_one_away_never() {
    let mut proxy = Proxy::to(&Stores::shared().database_url).await.unwrap();
    let stores = Stores {
        database_url: proxy.url(),
        ..Stores::shared()
    };
    let mut likes = Installation::on(stores).kinds(KINDS).start().await;
    let api = likes.api(0);
    api.like("post", 1, 7).await.ok();
    api.settle().await;
    likes.consumers[0].stop().await;
    api.like("post", 1, 8).await.ok();

    let paths = [
        "/v1/items/post/1/like",
        "/v1/users/8/post/like",
        "/v1/users/8",
        "/v1/rankings/post/like",
    ];
    let all_refused = async |query: &str| {
        let get = async |path| api.get(&format!("{path}{query}")).await.problem(503);
        futures_util::future::join_all(paths.map(get)).await
    };
    all_refused("").await;
    let stale = api.get("/v1/items/post/1/like?fresh=false").await.ok();
    assert_eq!(ids(&stale), [7]);

    proxy.cut().await;
    all_refused("?fresh=false").await;
    proxy.restore().await.unwrap();
    likes.start().await;
    let list = || async { Some(api.get(paths[0]).await).filter(|reply| reply.status == 200) };
    assert_eq!(ids(&eventually("a list", list).await.ok()), [8, 7]);
}

#[tokio::test]
async fn the_client_pages_and_ranks_whatever_the_ids() {
    let kinds = "[kinds.user.actions.follow]\nrankings = true";
    let setup = Installation::shared().setting("user_ids = \"text\"");
    let likes = setup.kinds(kinds).start().await;
    let client = client_of(&likes);
    let (me, others) = ("a/b +&$KEY'", ["50%2F", "赞👍", "x,y"]);
    let follows = others.map(|other| (other, me));
    for (followed, follower) in follows.into_iter().chain([(me, "赞👍"), ("x,y", "赞👍")]) {
        let edge = Edge::new("user", followed, "follow", follower);
        client.toggle(&edge, true).await.unwrap();
    }

    let mut listing = Listing::new().limit(1).oldest_first();
    for other in others {
        let page = client.items_of(me, "user", "follow", &listing).await;
        let page = page.unwrap();
        assert_eq!(page.entries[0].item.as_str(), other);
        assert_eq!(page.next.is_none(), other == "x,y");
        listing = listing.cursor(&page.next.unwrap_or_default());
    }
    let (mutual, known) = (Listing::new().mutual(), Listing::new().followed_by(me));
    let friends = client.items_of(me, "user", "follow", &mutual).await;
    let known = client.users_of("user", "x,y", "follow", &known).await;
    let (friends, known) = (friends.unwrap().entries, known.unwrap().entries);
    assert_eq!((friends.len(), friends[0].item.as_str()), (1, "赞👍"));
    assert_eq!((known.len(), known[0].user.as_str()), (1, "赞👍"));
    let totals = client.totals(me, &Listing::new().allow_stale()).await;
    assert_eq!(totals.unwrap().counts["user"]["follow"], 3);
    let hour = Listing::new().window(std::time::Duration::from_secs(3600));
    let top = client
        .ranking("user", "follow", &hour)
        .await
        .unwrap()
        .entries;
    assert_eq!((top[0].item.as_str(), top[0].count), ("x,y", 2));
    let dots = client.totals("..", &Listing::new()).await.unwrap_err();
    assert!(dots.to_string().contains("cannot hold"), "{dots}");
}
