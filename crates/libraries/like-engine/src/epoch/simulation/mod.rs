//! A seeded simulation of one partition, in simulated time.
//!
//! The decisions are the real ones: the opener, `is_lost`, the gate's admission, the outbox's margin
//! and the ledger's `accept`. The stores and the loops around those decisions are models. Calls are
//! lost, delayed and repeated throughout, on top of the faults that each test names.

mod faults;
mod history;
mod instance;
mod redis;
mod scheduler;
mod serving;
mod world;

use std::collections::BTreeSet;

use faults::Fault::{self, *};
use history::{History, Violation};
use scheduler::{Millis, Scheduler};
use world::World;

const INSTANCES: usize = 3;
const FAULTS_FOR: Millis = 20_000;
const RECOVERY_LIMIT: Millis = 20_000;
const SEEDS: u64 = 30;
/// A search for a violation ends at the first seed that shows it.
const SEEDS_TO_SEARCH: u64 = 500;

const REDIS_FAULTS: &[Fault] = &[
    Flush,
    Restart,
    Failover,
    SplitBrain,
    Pause,
    Kill,
    ConsumerStall,
    SlowPoll,
];
const OTHER_FAULTS: &[Fault] = &[BrokerWipe, BrokerCut, LedgerCut, Isolation, Pause, Kill];

/// A rule left out, to show that the checks notice.
#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    NoClosingWait,
    GateIgnored,
    OneReplicationId,
    FailedInstallForgotten,
}

#[derive(Clone, Copy)]
struct Scenario {
    faults: &'static [Fault],
    /// Memory is tight, so the outbox keeps no margin.
    tight: bool,
    flaw: Option<Flaw>,
}

impl Scenario {
    fn of(faults: &'static [Fault]) -> Self {
        Self {
            faults,
            tight: true,
            flaw: None,
        }
    }

    fn run(self, seed: u64) -> History {
        let mut scheduler = Scheduler::new(World::new(self, seed));
        scheduler.run_until(FAULTS_FOR, |_| false);
        scheduler.run_until(FAULTS_FOR + RECOVERY_LIMIT, World::has_recovered);
        scheduler.finish()
    }

    /// Returns the histories, so that a test can see that its faults had an effect.
    fn assert_sound(self) -> Vec<History> {
        let check = |seed| {
            let history = self.run(seed);
            assert_eq!(history.violations, BTreeSet::new(), "seed {seed}");
            history
        };
        (0..SEEDS).map(check).collect()
    }

    fn assert_shows(self, expected: &[Violation]) {
        let mut seen = BTreeSet::new();
        let shown = (0..SEEDS_TO_SEARCH).any(|seed| {
            seen.extend(self.run(seed).violations);
            expected.iter().all(|violation| seen.contains(violation))
        });
        assert!(shown, "expected {expected:?}, saw {seen:?}");
    }
}

fn flawed(flaw: Flaw, faults: &'static [Fault]) -> Scenario {
    Scenario {
        flaw: Some(flaw),
        ..Scenario::of(faults)
    }
}

#[test]
fn nothing_is_lost_or_stale_however_redis_fails() {
    let histories = Scenario::of(REDIS_FAULTS).assert_sound();
    let epochs: usize = histories
        .iter()
        .map(|history| history.installed.len())
        .sum();
    assert!(epochs > 3 * histories.len(), "only {epochs} epochs");
}

#[test]
fn an_old_primary_that_lives_on_does_no_harm() {
    Scenario::of(&[SplitBrain]).assert_sound();
}

#[test]
fn an_instance_cut_off_with_the_old_primary_does_no_harm() {
    Scenario::of(&[Isolation, Failover]).assert_sound();
}

#[test]
fn nothing_is_lost_or_stale_while_redis_keeps_its_data() {
    let histories = Scenario::of(OTHER_FAULTS).assert_sound();
    assert!(histories.iter().any(|history| history.degraded));
}

#[test]
fn commits_that_the_ledger_loses_are_sent_again_from_the_margin() {
    Scenario {
        tight: false,
        ..Scenario::of(&[LedgerRollback, Pause])
    }
    .assert_sound();
}

#[test]
fn commits_that_cannot_be_sent_again_are_reported_and_stop_the_partition() {
    Scenario::of(&[LedgerRollback]).assert_shows(&[Violation::LossReported, Violation::Stuck]);
}

#[test]
fn a_failover_while_the_broker_is_away_can_lose_writes() {
    Scenario::of(&[BrokerCut, Failover]).assert_shows(&[Violation::WriteLost]);
}

#[test]
fn a_failover_that_an_instance_cannot_see_in_the_ledger_can_lose_writes() {
    Scenario::of(&[LedgerCut, Failover])
        .assert_shows(&[Violation::WriteLost, Violation::StaleRead]);
}

#[test]
fn without_the_closing_wait_writes_are_lost_and_reads_are_stale() {
    flawed(Flaw::NoClosingWait, &[SplitBrain])
        .assert_shows(&[Violation::WriteLost, Violation::StaleRead]);
}

#[test]
fn without_the_gate_writes_are_lost_and_reads_are_stale() {
    flawed(Flaw::GateIgnored, &[SplitBrain])
        .assert_shows(&[Violation::WriteLost, Violation::StaleRead]);
}

#[test]
fn without_the_replication_id_versions_and_epochs_are_used_twice() {
    flawed(Flaw::OneReplicationId, REDIS_FAULTS)
        .assert_shows(&[Violation::VersionReused, Violation::EpochReinstalled]);
}

#[test]
fn an_epoch_that_cannot_be_installed_is_stuck_unless_it_is_fenced() {
    flawed(Flaw::FailedInstallForgotten, REDIS_FAULTS).assert_shows(&[Violation::Stuck]);
}

#[test]
fn a_seed_always_gives_the_same_history() {
    let scenario = Scenario::of(REDIS_FAULTS);
    assert!(scenario.run(1) == scenario.run(1));
    assert!(scenario.run(1) != scenario.run(2));
}
