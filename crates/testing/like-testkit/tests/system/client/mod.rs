//! The Rust client against the real service.

mod retries;

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::TryStreamExt;
use like_client::wire::{JobRequest, JobState, Repair, ToggleState, Verify, Written};
use like_client::{Client, Edge, Error, Feed, ItemRef, Listing, Tally, Write};
use like_testkit::{Installation, PATIENCE, POSTS, Proxy, encode};

const VIEWS: &str = "[kinds.post.actions.like]\n[kinds.post.actions.view]\ntype = 'tally'";

#[tokio::test]
async fn every_call_returns_its_typed_reply_whatever_the_ids() {
    let kinds =
        format!("{POSTS}\n[kinds.tag]\nids = \"text\"\nactions = {{ like = {{}}, save = {{}} }}");
    let setup = Installation::shared().setting("user_ids = \"text\"");
    let likes = setup.kinds(&kinds).start().await;
    let client = Client::new(&format!("{}/", likes.apis[0].url()), &likes.token).unwrap();
    assert!(!format!("{client:?}").contains(&likes.token));

    let ids = ["a/b?c#d", "50%2F", "x,y+z &", "赞👍", ".", ".."];
    for id in ids {
        let edge = Edge::new("tag", id, "like", id);
        let (active, changed, count) = (true, true, 1);
        let written = Written {
            active,
            changed,
            count,
        };
        assert_eq!(client.toggle(&edge, true).await.unwrap(), written);
        assert_eq!(
            client.state(&edge).await.unwrap(),
            ToggleState { active, count }
        );
        let raw = format!("/v1/items/tag?ids={0}&user={0}", encode(id));
        assert_eq!(
            likes.api(0).get(&raw).await.ok()["items"][0]["active"]["like"],
            true
        );
    }
    let feed = Feed::new("tag", ids).user(ids[2]).actions(&["like"]);
    let page = client.feed(&feed).await.unwrap();
    assert_eq!(page.len(), ids.len());
    for (item, id) in page.iter().zip(ids) {
        assert_eq!((item.id.as_str(), item.active["like"]), (id, id == ids[2]));
        assert_eq!(item.counts, BTreeMap::from([("like".into(), 1)]));
    }

    let post = |id, user| Edge::new("post", id, "like", user);
    let writes = [post("1", "u"), post("one", "u"), post("1", "v")];
    let writes = writes.map(|edge| Write::toggle(edge, true));
    let results = client.batch(&writes).await.unwrap();
    let bad = results[1].as_ref().unwrap_err().problem().unwrap();
    assert_eq!(bad.field.as_deref(), Some("writes[1].item"));
    assert_eq!(results[2].as_ref().unwrap().count, 2);
    assert_eq!(
        client.toggle(&post("1", "v"), false).await.unwrap().count,
        1
    );
    let items = [ItemRef::new("post", 1), ItemRef::new("tag", "..")];
    let page = client.lookup(Some("u"), &items).await.unwrap();
    assert_eq!(
        (page[0].active["like"], page[1].kind.as_deref()),
        (true, Some("tag"))
    );
    let page = client.lookup(None, &items).await.unwrap();
    assert_eq!((page[1].counts["like"], page[1].active.len()), (1, 0));

    likes.api(0).settle().await;
    assert_eq!(client.status().await.unwrap().applied, 9);
    let page = client.verify(&Verify::default()).await.unwrap();
    assert_eq!((page.compared, page.next.is_some()), (1, true));
    assert_eq!(client.repair(&Repair::default()).await.unwrap().compared, 1);
}

#[tokio::test]
async fn each_failure_is_an_error_that_says_whether_to_try_again() {
    let mut likes = Installation::shared().prepare().await;
    likes.apis[0].start().await;
    let client = Client::new(likes.apis[0].url(), &likes.token).unwrap();
    let edge = Edge::new("post", 1, "like", 7);

    let starting = client.toggle(&edge, true).await.unwrap_err();
    assert!(starting.is_transient());
    assert!(matches!(
        starting,
        Error::Problem {
            retry_after: Some(_),
            ..
        }
    ));
    let stranger = Client::new(likes.apis[0].url(), "wrong").unwrap();
    for (client, edge, status, field) in [
        (&client, Edge::new("post", "one", "like", 7), 400, "item"),
        (
            &client,
            Edge::new("post", "..", "like", 7),
            400,
            "writes[0].item",
        ),
        (&client, Edge::new("poem", 1, "like", 7), 404, "kind"),
        (&stranger, edge.clone(), 401, "Authorization"),
    ] {
        let error = client.toggle(&edge, true).await.unwrap_err();
        let problem = error.problem().unwrap();
        assert_eq!(
            (problem.status, problem.field.as_deref()),
            (status, Some(field))
        );
        assert!(!error.is_transient());
    }

    let proxy = Proxy::to(likes.apis[0].url()).await.unwrap();
    proxy.silence();
    let hasty = Client::new(&proxy.url(), &likes.token).unwrap();
    let hasty = hasty.with_timeout(Duration::from_millis(100));
    assert!(matches!(hasty.state(&edge).await, Err(Error::Timeout(_))));
    likes.apis[0].kill().await;
    assert!(matches!(
        client.state(&edge).await,
        Err(Error::Transport(_))
    ));
    assert!(matches!(
        Client::new("localhost:80", "t"),
        Err(Error::Setup(_))
    ));
}

#[tokio::test]
async fn a_tally_counts_once_for_each_key_whatever_the_key_and_the_item() {
    let kinds = format!("[kinds.post]\nids = 'text'\n{VIEWS}");
    let likes = Installation::shared().kinds(&kinds).start().await;
    let client = likes.api(0).client();

    for item in ["a/b", ".."] {
        let view = || Tally::new("post", item, "view").user(7);
        let (same, keyless) = (view(), view().without_key());
        for (tally, count) in [
            (&same, 1),
            (&same, 1),
            (&view(), 2),
            (&keyless, 3),
            (&keyless, 4),
            (&view().key("k"), 5),
            (&view().key("k "), 6),
            (&view().key("赞\n"), 7),
            (&view().key("k"), 7),
        ] {
            assert_eq!(client.tally(tally).await.unwrap().count, count, "{tally:?}");
        }
        let writes = [same, view()].map(Write::Tally);
        let results = client.batch(&writes).await.unwrap().into_iter();
        let counts: Vec<_> = results.map(|result| result.unwrap().count).collect();
        assert_eq!(counts, [7, 8]);
    }
}

#[tokio::test]
async fn long_lists_and_feeds_come_whole_and_a_job_is_followed_to_its_end() {
    let kinds = "[kinds.post]\nids = 'text'\nactions.like = {}";
    let likes = Installation::shared()
        .setting(crate::jobs::SHORT_MARGIN)
        .kinds(kinds)
        .start()
        .await;
    let client = likes.api(0).client();
    let ids: Vec<_> = (0..1200).map(|n| format!("{n:赞>50}")).collect();
    let like = |id, user| Write::toggle(Edge::new("post", id, "like", user), true);
    let mut writes: Vec<_> = ids[..25].iter().map(|id| like(id, 7)).collect();
    writes.extend((8..20).map(|user| like(&ids[0], user)));
    client.batch(&writes).await.unwrap();

    // Spawning shows that the futures and streams are Send.
    let tens = Listing::new().limit(10);
    let items = client.all_items_of(7, "post", "like", &tens);
    let items: Vec<_> = tokio::spawn(items.try_collect()).await.unwrap().unwrap();
    let mut items: Vec<_> = items.iter().map(|entry| entry.item.as_str()).collect();
    items.sort_by_key(|id| ids.iter().position(|known| known == id));
    assert_eq!(items, ids[..25]);
    let users = client.all_users_of("post", &ids[0], "like", &tens);
    assert_eq!(users.try_collect::<Vec<_>>().await.unwrap().len(), 13);
    let unknown = client.all_users_of("poem", 1, "like", &tens);
    let unknown = unknown.try_collect::<Vec<_>>().await.unwrap_err();
    assert_eq!(unknown.problem().unwrap().status, 404);

    let (feed, reader) = (Feed::new("post", &ids).user(7), client.clone());
    let page = tokio::spawn(async move { reader.feed(&feed).await });
    let page = page.await.unwrap().unwrap();
    assert!(page.iter().map(|item| item.id.as_str()).eq(&ids));
    assert_eq!(page.iter().filter(|item| item.active["like"]).count(), 25);

    let users = vec!["7".into()];
    let job = client.start_job(&JobRequest::EraseUsers { users }).await;
    let job = client.wait_for_job(&job.unwrap().id).await.unwrap();
    assert_eq!((job.state, job.changed), (JobState::Done, 25));
    let missing = client.wait_for_job("none").await.unwrap_err();
    assert_eq!(missing.problem().unwrap().status, 404);
}

#[tokio::test]
async fn a_feed_is_unknown_and_never_zero_when_the_service_cannot_answer() {
    let likes = Installation::shared().start().await;
    likes.api(0).like("post", 1, 7).await.ok();
    let mut proxy = Proxy::to(likes.apis[0].url()).await.unwrap();
    let client = Client::new(&proxy.url(), &likes.token).unwrap();
    let client = client.with_timeout(Duration::MAX);
    let feed = Feed::new("post", [1, 2]);

    let page = client.feed_or_unknown(&feed, PATIENCE).await;
    let counts = page.items.iter().flatten().map(|item| item.counts["like"]);
    assert_eq!(counts.collect::<Vec<_>>(), [1, 0]);
    assert!(page.error.is_none());
    let anonymous = Client::anonymous(&proxy.url()).unwrap();
    let page = anonymous.feed_or_unknown(&feed, PATIENCE).await;
    assert_eq!(page.items, [None, None]);
    assert_eq!(page.error.unwrap().problem().unwrap().status, 401);

    proxy.silence();
    let page = client
        .feed_or_unknown(&feed, Duration::from_millis(50))
        .await;
    assert_eq!(page.items, [None, None]);
    assert!(matches!(page.error, Some(Error::Timeout(_))));
    proxy.cut().await;
    let items = [ItemRef::new("post", 1)];
    let page = client.lookup_or_unknown(None, &items, PATIENCE).await;
    assert_eq!(page.items, [None]);
    assert!(matches!(page.error, Some(Error::Transport(_))));
}
