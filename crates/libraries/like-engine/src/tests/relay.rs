use like_testkit::eventually_eq;

use super::*;
use crate::relay::{Relay, follow};

async fn start_relay(rig: &Rig, epoch: &Epoch) -> Instance {
    let mut instance = rig.start(epoch);
    let relay = Relay {
        epoch: epoch.clone(),
        link: rig.resources.link.clone(),
        safe: instance.open.safe.clone(),
        instance: "test".into(),
    };
    instance.tasks.spawn(relay.run(state(epoch).await));
    instance
}

/// Takes messages until one has writes, and returns their users. The others are heartbeats or probes.
async fn next_users(queue: &mut LedgerQueue) -> Vec<String> {
    loop {
        let message = tokio::time::timeout(PATIENCE, queue.take()).await;
        if let Body::Log { entries, .. } = message.unwrap().body
            && !entries.is_empty()
        {
            return Vec::from_iter(entries.iter().map(|entry| entry.write.user_text().into()));
        }
    }
}

#[tokio::test]
async fn the_relay_publishes_and_acknowledges_the_writes_of_every_instance() {
    let mut rig = Rig::new(|_| {}).await;
    rig.connect_to_broker();
    let (epoch, mut queue) = (rig.open_epoch().await, rig.ledger_queue().await);
    let (holder, mut other) = (start_relay(&rig, &epoch).await, rig.start(&epoch));
    (other.tasks).spawn(follow(epoch.clone(), other.open.safe.clone()));

    assert_eq!(holder.write(like(1, 7)).await.count, 1);
    assert_eq!(next_users(&mut queue).await, ["7"]);
    assert_eq!(other.write(like(1, 8)).await.count, 2);
    assert_eq!(state(&epoch).await.confirmed, epoch.id + 1);
    assert_eq!(next_users(&mut queue).await, ["8"]);
}

#[tokio::test]
async fn the_relay_sends_a_lost_message_again_when_the_ledger_reports_the_gap() {
    let mut rig = Rig::new(|_| {}).await;
    rig.connect_to_broker();
    let (epoch, mut queue) = (rig.open_epoch().await, rig.ledger_queue().await);
    let instance = start_relay(&rig, &epoch).await;
    instance.write(like(1, 7)).await;
    assert_eq!(next_users(&mut queue).await, ["7"]);
    assert_eq!(epoch.position(), epoch.id - 1);

    queue.consume(&mut rig);
    eventually_eq(epoch.id, || async { epoch.position() }).await;
}
