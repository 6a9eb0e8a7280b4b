use std::{
    fmt::Display,
    time::{Duration, Instant},
};

const REMINDER: Duration = Duration::from_secs(60);
/// The most warnings that an alarm logs in that time, even if its problem keeps changing.
const MAX_WARNINGS: usize = 8;

/// Logs a lasting failure without flooding the log: when it starts or changes, once a minute while it
/// lasts, and when it ends. It only logs: a background task reports through a [`super::Task`].
pub struct Alarm {
    subject: String,
    /// The recent warnings, each with its problem, or `None` once that has ended.
    recent: Vec<(Option<String>, Instant)>,
}

impl Alarm {
    pub fn new(subject: impl Into<String>) -> Self {
        Self {
            subject: subject.into(),
            recent: Vec::new(),
        }
    }

    pub fn raise(&mut self, problem: impl Display) {
        let problem = format!("{problem:#}");
        if self.is_due(&problem, Instant::now()) {
            tracing::warn!("{}: {problem}", self.subject);
        }
    }

    /// Whether to warn of a problem now, for a caller that writes the warning itself.
    pub fn is_due(&mut self, problem: &str, now: Instant) -> bool {
        self.recent.retain(|(_, at)| now - *at < REMINDER);
        let is_due = self.recent.len() < MAX_WARNINGS
            && (self.recent.iter()).all(|(known, _)| known.as_deref() != Some(problem));
        if is_due {
            self.recent.push((Some(problem.into()), now));
        }
        is_due
    }

    pub fn clear(&mut self) {
        let ended = self.recent.iter_mut().filter_map(|(known, _)| known.take());
        if ended.count() > 0 {
            tracing::info!("{}: working", self.subject);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tenths of a second, out of three minutes, at which `is_due` says so.
    fn warnings(mut is_due: impl FnMut(&mut Alarm, u32, Instant) -> bool) -> Vec<u32> {
        let (mut alarm, start) = (Alarm::new("test"), Instant::now());
        let at = |tick| start + Duration::from_millis(100) * tick;
        (0..1800)
            .filter(|&tick| is_due(&mut alarm, tick, at(tick)))
            .collect()
    }

    #[test]
    fn a_lasting_problem_is_reported_once_a_minute() {
        let given = warnings(|alarm, _, now| alarm.is_due("away", now));
        assert_eq!(given, [0, 600, 1200]);
    }

    #[test]
    fn a_problem_that_keeps_changing_or_keeps_coming_back_is_no_flood() {
        let changing = warnings(|alarm, tick, now| alarm.is_due(&format!("port {tick}"), now));
        let flapping = warnings(|alarm, _, now| {
            alarm.clear();
            alarm.is_due("away", now)
        });
        assert_eq!(
            (changing.len(), flapping.len()),
            (3 * MAX_WARNINGS, 3 * MAX_WARNINGS)
        );
    }
}
