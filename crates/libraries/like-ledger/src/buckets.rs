//! The time buckets of rankings: which ones contain a time, and which ones make up a window.
//! Times are in minutes since 1970, and a bucket's span is its length in minutes.

use std::time::Duration;

pub const SHORTEST_WINDOW: Duration = Duration::from_secs(60);
pub const LONGEST_WINDOW: Duration = Duration::from_secs(30 * DAY as u64 * 60);

const HOUR: i32 = 60;
const DAY: i32 = 24 * HOUR;
/// A window up to this long starts on a minute, and a longer one on an hour.
const TO_THE_MINUTE: i32 = 3 * HOUR;
/// A write's time may be a minute in the future, and comes from a clock other than Postgres's.
const AHEAD: i32 = 5;

/// The span of the one bucket for all time, and its start.
pub(crate) const ALL_TIME: i32 = 0;
/// Each span, and how long its buckets are kept: somewhat longer than any window needs them.
const SPANS: [(i32, i32); 3] = [(1, TO_THE_MINUTE + 10), (HOUR, 31 * DAY), (DAY, 31 * DAY)];

/// The buckets of one span whose starts go from `first` to `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    pub span: i32,
    pub first: i32,
    pub last: i32,
}

pub(crate) fn minute(micros: i64) -> i32 {
    micros.div_euclid(60_000_000).clamp(0, i32::MAX.into()) as i32
}

/// The spans, and for each the earliest start that is still kept, relative to now.
pub(crate) fn retention() -> ([i32; 3], [i32; 3]) {
    (SPANS.map(|(span, _)| span), SPANS.map(|(_, kept)| -kept))
}

/// The span and start of each bucket that contains this time and is still kept.
pub(crate) fn containing(at: i32, now: i32) -> impl Iterator<Item = (i32, i32)> {
    SPANS.into_iter().filter_map(move |(span, kept)| {
        let start = at - at % span;
        (start >= now - kept).then_some((span, start))
    })
}

/// The buckets that make up a window: minutes up to a full hour, hours up to a full day, then days.
/// The last may reach into the future, where it holds nothing.
pub(crate) fn cover(window: Duration, now: i32) -> Vec<Run> {
    let minutes = window.min(LONGEST_WINDOW).as_secs().div_ceil(60) as i32;
    let mut start = now - minutes;
    if minutes > TO_THE_MINUTE {
        start -= start % HOUR;
    }
    let mut runs: Vec<Run> = Vec::new();
    while start <= now + AHEAD {
        let fitting = [DAY, HOUR].into_iter().find(|span| start % span == 0);
        let span = fitting.unwrap_or(1);
        match runs.last_mut().filter(|run| run.span == span) {
            Some(run) => run.last = start,
            None => runs.push(Run {
                span,
                first: start,
                last: start,
            }),
        }
        start += span;
    }
    runs
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn a_window_counts_each_minute_from_its_rounded_start_once_in_buckets_that_are_kept(
            now in 29_000_000..30_000_000,
            minutes in prop_oneof![1..=200, 1..=30 * DAY, Just(30 * DAY)],
        ) {
            let runs = cover(Duration::from_secs(minutes as u64 * 60), now);
            prop_assert!(runs.iter().map(|run| (run.last - run.first) / run.span + 1).sum::<i32>() <= 64);
            let start = now - minutes;
            let start = if minutes <= 180 { start } else { start / 60 * 60 };
            let ends = (start - 2 * DAY..start + 2 * DAY).chain(now - DAY..=now + 1);
            for at in ends.filter(|at| *at <= now + 1) {
                let covers = |(span, start): &(i32, i32)| {
                    runs.iter().any(|run| run.span == *span && (run.first..=run.last).contains(start))
                };
                prop_assert_eq!(containing(at, now).filter(covers).count(), usize::from(at >= start));
            }
        }
    }
}
