//! Epochs, the lease, the relay's progress, the block list and the job journal.

use std::time::Duration;

use super::{EPOCH, HOUR, Partition, START, item, like, plain};
use crate::{BlockList, Cursors, Lease, RedisConnection, StoreError};

async fn assert_untrusted(redis: &mut RedisConnection) {
    let (post, write) = (item("post.like", 1), like(1, 1));
    let errors = [
        redis.write(&[plain(&write)], 0, 100).await.err(),
        redis.read(0, &[], HOUR).await.err(),
        redis.load(START, &[]).await.err(),
        redis.begin_load(&post, START).await.err(),
        redis.touch(std::slice::from_ref(&post)).await.err(),
        redis.evict_items(&[&post], START).await.err(),
        redis.invalidate(&[&post], HOUR).await.err(),
        redis.compare(&[(&post, Vec::new())]).await.err(),
        redis.note_repair().await.err(),
        redis.begin_item_filter(64, 1).await.err(),
        redis
            .replace_block_list(1, &BlockList::default())
            .await
            .err(),
        redis.announce(Cursors::default(), 0, false).await.err(),
        redis.degrade("one").await.err(),
        redis.advance(START, 0, 0).await.err(),
        redis.end_epoch(START).await.err(),
    ];
    let is_untrusted = |error: &Option<_>| matches!(error, Some(StoreError::Untrusted));
    assert!(errors.iter().all(is_untrusted), "{errors:?}");
}

fn bid(instance: &str, has_broker: bool) -> Lease<'_> {
    Lease {
        instance,
        has_broker,
        has_ledger: true,
        is_staying: true,
        term: HOUR,
    }
}

async fn wins(redis: &mut RedisConnection, bid: Lease<'_>) -> bool {
    redis.renew_lease(bid).await.unwrap().holder
}

#[tokio::test]
async fn a_call_in_another_epoch_is_refused() {
    let partition = Partition::open().await;
    let other = partition.store.at(EPOCH + 1);
    assert_untrusted(&mut other.connection().await.unwrap()).await;
}

#[tokio::test]
async fn a_primary_with_a_new_replication_id_does_not_trust_the_epoch() {
    let mut partition = Partition::open().await;
    let meta = ["HSET", "likes:{0}:meta", "primary", "0123abcd"];
    partition.server.command::<()>(&meta).await.unwrap();
    assert_untrusted(&mut partition.redis).await;
    assert!(!partition.redis.state().await.unwrap().trusted);
    assert!(!partition.redis.install(EPOCH, 7).await.unwrap());
}

#[tokio::test]
async fn an_epoch_is_ended_only_at_its_head() {
    let mut partition = Partition::open().await;
    assert!(!partition.redis.end_epoch(START - 1).await.unwrap());
    assert!(partition.redis.end_epoch(START).await.unwrap());
    assert_untrusted(&mut partition.redis).await;
}

#[tokio::test]
async fn the_next_epoch_needs_the_first_token_and_retires_the_old_keys() {
    let mut partition = Partition::open().await;
    partition.load(&item("post.like", 1), 0, &[]).await;
    partition.write(&[like(1, 1)]).await.unwrap();
    let (redis, next) = (&mut partition.redis, EPOCH + 100);
    assert_eq!(redis.token(EPOCH, u128::MAX).await.unwrap(), u128::MAX);
    assert_eq!(redis.token(EPOCH, 9).await.unwrap(), u128::MAX);
    assert!(!redis.install(next, 9).await.unwrap());
    assert!(redis.install(next, u128::MAX).await.unwrap());
    let state = redis.state().await.unwrap();
    assert_eq!((state.epoch, state.head), (next, next - 1));

    redis.sweep().await.unwrap();
    let keys: Vec<String> = partition.server.command(&["KEYS", "*"]).await.unwrap();
    assert_eq!(keys, ["likes:{0}:meta"]);
}

#[tokio::test]
async fn the_lease_passes_only_to_a_healthier_instance_or_when_its_holder_resigns() {
    let mut partition = Partition::open().await;
    let redis = &mut partition.redis;
    assert!(wins(redis, bid("one", false)).await);
    assert!(!wins(redis, bid("two", false)).await);
    assert!(wins(redis, bid("two", true)).await);
    assert!(wins(redis, bid("two", true)).await);
    redis.resign("one").await.unwrap();
    assert!(!wins(redis, bid("one", true)).await);
    redis.resign("two").await.unwrap();
    assert!(wins(redis, bid("one", false)).await);
}

#[tokio::test]
async fn replies_are_released_by_a_confirm_or_by_the_lease_holder_degrading() {
    let mut partition = Partition::open().await;
    partition.load(&item("post.like", 1), 0, &[]).await;
    partition.write(&[like(1, 1), like(1, 2)]).await.unwrap();
    let (redis, log, events) = (&mut partition.redis, START + 1, START);
    let cursors = Cursors { log, events };
    redis.announce(cursors, 2, false).await.unwrap();
    assert_eq!(redis.safe(0, Duration::ZERO).await.unwrap(), Some(log));

    assert!(wins(redis, bid("one", false)).await);
    assert_eq!(redis.degrade("two").await.unwrap(), log);
    assert_eq!(redis.degrade("one").await.unwrap(), START + 2);
    assert!(redis.state().await.unwrap().degraded);
    redis.announce(Cursors::default(), 1, true).await.unwrap();
    let state = redis.state().await.unwrap();
    assert_eq!((state.confirmed, state.refused_events), (log, 3));
    assert!(!state.degraded);

    // The outbox keeps writes whose events have not been published.
    redis.advance(START + 2, START + 2, 0).await.unwrap();
    assert_eq!(partition.outbox(START).await.len(), 2);
}

#[tokio::test]
async fn the_block_list_takes_a_change_only_on_top_of_the_version_before() {
    let mut partition = Partition::open().await;
    let redis = &mut partition.redis;
    let users = |erased, suspended| BlockList { erased, suspended };
    let (first, second) = (users(vec!["1"], vec![]), users(vec![], vec!["2"]));
    redis.replace_block_list(5, &first).await.unwrap();
    assert!(
        !redis
            .update_block_list((6, 7), &second, true)
            .await
            .unwrap()
    );
    assert!(
        redis
            .update_block_list((5, 6), &second, true)
            .await
            .unwrap()
    );
    redis
        .replace_block_list(4, &BlockList::default())
        .await
        .unwrap();
    let both = (6, vec!["1".into(), "2".into()], vec!["1".into()]);
    assert_eq!(redis.block_list_newer_than(5).await.unwrap(), Some(both));

    assert!(
        redis
            .update_block_list((6, 7), &first, false)
            .await
            .unwrap()
    );
    let rest = (7, vec!["2".into()], vec![]);
    assert_eq!(redis.block_list_newer_than(6).await.unwrap(), Some(rest));
    assert_eq!(redis.block_list_newer_than(7).await.unwrap(), None);
}

#[tokio::test]
async fn the_end_of_a_job_replaces_its_start_in_the_journal() {
    let mut partition = Partition::open().await;
    let redis = &mut partition.redis;
    for (record, ended) in [("started", false), ("ended", true), ("late", false)] {
        redis.record_job("job", record, ended).await.unwrap();
    }
    assert_eq!(redis.job_records().await.unwrap(), ["ended"]);
}
