use super::*;
use crate::partition::{Partition, Supervisor};

fn supervise(rig: &mut Rig) -> Arc<Partition> {
    let (partition, resources) = (Partition::new(0), rig.resources.clone());
    let run = Supervisor::run(partition.clone(), resources);
    rig.background.spawn(run);
    partition
}

async fn opened_after(rig: &Rig, partition: &Partition, epoch: Version) -> Instance {
    let open = || async { partition.open().ok().filter(|open| open.epoch.id > epoch) };
    Instance {
        open: eventually("a new epoch", open).await,
        config: rig.resources.config.clone(),
        tasks: Tasks::new(),
    }
}

#[tokio::test]
async fn a_new_partition_opens_once_the_ledger_has_applied_its_fence() {
    let mut rig = Rig::new(|_| {}).await;
    rig.connect_to_broker();
    let (mut queue, partition) = (rig.ledger_queue().await, supervise(&mut rig));
    let fence = async { while !matches!(queue.take().await.body, Body::Open { .. }) {} };
    tokio::time::timeout(PATIENCE, fence).await.unwrap();
    assert!(!partition.has_opened());

    // The first fence is lost, so the supervisor has to send another.
    queue.consume(&mut rig);
    let instance = opened_after(&rig, &partition, 0).await;
    assert_eq!(instance.write(like(1, 7)).await.count, 1);
}

#[tokio::test]
async fn an_untrusted_epoch_is_replaced_and_its_outbox_reaches_the_ledger_first() {
    let mut rig = Rig::new(|_| {}).await;
    let old = rig.open_epoch().await;
    rig.start_without_confirms(&old).write(like(1, 7)).await;
    assert!(connection(&old).await.end_epoch(old.id).await.unwrap());

    rig.connect_to_broker();
    rig.ledger_queue().await.consume(&mut rig);
    let partition = supervise(&mut rig);
    let instance = opened_after(&rig, &partition, old.id).await;
    assert_eq!(old.admit().await, Err(Unavailable::Opening));
    assert_eq!(instance.read(1, 7).await, (1, true));
}
