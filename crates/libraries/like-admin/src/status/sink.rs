//! One sink's state, from the ledger's report of it.

use like_ledger::{MISSING_ROWS_KEPT, Owner, SinkReport, SinkSpec};
use like_wire::{SinkState, SinkStatus};

use super::BEHIND_AFTER_MS;

const UNDECIDED: &str = "counter-consumer has not looked at the column yet; check that it runs \
    with this configuration";
const BEHIND: &str = "counts are waiting. Check that counter-consumer runs, and look for long row \
    locks";

pub fn status((spec, report): (&SinkSpec, &SinkReport)) -> SinkStatus {
    let is_swept = spec.is_swept();
    let sweep_stopped = report.sweep_stopped.clone().filter(|_| is_swept);
    let (state, problem) = match (report.owner(), &report.problem) {
        (Owner::Application, _) => (SinkState::NotOurs, Some(spec.not_ours())),
        (_, Some(problem)) => {
            let problem = format!("{problem}. It catches up by itself once that is mended");
            (SinkState::Failing, Some(problem))
        }
        (Owner::Undecided, _) => (SinkState::Undecided, Some(UNDECIDED.into())),
        _ if sweep_stopped.is_some() => (SinkState::Failing, sweep_stopped),
        _ if report.lag_ms > BEHIND_AFTER_MS => (SinkState::Behind, Some(BEHIND.into())),
        _ => (SinkState::Ok, None),
    };
    let missing = report.missing_example.as_ref().map(|item| {
        let is_capped = report.missing >= MISSING_ROWS_KEPT as i64;
        let or_more = if is_capped { " or more" } else { "" };
        let finder = if is_swept {
            "the sweep"
        } else {
            "`likectl repair`"
        };
        format!(
            "{}{or_more} items have no row, such as {item:?}; the newest are tried for an hour, \
             and {finder} finds rows that come later",
            report.missing
        )
    });
    let unwritable = report.unwritable_example.as_ref().map(|example| {
        format!(
            "{} rows refuse their count, such as {example:?}; widen the column or drop the rule",
            report.unwritable
        )
    });
    let problems = Vec::from_iter([problem, missing, unwritable].into_iter().flatten());
    SinkStatus {
        name: spec.name(),
        state,
        pending: report.pending,
        lag_ms: report.lag_ms,
        missing: report.missing,
        unwritable: report.unwritable,
        problem: (!problems.is_empty()).then(|| problems.join(". ")),
    }
}
