use super::*;
use crate::read::EdgeEnd;

#[tokio::test]
async fn a_cached_item_shows_every_write_of_another_instance_at_once() {
    let rig = Rig::new(|_| {}).await;
    let epoch = rig.open_epoch().await;
    let (reader, writer) = (rig.start(&epoch), rig.start_without_confirms(&epoch));
    for user in 1..=20 {
        assert_eq!(reader.read(1, user).await, (user - 1, false));
        writer.write(like(1, user)).await;
        assert_eq!(reader.read(1, user).await, (user, true));
    }
    writer.write(Write::toggle(post(1), id(3), false)).await;
    assert_eq!(reader.read(1, 3).await, (19, false));
}

#[tokio::test]
async fn a_cached_count_needs_neither_the_set_nor_the_ledger_until_the_cache_is_cleared() {
    let rig = Rig::new(|_| {}).await;
    let epoch = rig.open_epoch().await;
    let instance = rig.start_without_confirms(&epoch);
    let count = async || {
        instance
            .open
            .reader
            .read(vec![post(1)], None)
            .await
            .unwrap()[0]
            .count
    };
    instance.write(like(1, 7)).await;
    assert_eq!(count().await, 1);

    // A read that missed the cache would load the item again.
    rig.evict_items(&epoch, &post(1)).await;
    assert_eq!(count().await, 1);
    assert!(!is_resident(&epoch, &post(1)).await);

    connection(&epoch).await.note_repair().await.unwrap();
    assert_eq!(count().await, 1);
    assert!(is_resident(&epoch, &post(1)).await);
}

#[tokio::test]
async fn a_list_waits_for_its_own_last_write_and_not_for_later_ones() {
    let rig = Rig::new(|_| {}).await;
    let epoch = rig.open_epoch().await;
    let instance = rig.start_without_confirms(&epoch);
    let reader = &instance.open.reader;
    let of_user = async |user| reader.last_write(&[EdgeEnd::User(id(user))]).await.unwrap();
    assert_eq!(of_user(1).await, epoch.id - 1);
    for user in 1..=3 {
        instance.write(like(1, user)).await;
    }
    // Either user might share a slot with the last write, but not both.
    assert!(of_user(1).await == epoch.id || of_user(2).await == epoch.id + 1);
    assert_eq!(of_user(3).await, epoch.id + 2);
    assert_eq!(reader.last_write(&[]).await, Ok(epoch.id + 2));
}
