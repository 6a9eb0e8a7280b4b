//! Stalls are planted beside the replies of the status.

use super::*;
use crate::history::{Health, Sample, Work};

const LEDGER: Work = Work::Ledger { partition: 0 };

/// A fault from second 10 to second 50, and a sample of the work in each second up to 99.
fn sampled(work: Work, sample: impl Fn(Time) -> (i64, bool)) -> History {
    let mut history = history(Fault::LedgerLocked, &[]);
    history.rounds[0].repaired = 50 * SECOND;
    for second in 0..100 {
        let (progress, waiting) = sample(second);
        history.samples.push(Sample {
            at: second * SECOND,
            work,
            progress,
            waiting,
        });
    }
    history
}

/// Work is always waiting, and none gets done from second 10 to this one.
fn stalled_until(work: Work, end: Time) -> History {
    let progress = |second| match (10..=end).contains(&second) {
        true => 10,
        false => second as i64,
    };
    sampled(work, |second| (progress(second), true))
}

fn with_status(mut history: History, second: Time, healthy: bool) -> Vec<Broken> {
    history.health.push(Health {
        start: second * SECOND,
        end: second * SECOND + 1,
        instance: 0,
        healthy,
    });
    broken(history)
}

#[test]
fn a_healthy_status_is_a_violation_once_a_stall_has_lasted_thirty_seconds() {
    for work in [
        LEDGER,
        Work::Column,
        Work::Jobs,
        Work::Lists { instance: 0 },
    ] {
        let stalled = || stalled_until(work, 50);
        assert_eq!(with_status(stalled(), 41, true), [FalseHealth]);
        assert_eq!(with_status(stalled(), 41, false), []);
        assert_eq!(with_status(stalled(), 39, true), []);
        assert_eq!(with_status(stalled(), 51, true), []);
    }
    let elsewhere = stalled_until(Work::Lists { instance: 1 }, 50);
    assert_eq!(with_status(elsewhere, 41, true), []);
}

#[test]
fn idle_or_slow_work_is_no_stall() {
    let idle = sampled(LEDGER, |_| (0, false));
    assert_eq!(with_status(idle, 41, true), []);
    let slow = sampled(LEDGER, |second| (second as i64 / 25, true));
    assert_eq!(with_status(slow, 41, true), []);
}

#[test]
fn a_stall_that_outlasts_its_fault_by_thirty_seconds_is_a_violation() {
    assert_eq!(broken(stalled_until(LEDGER, 79)), []);
    assert_eq!(broken(stalled_until(LEDGER, 81)), [EndlessStall]);
    assert_eq!(broken(stalled_until(LEDGER, 99)), [EndlessStall]);
}
