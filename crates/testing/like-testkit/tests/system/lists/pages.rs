//! Paging through the users of an item and the items of a user.

use std::collections::BTreeSet;
use std::time::Duration;

use like_client::{Edge, Listing};
use like_testkit::{Installation, Proxy, Reply, Stores, eventually};
use serde_json::json;

use super::List::{ItemsOf, UsersOf};
use super::{KINDS, dated, id, ids, setup, toggle};

const NOON: i64 = 1_700_049_600;

#[tokio::test]
async fn both_lists_come_in_order_of_time_either_way_and_end_with_their_last_entry() {
    let likes = setup().start().await;
    let api = likes.api(0);
    let like = |item, user, second| dated(toggle("post.like", item, user, true), NOON + second);
    let order = [30, 4, 100, 7, 2, 51];
    api.write_all((0..).zip(order).map(|(n, user)| like(1, user, n)))
        .await;
    api.write_all((0..).zip(order).map(|(n, post)| like(post, 9, n)))
        .await;
    api.write_all([toggle("post.save", 1, 9, true)]).await;

    for list in [UsersOf("post.like", 1), ItemsOf("post.like", 9)] {
        let newest = list.ids(&api, &Listing::new().limit(3)).await;
        assert_eq!(newest, [[51, 2, 7], [100, 4, 30]]);
        let oldest = list
            .ids(&api, &Listing::new().limit(4).oldest_first())
            .await;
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
    let newest = Listing::new().limit(333);
    let lists: [(_, _, &dyn Fn(i64, bool) -> _); 2] = [
        (UsersOf("post.save", 0), newest.clone(), &by_item),
        (ItemsOf("post.like", 0), newest.oldest_first(), &by_user),
    ];
    for (list, listing, edge) in lists {
        api.write_all((1..=3000).map(|id| dated(edge(id, true), NOON)))
            .await;
        let mut lasting: BTreeSet<i64> = (1..=3000).collect();
        let mut round = 0;
        let churn = async |page: &[i64]| {
            round += 1;
            // The entry that the cursor names goes, and so do others before and behind it.
            let going = (round..3000).step_by(97).chain(page.last().copied());
            let going: Vec<i64> = going.collect();
            lasting.retain(|id| !going.contains(id));
            api.write_all(going.iter().map(|&id| edge(id, false))).await;
            let coming = (1..10).map(|n| edge(n * 10_000 + round, true));
            api.write_all(coming.map(|write| dated(write, NOON))).await;
            api.write_all([edge(5000 + round, true)]).await;
        };
        let seen = list.pages(&api, &listing, churn).await.concat();
        let distinct: BTreeSet<i64> = seen.iter().map(id).collect();
        assert_eq!(seen.len(), distinct.len(), "an entry came twice");
        assert_eq!(lasting.difference(&distinct).next(), None);
        assert!(round >= 8 && lasting.len() > 2500);
    }
}

#[tokio::test]
async fn lists_totals_and_rankings_show_a_write_at_once_on_another_instance() {
    let likes = setup().apis(2).start().await;
    let hour = Listing::new().window(Duration::from_hours(1));
    for post in 1..=12 {
        let (writer, reader) = (likes.api(post % 2), likes.api(1 - post % 2));
        for on in [true, false] {
            writer
                .write_all([toggle("post.like", post as i64, 7, on)])
                .await;
            // Each is asked first in turn, since the first one's wait serves the others.
            let reply = match post % 4 {
                0 => reader.users_of("post.like", post, &Listing::new()).await,
                1 => reader.items_of("post.like", 7, &Listing::new()).await,
                2 => reader.ranking("post.like", &hour).await,
                _ => reader.totals(7).await,
            };
            let reply = reply.ok();
            let shown = reply["counts"]["post"]["like"].as_u64();
            let shown = shown.unwrap_or_else(|| ids(&reply).len() as u64);
            assert_eq!(shown, u64::from(on), "post {post}: {reply}");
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

    let all_refused = async |listing: &Listing| {
        let replies = tokio::join!(
            api.users_of("post.like", 1, listing),
            api.items_of("post.like", 8, listing),
            async { Reply::of(api.client().totals(8, listing).await) },
            api.ranking("post.like", listing),
        );
        <[_; 4]>::from(replies).map(|reply| reply.problem(503))
    };
    let (fresh, stale) = (Listing::new(), Listing::new().allow_stale());
    all_refused(&fresh).await;
    assert_eq!(ids(&api.users_of("post.like", 1, &stale).await.ok()), [7]);

    proxy.cut().await;
    all_refused(&stale).await;
    proxy.restore().await.unwrap();
    likes.start().await;
    let list = || async {
        Some(api.users_of("post.like", 1, &fresh).await).filter(|reply| reply.status == 200)
    };
    assert_eq!(ids(&eventually("a list", list).await.ok()), [8, 7]);
}

#[tokio::test]
async fn a_fresh_list_waits_only_for_the_writes_that_it_would_show() {
    let mut likes = setup().apis(2).start().await;
    let (writer, reader, fresh) = (likes.api(0), likes.api(1), Listing::new());
    writer
        .write_all((1..=9).map(|n| toggle("post.like", n, n, true)))
        .await;
    writer.settle().await;
    // An instance follows the writes from its first list on.
    reader.totals(1).await.ok();
    likes.consumers[0].stop().await;
    let unapplied = [
        toggle("post.like", 10, 11, true),
        toggle("user.follow", 12, 13, true),
    ];
    writer.write_all(unapplied).await;

    assert_eq!(
        ids(&reader.users_of("post.like", 1, &fresh).await.ok()),
        [1]
    );
    assert_eq!(
        ids(&reader.items_of("post.like", 2, &fresh).await.ok()),
        [2]
    );
    assert_eq!(reader.totals(3).await.ok()["counts"]["post"]["like"], 1);
    let (followed, mutual) = (Listing::new().followed_by(13), Listing::new().mutual());
    let replies = tokio::join!(
        reader.users_of("post.like", 10, &fresh),
        reader.items_of("post.like", 11, &fresh),
        reader.totals(11),
        reader.users_of("post.like", 1, &followed),
        reader.items_of("user.follow", 12, &mutual),
        reader.ranking("post.like", &fresh),
    );
    for reply in <[_; 6]>::from(replies) {
        reply.problem(503);
    }
}

#[tokio::test]
async fn the_client_pages_and_ranks_whatever_the_ids() {
    let kinds = "[kinds.user.actions.follow]\nrankings = true";
    let setup = Installation::shared().setting("user_ids = \"text\"");
    let likes = setup.kinds(kinds).start().await;
    let client = likes.api(0).client();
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
    let hour = Listing::new().window(Duration::from_hours(1));
    let top = client
        .ranking("user", "follow", &hour)
        .await
        .unwrap()
        .entries;
    assert_eq!((top[0].item.as_str(), top[0].count), ("x,y", 2));
    let dots = client.totals("..", &Listing::new()).await.unwrap_err();
    assert!(dots.to_string().contains("cannot hold"), "{dots}");
}
