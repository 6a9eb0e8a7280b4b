//! The status is not healthy once work has stalled for 30 s, and every stall ends by itself.

use std::collections::BTreeMap;

use super::{Broken, Violation};
use crate::history::{Health, History, Sample, Time, Work, seconds};

/// How long the status may stay healthy in a stall, and how long a stall may outlast its cause.
const LIMIT: Time = 30_000_000_000;

/// A time in which work was waiting and none got done. The real one began no later, and ended no
/// earlier.
#[derive(Clone, Copy, Debug)]
pub struct Stall {
    pub work: Work,
    pub from: Time,
    pub until: Time,
}

impl Stall {
    /// The replies of the status that must not be healthy.
    pub fn late_statuses(self, history: &History) -> impl Iterator<Item = &Health> {
        history.health.iter().filter(move |health| {
            let concerns_it = match self.work {
                Work::Lists { instance } => instance == health.instance,
                _ => true,
            };
            concerns_it && self.from + LIMIT < health.start && health.end <= self.until
        })
    }
}

/// The stalls of over 30 s.
pub fn long_stalls(history: &History) -> Vec<Stall> {
    let mut by_work = BTreeMap::<Work, Vec<&Sample>>::new();
    for sample in &history.samples {
        by_work.entry(sample.work).or_default().push(sample);
    }
    let unchanged = |a: &&Sample, b: &&Sample| a.waiting && b.waiting && a.progress == b.progress;
    let spans = by_work.values().flat_map(|all| all.chunk_by(unchanged));
    let stall = |span: &[&Sample]| Stall {
        work: span[0].work,
        from: span[0].at,
        until: span[span.len() - 1].at,
    };
    let stalls = spans.map(stall);
    stalls.filter(|one| one.until - one.from > LIMIT).collect()
}

pub fn check(history: &History) -> Vec<Violation> {
    let mut found = Vec::new();
    for stall in long_stalls(history) {
        let Stall { work, from, until } = stall;
        if let Some(health) = stall.late_statuses(history).find(|health| health.healthy) {
            let (instance, after) = (health.instance, seconds(health.start - from));
            let detail =
                format!("like-api-{instance} said healthy {after:.1} s into a stall of {work:?}");
            found.push(Violation::at(Broken::FalseHealth, health.start, detail));
        }
        let round = history.round(from);
        // A repair that never finished has no time, and leaves the stall its cause.
        let is_unrepaired = round.fault.is_some() && round.repaired < round.struck;
        let needless = until.saturating_sub(from.max(round.repaired));
        if needless > LIMIT && !is_unrepaired {
            let detail = format!(
                "{work:?} made no progress for {:.1} s with nothing broken",
                seconds(needless)
            );
            found.push(Violation::at(Broken::EndlessStall, until, detail));
        }
    }
    found
}
