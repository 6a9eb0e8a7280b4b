use like_redis::WriteStatus;

use super::*;

/// Runs a write until Redis has applied it, and checks that it has not been answered.
async fn until_applied<F: Future + Unpin>(write: &mut F, epoch: &Epoch, version: Version) {
    let applied = || async { (state(epoch).await.head >= version).then_some(()) };
    tokio::select! {
        _ = write => panic!("the write was answered before it was safe"),
        () = eventually("the write in the outbox", applied) => {}
    }
}

#[tokio::test]
async fn a_write_and_its_repeat_are_each_answered_only_once_they_are_safe() {
    let rig = Rig::new(|_| {}).await;
    let epoch = rig.open_epoch().await;
    let instance = rig.start(&epoch);
    for (version, write_status) in (epoch.id..).zip([WriteStatus::Changed, WriteStatus::Unchanged])
    {
        let mut write = Box::pin(instance.write(like(1, 7)));
        until_applied(&mut write, &epoch, version).await;
        assert_eq!(instance.read(1, 7).await, (1, true));
        assert!((&mut write).now_or_never().is_none());
        instance.open.safe.raise(version);
        let outcome = write.await;
        assert_eq!((outcome.write_status, outcome.count), (write_status, 1));
    }
}

#[tokio::test]
async fn a_write_that_is_confirmed_after_its_epoch_has_closed_is_not_acknowledged() {
    let rig = Rig::new(|_| {}).await;
    let epoch = rig.open_epoch().await;
    let instance = rig.start(&epoch);
    let mut write = Box::pin(instance.try_write(vec![like(1, 7)]));
    until_applied(&mut write, &epoch, epoch.id).await;
    rig.apply(epoch.id, Body::Close).await;
    eventually("the closed epoch", || epoch.admit().map(Result::err)).await;
    instance.open.safe.raise(epoch.id);
    assert_eq!(write.await, [Err(Unavailable::Opening)]);
}

#[tokio::test]
async fn an_older_write_does_not_undo_a_newer_one_in_the_outbox_or_in_the_ledger() {
    let rig = Rig::new(|_| {}).await;
    let epoch = rig.open_epoch().await;
    let [first, second] = [(); 2].map(|()| rig.start_without_confirms(&epoch));
    let at = |seconds: i64, active| Write {
        at: Some(seconds * 1_000_000),
        ..Write::toggle(post(1), id(7), active)
    };
    assert_eq!(
        first.write(at(20, true)).await.write_status,
        WriteStatus::Changed
    );
    assert_eq!(
        second.write(at(10, false)).await.write_status,
        WriteStatus::Superseded
    );
    rig.catch_up(&epoch).await;
    assert_eq!(
        second.write(at(15, false)).await.write_status,
        WriteStatus::Superseded
    );
    assert_eq!(first.read(1, 7).await, (1, true));
    assert_eq!(
        second.write(at(30, false)).await.write_status,
        WriteStatus::Changed
    );
    assert_eq!(first.read(1, 7).await, (0, false));
}

#[tokio::test]
async fn writes_are_refused_while_the_backlog_is_full() {
    let rig = Rig::new(|config| config.max_backlog = 10).await;
    let epoch = rig.open_epoch().await;
    let instance = rig.start_without_confirms(&epoch);
    instance.write_all((1..=10).map(|user| like(1, user))).await;
    let refused = instance.try_write(vec![like(1, 11)]).await;
    assert_eq!(refused, [Err(Unavailable::Backlog)]);
    rig.catch_up(&epoch).await;
    let mut connection = connection(&epoch).await;
    connection.advance(epoch.position(), 0, 0).await.unwrap();
    assert_eq!(instance.write(like(1, 11)).await.count, 11);
}
