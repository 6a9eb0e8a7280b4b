//! counter-consumer dies or stalls at the worst moment, or is given what it cannot use.

use futures_util::StreamExt;
use like_testkit::{Hold, Installation, POSTS, Proxy, Stores, eventually, eventually_eq};
use serde_json::json;

use super::{Links, Neighbour};
use crate::crowd::Crowd;
use crate::status::{reports, shows};
use crate::toggles::{state, write};

/// The class and method numbers of AMQP's `basic.ack`.
const ACK: [u8; 4] = [0, 60, 0, 80];

#[tokio::test]
async fn a_write_is_applied_once_though_its_consumer_died_before_the_ack_and_it_comes_again() {
    let mut links = Links::to(&Stores::shared()).await;
    let mut likes = Installation::shared().consumers(0).prepare().await;
    likes.add_consumer(&links.stores());
    likes.start().await;
    let api = likes.api(0);

    let ack = links.broker.hold_at(ACK);
    api.like("post", 1, 424_242).await.ok();
    shows(&api, json!({ "/applied": 1 })).await;
    ack.reached().await;
    likes.consumers[0].kill().await;
    links.broker.cut().await;
    links.broker.restore().await.unwrap();

    let neighbour = Neighbour::of(&likes).await;
    let queue = neighbour.ledger_queue.as_str().into();
    let (options, none) = Default::default();
    let consume = neighbour
        .channel
        .basic_consume(queue, "".into(), options, none);
    let mut deliveries = consume.await.unwrap();
    let like = loop {
        let delivery = tokio::time::timeout(like_testkit::PATIENCE, deliveries.next()).await;
        let delivery = delivery.unwrap().unwrap().unwrap();
        if String::from_utf8_lossy(&delivery.data).contains("424242") {
            break delivery;
        }
    };
    assert!(like.redelivered);
    neighbour.connection.close(200, "".into()).await.unwrap();

    likes.start().await;
    api.unlike("post", 1, 424_242).await.ok();
    // And once more, now behind the write that undid it.
    Neighbour::of(&likes).await.send_to_ledger(&like.data).await;
    api.like("post", 2, 7).await.ok();
    shows(&api, json!({ "/settled": true, "/applied": 3 })).await;
    assert_eq!(likes.post_count(1).await, Some(0));
    let edges = format!("SELECT count(*) FROM {}.edges", likes.namespace);
    assert_eq!(likes.number(&edges).await, Some(1));
}

#[tokio::test]
async fn a_consumer_that_stalls_in_the_middle_of_a_copy_does_not_keep_the_ledger_locked() {
    let links = Links::to(&Stores::shared()).await;
    let mut likes = Installation::shared().consumers(0).prepare().await;
    likes.add_consumer(&links.stores());
    likes.start().await;
    let api = likes.api(0);

    let rows = links.postgres.hold_at("424242");
    api.like("post", 1, 424_242).await.ok();
    rows.reached().await;
    // The proxy keeps the connection open, as when the consumer's machine drops off the network.
    likes.consumers[0].kill().await;
    likes.start().await;

    shows(&api, json!({ "/settled": true, "/applied": 1 })).await;
    assert_eq!(likes.post_count(1).await, Some(1));
}

#[tokio::test]
async fn unreadable_messages_are_set_aside_and_reported_and_the_rest_go_on() {
    let likes = Installation::shared().start().await;
    let (api, neighbour) = (likes.api(0), Neighbour::of(&likes).await);
    let mut crowd = Crowd::on(&likes).await;

    let bodies: [&[u8]; 4] = [b"", br#"{"hello":1}"#, b"\x01\x00\xff", &[0xff; 200_000]];
    for body in bodies {
        neighbour.send_to_ledger(body).await;
        crowd.gets_on().await;
    }
    crowd.finish(&likes).await;

    shows(&api, json!({ "/settled": true, "/set_aside": 4 })).await;
    let table = format!("{}.set_aside", likes.namespace);
    reports(&api, &table).await;
    let kept = format!(r#"SELECT count(*) FROM {table} WHERE body = '{{"hello":1}}'"#);
    assert_eq!(likes.number(&kept).await, Some(1));
}

/// [`POSTS`], with the column reached by way of a proxy.
async fn column_behind_proxy() -> (String, Proxy) {
    let proxy = Proxy::to(&Stores::shared().database_url).await.unwrap();
    let kinds = POSTS.replace(" }", &format!(", database_url = {:?} }}", proxy.url()));
    (kinds, proxy)
}

#[tokio::test]
async fn marks_merge_while_a_business_database_is_down_and_other_sinks_go_on() {
    let (kinds, mut business) = column_behind_proxy().await;
    let kinds = kinds + &POSTS.replace("post", "page");
    let mut likes = Installation::shared().kinds(&kinds).prepare().await;
    likes
        .sql("CREATE TABLE pages AS TABLE posts; ALTER TABLE pages ADD PRIMARY KEY (id)")
        .await;
    likes.start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    api.settle().await;

    business.cut().await;
    for user in 1..=8 {
        let writes = [("post", 1), ("post", 2), ("page", 1)];
        let writes = writes.map(|(kind, item)| write(kind, item, user, true));
        api.batch(&writes).await.ok();
        shows(&api, json!({ "/applied": 3 * user })).await;
    }
    eventually_eq(Some(8), || {
        likes.number("SELECT like_count FROM pages WHERE id = 1")
    })
    .await;
    eventually_eq(Some(8), || async {
        subscriber.counts("post.like").remove("2")
    })
    .await;
    // Eight transactions marked two posts each.
    eventually_eq(json!(["failing", 2]), || async {
        let sink = api.sink("post.like.column").await;
        json!([sink["state"], sink["pending"]])
    })
    .await;
    shows(&api, json!({ "/healthy": false, "/settled": false })).await;
    reports(&api, "post.like.column").await;
    assert_eq!(api.state("post", 1, 8).await.ok(), state(true, 8));

    business.restore().await.unwrap();
    shows(&api, json!({ "/settled": true, "/problems": [] })).await;
    let counts = (likes.post_count(1).await, likes.post_count(2).await);
    assert_eq!(counts, (Some(8), Some(8)));
}

/// A consumer that has read the count 3 of post 1, and whose `UPDATE` is held on its way.
struct Stalled {
    likes: Installation,
    update: Hold,
    _business: Proxy,
}

impl Stalled {
    /// Notes each fall of a count in a sequence, which no rollback undoes.
    const WATCH: &str = "
        CREATE SEQUENCE falls;
        CREATE FUNCTION note_fall() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT
            AS $$ BEGIN PERFORM nextval('falls'); RETURN NEW; END $$;
        CREATE TRIGGER falls BEFORE UPDATE ON posts FOR EACH ROW
            WHEN (NEW.like_count < OLD.like_count) EXECUTE FUNCTION note_fall()";

    async fn start() -> Self {
        let (kinds, business) = column_behind_proxy().await;
        let mut likes = Installation::shared().kinds(&kinds).start().await;
        likes.sql(Self::WATCH).await;
        // One element of a bigint array: its length, then its value.
        let update = business.hold_at([&8_i32.to_be_bytes()[..], &3_i64.to_be_bytes()].concat());
        let writes = [1, 2, 3].map(|user| write("post", 1, user, true));
        likes.api(0).batch(&writes).await.ok();
        update.reached().await;
        likes.add_consumer(&likes.stores.clone());
        Self {
            likes,
            update,
            _business: business,
        }
    }

    async fn goes_on_and_no_count_falls(mut self) {
        drop(self.update);
        let likes = &mut self.likes;
        likes.consumers[0].resume();
        likes.api(0).settle().await;
        // A graceful stop finishes the round in hand.
        assert!(likes.consumers[0].stop().await.success());
        assert_eq!(likes.post_count(1).await, Some(4));
        assert_eq!(
            likes.number("SELECT is_called::int FROM falls").await,
            Some(0)
        );
    }
}

#[tokio::test]
async fn a_consumer_paused_with_an_old_count_is_overtaken_and_cannot_write_it() {
    let mut stalled = Stalled::start().await;
    let likes = &mut stalled.likes;
    likes.consumers[0].pause();
    likes.consumers[1].start().await;
    likes.api(0).like("post", 1, 4).await.ok();
    eventually_eq(Some(4), || likes.post_count(1)).await;
    stalled.goes_on_and_no_count_falls().await;
}

#[tokio::test]
async fn a_consumer_that_lost_its_claim_but_not_its_row_lock_writes_before_the_next() {
    let mut stalled = Stalled::start().await;
    let likes = &mut stalled.likes;
    likes.api(0).like("post", 1, 4).await.ok();
    shows(&likes.api(0), json!({ "/applied": 4 })).await;
    let ledger = likes.namespace.clone();
    likes
        .sql(&format!(
            "SELECT pg_terminate_backend(pid) FROM pg_locks \
             WHERE locktype = 'advisory' AND classid = hashtext('{ledger}')::oid"
        ))
        .await;

    likes.start().await;
    let tried = format!(
        "SELECT count(*) + (SELECT like_count FROM posts WHERE id = 1) FROM {ledger}.held_marks"
    );
    eventually("the second consumer to try the row", || async {
        likes.number(&tried).await.filter(|&tried| tried > 0)
    })
    .await;
    stalled.goes_on_and_no_count_falls().await;
}
