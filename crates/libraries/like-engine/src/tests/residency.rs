use like_core::Op;
use like_redis::{Held, Probe, WriteStatus};
use like_testkit::eventually_eq;

use super::*;
use crate::residency::{SMALL_SET, build_item_filters};

/// What Redis alone can say about a user's like.
async fn held(epoch: &Epoch, item: i64, user: i64) -> Held {
    let (item, user) = (post(item), id(user));
    let probes = [Probe {
        item: &item,
        user: Some(&user),
        members_up_to: 0,
    }];
    let mut connection = connection(epoch).await;
    connection
        .read(0, &probes, PATIENCE)
        .await
        .unwrap()
        .readings[0]
}

#[tokio::test]
async fn an_idle_item_is_evicted_only_once_the_ledger_has_its_last_write() {
    let rig = Rig::new(|config| config.idle_after = Duration::ZERO).await;
    let epoch = rig.open_epoch().await;
    let mut instance = rig.start_without_confirms(&epoch);
    instance.write(like(1, 7)).await;
    rig.catch_up(&epoch).await;
    instance.write(like(2, 7)).await;
    instance
        .tasks
        .spawn(instance.open.residency.clone().evict());

    let (applied, unapplied) = (post(1), post(2));
    eventually_eq(false, || is_resident(&epoch, &applied)).await;
    assert!(is_resident(&epoch, &unapplied).await);
    rig.catch_up(&epoch).await;
    eventually_eq(false, || is_resident(&epoch, &unapplied)).await;
    assert_eq!(instance.read(2, 7).await, (1, true));
}

#[tokio::test]
async fn a_large_cold_set_is_written_at_once_and_filled_in_the_background() {
    let rig = Rig::new(|_| {}).await;
    let epoch = rig.open_epoch().await;
    let (instance, size) = (rig.start_without_confirms(&epoch), SMALL_SET + 500);
    (instance.write_all((1..=size).map(|user| like(1, user)))).await;
    rig.evict_items(&epoch, &post(1)).await;

    let unlike = instance.write(Write::toggle(post(1), id(9), false)).await;
    assert_eq!(
        (unlike.write_status, unlike.count),
        (WriteStatus::Changed, size - 1)
    );
    // Only a whole set can show that a user is not in it.
    let (count, active) = (size - 1, false);
    eventually_eq(Held::All(Reading { count, active }), || {
        held(&epoch, 1, size + 1)
    })
    .await;
    assert_eq!(instance.read(1, 9).await, (count, false));
    assert_eq!(instance.read(1, size).await, (count, true));
}

#[tokio::test]
async fn a_large_cold_tally_still_remembers_whom_it_has_counted() {
    let rig = Rig::new(|_| {}).await;
    let epoch = rig.open_epoch().await;
    let (instance, size) = (rig.start_without_confirms(&epoch), SMALL_SET + 500);
    let tally = Item {
        action: ActionName::new("post", "view"),
        id: id(1),
    };
    let once_an_hour = Op::Add {
        once_per: 3_600_000,
        request: None,
    };
    let view = |user| Write::new(tally.clone(), Some(id(user)), once_an_hour);
    instance.write_all((1..=size).map(view)).await;
    rig.evict_items(&epoch, &tally).await;

    let repeat = instance.write(view(size)).await;
    assert_eq!(
        (repeat.write_status, repeat.count),
        (WriteStatus::Unchanged, size)
    );
    assert_eq!(instance.write(view(size + 1)).await.count, size + 1);
}

#[tokio::test]
async fn the_item_filter_tells_a_new_item_from_a_cold_one() {
    let mut rig = Rig::new(|_| {}).await;
    let epoch = rig.open_epoch().await;
    let instance = rig.start_without_confirms(&epoch);
    instance.write(like(1, 7)).await;
    rig.evict_items(&epoch, &post(1)).await;
    assert_eq!(held(&epoch, 2, 7).await, Held::Nothing);

    let (ledger, leased) = (
        rig.resources.ledger.clone(),
        instance.open.residency.clone(),
    );
    let build = async move { build_item_filters(&ledger.items, || vec![leased.clone()]).await };
    rig.background.spawn(build);
    eventually_eq(Held::All(Reading::default()), || held(&epoch, 2, 7)).await;
    assert_eq!(held(&epoch, 1, 7).await, Held::Nothing);
}
