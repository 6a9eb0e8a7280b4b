//! What used to stop the ledger for good.

use std::fs;

use like_client::{Tally, Write};
use like_testkit::{Installation, Proxy, Stores, eventually_eq};
use serde_json::json;

use super::own_database;
use crate::jobs;
use crate::likectl::{Run, likectl};
use crate::status::{logs, shows};

/// The class and method numbers of AMQP's `basic.consume`.
const CONSUME: [u8; 4] = [0, 60, 0, 20];

#[tokio::test]
async fn a_subscription_that_the_broker_answers_too_late_does_not_keep_the_ledger_queue() {
    let mut likes = Installation::shared().start().await;
    likes.consumers[0].stop().await;
    let broker = Proxy::to(&likes.stores.amqp_url).await.unwrap();
    let subscription = broker.hold_at(CONSUME);
    let stores = Stores {
        amqp_url: broker.url(),
        ..likes.stores.clone()
    };
    likes.add_consumer(&stores).start().await;
    subscription.reached().await;
    logs(&likes.consumers[1], &["RabbitMQ did not answer in time"]).await;
    // The late subscription becomes the active one: at once, or when the idle consumer next connects.
    drop(subscription);
    let answered = broker.bytes_from_server();
    let has_connected_again = || async { broker.bytes_from_server() > answered + 1200 };
    eventually_eq(true, has_connected_again).await;

    let api = likes.api(0);
    api.like("post", 1, 7).await.ok();
    api.settle().await;
    assert_eq!(likes.post_count(1).await, Some(1));
}

#[tokio::test]
async fn batches_that_are_too_slow_for_the_ledger_shrink_until_they_fit() {
    let mut likes = Installation::shared().start().await;
    let (api, ledger) = (likes.api(0), likes.namespace.clone());
    likes.consumers[0].stop().await;
    jobs::like_all(&api, 1..4, 0..1000).await;
    // A slow disk, without the wait: Postgres cancels any statement that adds over 100 edges.
    let slow_disk = format!(
        "CREATE FUNCTION slow_disk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF (SELECT count(*) FROM added) > 100 THEN RAISE query_canceled; END IF;
             RETURN NULL;
         END $$;
         CREATE TRIGGER slow_disk AFTER INSERT ON {ledger}.edges REFERENCING NEW TABLE AS added
         EXECUTE FUNCTION slow_disk()"
    );
    likes.sql(&slow_disk).await;

    likes.start().await;
    shows(&api, json!({ "/settled": true, "/applied": 3000 })).await;
    assert_eq!(likes.ledger_rows("edges", "true").await, 3000);
    assert_eq!(likes.post_count(3).await, Some(1000));
}

#[tokio::test]
async fn text_ids_are_refused_at_start_if_the_database_cannot_store_them_all() {
    let stores = own_database("TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'").await;
    let text_ids = "[kinds.tag]\nids = \"text\"\n[kinds.tag.actions.like]\n";
    let mut likes = Installation::on(stores).kinds(text_ids).prepare().await;
    let check = likectl(&likes, "check").await.exits(1);
    check.says("LATIN1").says("kinds.tag.ids");
    for service in likes.services() {
        let refusal = service.refusal().await;
        assert!(refusal.contains("LATIN1"), "{refusal}");
    }

    likes.edit_config("\"text\"", "\"int\"");
    likes.start().await;
    likes.api(0).like("tag", 1, 7).await.ok();
    likes.api(0).settle().await;
}

#[tokio::test]
async fn a_tally_stops_at_the_largest_total_and_later_writes_go_on() {
    const LARGEST: i64 = (1 << 53) - 1;
    let kinds = "[kinds.post.actions.like]\n[kinds.post.actions.view]\ntype = \"tally\"\n";
    let likes = Installation::shared().kinds(kinds).start().await;
    let (api, file) = (likes.api(0), likes.directory().join("views.csv"));
    fs::write(&file, format!("item,count\n1,{LARGEST}\n")).unwrap();
    let import = likes.likectl(&["import", "post.view", file.to_str().unwrap()]);
    Run::of(import).await.exits(0);

    let view = Write::Tally(Tally::new("post", 1, "view"));
    let reply = api.write(view).await.ok();
    assert_eq!(reply["count"], LARGEST);
    assert_eq!(reply["changed"], false);
    api.like("post", 1, 7).await.ok();
    shows(&api, json!({ "/settled": true, "/set_aside": 0 })).await;
    assert_eq!(likes.ledger_rows("edges", "true").await, 1);
}

#[tokio::test]
async fn every_table_can_be_changed_in_a_database_that_publishes_all_tables() {
    let mut likes = Installation::on(own_database("").await).prepare().await;
    likes.sql("CREATE PUBLICATION cdc FOR ALL TABLES").await;
    likes.start().await;
    let (api, ledger) = (likes.api(0), &likes.namespace);
    // Postgres refuses this on a table without a replica identity, even if no row matches.
    let delete_from_each = format!(
        "DO $$ DECLARE name text; BEGIN
             FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = '{ledger}' LOOP
                 EXECUTE format('DELETE FROM {ledger}.%I WHERE false', name);
             END LOOP;
         END $$"
    );
    likes.sql(&delete_from_each).await;

    api.like("post", 1, 7).await.ok();
    jobs::run(&api, json!({ "type": "suspend_users", "users": [7] })).await;
    let expired = format!("INSERT INTO {ledger}.tally_keys VALUES (0, 1, '1', '7')");
    likes.sql(&expired).await;
    eventually_eq(0, || likes.ledger_rows("tally_keys", "true")).await;
    api.settle().await;
    assert_eq!(likes.post_count(1).await, Some(0));
}

#[tokio::test]
async fn queries_that_timed_out_behind_a_lock_do_not_keep_their_connections() {
    let likes = Installation::on(own_database("").await).start().await;
    let api = likes.api(0);
    let mut holder = likes.database.begin().await.unwrap();
    let lock = format!("LOCK {0}.partitions, {0}.set_aside", likes.namespace);
    let lock = sqlx::raw_sql(sqlx::AssertSqlSafe(lock));
    lock.execute(&mut *holder).await.unwrap();
    shows(&api, json!({ "/stores/postgres/state": "away" })).await;

    // The polls of the ledger give up after 3 s at most, and each then opens a new connection.
    let waiting = "FROM pg_stat_activity WHERE datname = current_database() \
                   AND wait_event_type = 'Lock' AND query ~ '([*] FROM partitions|FROM .partitions.) ORDER BY'";
    let oldest = format!("SELECT date_part('epoch', now() - min(query_start)) {waiting}");
    for _ in 0..4 {
        api.status().await;
        assert!(likes.number(&oldest).await < Some(6));
    }
    holder.rollback().await.unwrap();
    shows(&api, json!({ "/healthy": true })).await;
}
