//! What the random runs do not reach: stored formats, limits, expiry, large items and repairs.

use std::time::Duration;

use like_core::{ActionName, NUMBERS, Op, Write};
use like_testkit::Redis;

use super::{EPOCH, HOUR, NEVER, Partition, START, id, item, like, plain};
use crate::{Attempt, Command, Held, LoadAttempt, Mode, Outcome, Probe, StoreError, WriteStatus};

fn changed(count: i64) -> Attempt {
    Attempt::Done(Outcome {
        write_status: WriteStatus::Changed,
        active: true,
        count,
    })
}

fn view(user: u32, once_per: u64) -> Write {
    let request = None;
    let op = Op::Add { once_per, request };
    Write::new(item("post.view", 1), Some(id(user)), op)
}

fn key(name: &str) -> String {
    format!("likes:{{0}}:{EPOCH}:{name}")
}

async fn size_of(server: &Redis, command: &str, name: &str) -> i64 {
    server.command(&[command, &key(name)]).await.unwrap()
}

/// Instances of two versions share these during a rolling upgrade.
#[tokio::test]
async fn the_outbox_the_records_and_the_tombstones_keep_their_stored_formats() {
    let mut partition = Partition::open().await;
    let (up, down) = (item("post.up", 1), item("post.down", 1));
    partition.load(&up, 0, &[]).await;
    partition.load(&down, 3, &["7"]).await;
    let (vote, cold) = (Write::toggle(up.clone(), id(7), true), like(1, 7));
    let votes = [up.action, down.action];
    let stored = crate::StoredEdge {
        position: START,
        active: vec![false, true],
    };
    let in_group = Command {
        rivals: &votes,
        stored: Some(&stored),
        ..plain(&vote)
    };
    let look = Command {
        mode: Mode::ReadOnly,
        ..in_group
    };
    let commands = [in_group, in_group, plain(&cold), look];
    partition.redis.write(&commands, START, 100).await.unwrap();

    let server = &partition.server;
    let stream = server.command(&["XRANGE", &key("outbox"), "-", "+"]).await;
    let [(version, fields)]: [(String, Vec<Vec<u8>>); 1] = stream.unwrap();
    assert_eq!(version, format!("{}-0", START + 3));
    let groups: [&[ActionName]; 1] = [&votes];
    let writes = like_core::encode(&(&groups[..], &[&vote, &vote, &cold, &vote][..]));
    let outcomes = [(129, 2.0), (1, 1.0), (0, 1.0), (2, 0.0), (6, 1.0)]
        .map(|(code, count): (u8, f64)| [&[code][..], &count.to_le_bytes()].concat())
        .concat();
    let expected: [&[u8]; 5] = [b"writes", &writes, b"outcomes", &outcomes, b"at"];
    assert_eq!(fields[..5], expected);

    let (set, at) = (key("post.down:1"), str::from_utf8(&fields[5]).unwrap());
    let used = at.parse::<i64>().unwrap() / 1000;
    let record: Vec<u8> = (server.command(&["HGET", &key("items"), &set]).await).unwrap();
    let expected = [2, START + 1, used, -1, 2].map(|field| (field as f64).to_le_bytes());
    assert_eq!(record, expected.concat());
    let tombstone = ["ZSCORE", &key("removals"), &format!("{set}\n7")];
    let left_at: f64 = server.command(&tombstone).await.unwrap();
    assert_eq!(left_at as i64, START + 1);
}

#[tokio::test]
async fn the_largest_batch_is_written_and_read_in_one_call() {
    let mut partition = Partition::open().await;
    let filter = partition.redis.begin_item_filter(4096, 1).await.unwrap();
    partition.redis.finish_item_filter(filter).await.unwrap();
    let size = crate::RedisConnection::MAX_BATCH;
    let likes: Vec<_> = (0..size as u32).map(|n| like(n, n)).collect();
    let attempts = partition.write(&likes).await.unwrap();
    assert_eq!(attempts, vec![changed(1); size]);

    let probes = likes.iter().map(|write| Probe {
        item: &write.item,
        user: write.user.as_ref(),
        members_up_to: 0,
    });
    let probes: Vec<_> = probes.collect();
    let read = partition.redis.read(0, &probes, HOUR).await.unwrap();
    let active = (read.readings.iter()).filter(|held| held.reading().is_some_and(|r| r.active));
    assert_eq!(active.count(), size);
}

#[tokio::test]
async fn a_full_backlog_refuses_writes_until_the_ledger_catches_up() {
    let mut partition = Partition::open().await;
    partition.load(&item("post.like", 1), 0, &[]).await;
    partition.write(&[like(1, 1), like(1, 2)]).await.unwrap();
    let (redis, third) = (&mut partition.redis, like(1, 3));
    let refused = redis.write(&[plain(&third)], 0, 2).await;
    assert!(matches!(refused, Err(StoreError::Backlog)));

    redis.advance(START + 1, 0, 0).await.unwrap();
    let written = redis.write(&[plain(&third)], 0, 2).await.unwrap();
    assert_eq!(written.attempts, [changed(3)]);
}

#[tokio::test]
async fn a_conditional_write_conflicts_if_the_outbox_since_its_decision_is_trimmed() {
    let mut partition = Partition::open().await;
    partition.load(&item("post.like", 1), 0, &[]).await;
    partition.write(&[like(1, 1)]).await.unwrap();
    let (redis, other_user, head) = (&mut partition.redis, like(1, 2), START + 1);
    let (log, events) = (head, head);
    let cursors = crate::Cursors { log, events };
    redis.announce(cursors, 0, false).await.unwrap();
    redis.advance(head, head, 0).await.unwrap();

    let conditional = [Command {
        mode: Mode::Conditional,
        ..plain(&other_user)
    }];
    for (since, expected) in [(START, Attempt::Conflict), (head, changed(2))] {
        let written = redis.write(&conditional, since, 100).await.unwrap();
        assert_eq!(written.attempts, [expected]);
    }
    assert!(redis.read(START, &[], HOUR).await.unwrap().tail.is_none());
}

#[tokio::test]
async fn a_tally_stops_at_the_largest_exact_number() {
    let mut partition = Partition::open().await;
    let (tally, largest) = (item("post.view", 1), NUMBERS.end - 1);
    partition.load(&tally, 0, &[]).await;
    let raise = Write::new(tally.clone(), None, Op::Raise(largest - 1));
    let writes = [raise, view(1, 0), view(2, 0)];
    partition.write(&writes).await.unwrap();
    let entries = partition.outbox(START).await;
    let results: Vec<_> = entries.iter().map(|e| (e.changed, e.count)).collect();
    let expected = [(true, largest - 1), (true, largest), (false, largest)];
    assert_eq!(results, expected);
}

#[tokio::test]
async fn a_tally_counts_a_user_again_after_expiry_and_drops_expired_keys() {
    let mut partition = Partition::open().await;
    let keys = ["1000", "1", "1000", "2", NEVER, "3"];
    partition.load(&item("post.view", 1), 3, &keys).await;
    let views = [view(1, 60_000), view(3, 60_000)];
    partition.write(&views).await.unwrap();
    assert!(!partition.redis.expire().await.unwrap());
    assert_eq!(size_of(&partition.server, "ZCARD", "post.view:1").await, 2);
    let again = partition.write(&[view(2, 60_000)]).await.unwrap();
    assert_eq!(again, [changed(5)]);
}

#[tokio::test]
async fn a_write_lists_its_tally_for_expiry_and_a_repeat_does_not_extend_that() {
    let mut partition = Partition::open().await;
    partition.load(&item("post.view", 1), 0, &[]).await;
    let views = [view(1, 900_000), view(2, 60_000), view(2, 500_000)];
    partition.write(&views).await.unwrap();
    let (server, tally) = (&partition.server, key("post.view:1"));
    let next: f64 = (server.command(&["ZSCORE", &key("expiring"), &tally]).await).unwrap();
    let first: f64 = server.command(&["ZSCORE", &tally, "2"]).await.unwrap();
    assert_eq!(next, first);
}

#[tokio::test]
async fn a_set_is_listed_as_large_from_2000_members_until_it_is_evicted() {
    let mut partition = Partition::open().await;
    let users: Vec<_> = (1..=2000).map(|user| user.to_string()).collect();
    let users: Vec<_> = users.iter().map(String::as_str).collect();
    let (grown, loaded) = (item("post.like", 1), item("post.like", 2));
    assert_eq!(partition.load(&grown, 1999, &users[1..]).await, Some(0));
    assert_eq!(size_of(&partition.server, "SCARD", "large").await, 0);
    partition.write(&[like(1, 1)]).await.unwrap();
    assert_eq!(partition.load(&loaded, 2500, &users).await, Some(500));
    assert_eq!(size_of(&partition.server, "SCARD", "large").await, 2);

    let sample = partition.redis.sample(100).await.unwrap();
    assert_eq!(Vec::from_iter(sample.iter().map(|s| s.size)), [2000, 2000]);
    let redis = &mut partition.redis;
    redis.evict(&sample, START, true).await.unwrap();
    assert!(redis.state().await.unwrap().crowded);
    let resident = redis.are_resident(&[grown, loaded]).await.unwrap();
    assert_eq!(resident, [true, false]);
    assert_eq!(size_of(&partition.server, "SCARD", "large").await, 1);
}

#[tokio::test]
async fn one_instance_at_a_time_loads_a_large_tally_in_chunks() {
    let mut partition = Partition::open().await;
    let (redis, tally) = (&mut partition.redis, item("post.view", 1));
    let LoadAttempt::Locked(lock) = redis.begin_load(&tally, START).await.unwrap() else {
        panic!("the first caller gets the lock");
    };
    let second = redis.begin_load(&tally, START).await.unwrap();
    assert!(matches!(second, LoadAttempt::Busy));
    let mut staging = redis.staging(1);
    redis.stage(&mut staging, &[NEVER, "1"]).await.unwrap();
    redis.stage(&mut staging, &[NEVER, "2"]).await.unwrap();
    redis.finish_load(&lock, &staging, 9, START).await.unwrap();
    let third = redis.begin_load(&tally, START).await.unwrap();
    assert!(matches!(third, LoadAttempt::Resident));

    let views = [view(2, 60_000), view(3, 60_000)];
    assert_eq!(partition.write(&views).await.unwrap()[1], changed(10));
}

#[tokio::test]
async fn a_set_that_lost_a_member_is_found_by_comparing_and_is_loaded_again() {
    let mut partition = Partition::open().await;
    let (post, cold) = (item("post.like", 1), item("post.like", 2));
    partition.load(&post, 2, &["1", "2"]).await;
    let damage = ["SREM", &key("post.like:1"), "2"];
    partition.server.command::<()>(&damage).await.unwrap();

    let asked = [(&cold, vec!["3"]), (&post, vec!["1", "2"])];
    let sets = partition.redis.compare(&asked).await.unwrap().sets;
    let [None, Some(set)] = &sets[..] else {
        panic!("only the second item is resident: {sets:?}");
    };
    assert_eq!(
        (set.count, set.size, set.lacks.concat()),
        (2, 1, "2".into())
    );
    let third = [like(1, 3)];
    assert_eq!(partition.write(&third).await.unwrap(), [Attempt::Cold]);
    partition.load(&post, 2, &["1", "2"]).await;
    assert_eq!(partition.write(&third).await.unwrap(), [changed(3)]);
}

#[tokio::test]
async fn an_invalidated_item_is_read_but_neither_written_nor_loaded_until_it_is_evicted() {
    let mut partition = Partition::open().await;
    let (post, second) = (item("post.like", 1), [like(1, 2)]);
    partition.load(&post, 1, &["1"]).await;
    assert_eq!(partition.redis.invalidate(&[&post], HOUR).await.unwrap(), 0);
    let touched = std::slice::from_ref(&post);
    partition.redis.touch(touched).await.unwrap();
    partition.load(&post, 1, &["1"]).await;
    assert_eq!(partition.write(&second).await.unwrap(), [Attempt::Cold]);
    assert_eq!(partition.read(&post).await.unwrap().count(), Some(1));

    partition.redis.evict_items(&[&post], START).await.unwrap();
    partition.redis.note_repair().await.unwrap();
    assert_eq!(partition.read(&post).await.unwrap(), Held::Nothing);
    let read = partition.redis.read(0, &[], Duration::ZERO).await.unwrap();
    assert_eq!(read.repairs, 1);
    partition.load(&post, 1, &["1"]).await;
    assert_eq!(partition.write(&second).await.unwrap(), [changed(2)]);
}

#[tokio::test]
async fn an_item_filter_is_trusted_only_once_its_own_builder_has_finished_it() {
    let mut partition = Partition::open().await;
    let post = item("post.like", 1);
    let replaced = partition.redis.begin_item_filter(64, 1).await.unwrap();
    let current = partition.redis.begin_item_filter(64, 2).await.unwrap();
    partition.redis.finish_item_filter(replaced).await.unwrap();
    assert_eq!(partition.read(&post).await.unwrap(), Held::Nothing);
    partition.redis.finish_item_filter(current).await.unwrap();
    assert_eq!(partition.read(&post).await.unwrap().count(), Some(0));
    assert_eq!(partition.redis.item_filter_size().await.unwrap(), Some(64));
}
