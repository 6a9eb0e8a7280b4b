//! Every kind of fault, once. They are dealt out to five runs, which mostly wait.
//!
//! Stories cost several times the CPU of likes, so one run has them, with the faults that lose data
//! or cut a job short. `make chaos` has them with every fault.

use std::time::Duration;

use like_chaos::{Fault, Part, Plan, Promotion, Report, run};

const WITH_STORIES: [Fault; 15] = [
    Fault::Kill(Part::Redis),
    Fault::Kill(Part::Relay),
    Fault::OldSnapshot,
    Fault::Kill(Part::Consumer),
    Fault::Failover,
    Fault::Pause(Part::Relay),
    Fault::MaxMemory,
    Fault::Kill(Part::Postgres),
    Fault::Split { silent: true },
    Fault::QueueDeleted,
    Fault::PostgresFailover(Promotion::Prompt),
    Fault::Rollout,
    Fault::PostgresFailover(Promotion::AfterReadOnly),
    Fault::PartialSet,
    Fault::PostgresFailover(Promotion::Late),
];
const SHARES: usize = 3;

async fn keeps_every_promise(
    seed: usize,
    faults: impl Iterator<Item = Fault>,
    stories: bool,
) -> Report {
    let plan = Plan {
        seed: seed as u64,
        faults: faults
            .map(|fault| (fault, fault.shortest().max(Fault::LONG)))
            .collect(),
        writes_per_fault: 200,
        pause: Duration::from_millis(600),
        stories,
        request_limit: None,
        checks_early: false,
    };
    let report = run(&plan).await.unwrap();
    assert!(report.is_clean(), "{report}");
    assert!(
        report.acknowledged_writes() > 2000 && report.reads() > 2000 && report.lists() > 50,
        "{report}"
    );
    let stalls = [Fault::LedgerLocked, Fault::PostsLocked];
    if report.faults().any(|fault| stalls.contains(&fault)) {
        assert!(report.statuses_in_long_stalls() > 0, "{report}");
    }
    report
}

async fn through_a_share(share: usize) {
    let mut faults = Fault::all();
    faults.retain(|fault| !WITH_STORIES.contains(fault) && !fault.needs_cluster());
    // The slow ones are the rare ones, so this spreads them evenly.
    faults.sort_by_key(|fault| fault.weight());
    keeps_every_promise(share, faults.into_iter().skip(share).step_by(SHARES), false).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_interaction_and_job_keeps_its_promises_through_kills_and_lost_data() {
    let report = keeps_every_promise(SHARES, WITH_STORIES.into_iter(), true).await;
    assert!(report.fewest_story_writes() > 20, "{report}");
    assert!(report.failovers_behind() > 0, "{report}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_promise_holds_through_the_first_third_of_the_other_faults() {
    through_a_share(0).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_promise_holds_through_the_second_third_of_the_other_faults() {
    through_a_share(1).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_promise_holds_through_the_last_third_of_the_other_faults() {
    through_a_share(2).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_promise_holds_when_a_node_of_a_broker_cluster_fails() {
    let faults = Fault::all().into_iter();
    keeps_every_promise(SHARES + 1, faults.filter(|one| one.needs_cluster()), false).await;
}
