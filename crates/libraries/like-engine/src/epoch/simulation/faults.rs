//! The faults. They come without waiting for recovery, so they also strike while an epoch opens.

use rand::{Rng, seq::IndexedRandom};

use super::{
    FAULTS_FOR, INSTANCES,
    scheduler::{Millis, Sim},
    world::World,
};

pub const LONGEST: Millis = 5000;

#[derive(Clone, Copy)]
pub enum Fault {
    /// `FLUSHALL`: the data goes and the replication id stays.
    Flush,
    /// Redis comes back from a snapshot, which may be old or empty.
    Restart,
    /// A replica that may be behind is promoted, and the old primary lives on for a while.
    Failover,
    /// The worst failover: one instance starts afresh and may find the new primary, while another
    /// stays with the old one and its polls hang.
    SplitBrain,
    Pause,
    Kill,
    ConsumerStall,
    /// One instance's polls hang without failing.
    SlowPoll,
    BrokerWipe,
    /// One instance cannot reach the broker.
    BrokerCut,
    /// One instance cannot reach the ledger.
    LedgerCut,
    /// One instance reaches only Redis.
    Isolation,
    /// The ledger loses its last writes.
    LedgerRollback,
}

pub async fn strike(sim: Sim) {
    loop {
        sim.sleep(sim.with(|world| world.random.random_range(20..3500)))
            .await;
        if sim.with(|world| world.now >= FAULTS_FOR) {
            return;
        }
        sim.with(inflict);
    }
}

fn inflict(world: &mut World) {
    let random = &mut world.random;
    let until = world.now + random.random_range(100..LONGEST);
    let instance = random.random_range(0..INSTANCES);
    let host = &mut world.hosts[instance];
    match world.scenario.faults.choose(random).unwrap() {
        Fault::Flush => world.redis.flush(),
        Fault::Restart => world.redis.restart(random),
        Fault::Failover => world.redis.fail_over(random, until),
        Fault::SplitBrain => {
            world.redis.fail_over(random, until);
            host.poll_hangs_until = until;
            world.killed = Some((instance + 1) % INSTANCES);
        }
        Fault::Pause => host.paused_until = until,
        Fault::Kill => world.killed = Some(instance),
        Fault::ConsumerStall => world.consumer_stalled_until = until,
        Fault::SlowPoll => host.poll_hangs_until = until,
        Fault::BrokerWipe => world.queue.clear(),
        Fault::BrokerCut => host.no_broker_until = until,
        Fault::LedgerCut => host.no_ledger_until = until,
        Fault::Isolation => (host.no_broker_until, host.no_ledger_until) = (until, until),
        Fault::LedgerRollback => {
            let ledger = &mut world.ledger;
            let lost = random.random_range(1..40);
            ledger.position -= lost.min(ledger.position - (ledger.epoch - 1).max(0));
            world
                .history
                .applied
                .retain(|(version, _)| *version <= ledger.position);
        }
    }
}
