//! How every background task reports its progress and its last error.
//!
//! A [`Task`] is listed in its process for as long as it exists. The status reads that list, so a
//! task that fails or hangs shows up there without any further code.

use std::{
    fmt::Display,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::Alarm;

/// A task is stalled once its work has waited this long without progress. That leaves time for
/// another process's report to arrive within the promised 30 s.
pub const STALLED_AFTER: Duration = Duration::from_secs(25);
/// An on-demand task has no work waiting once nobody has asked it for this long.
const DEMAND_LASTS: Duration = Duration::from_secs(15);

static TASKS: Mutex<Vec<Weak<Mutex<State>>>> = Mutex::new(Vec::new());

/// The handle through which a background task reports. It also logs the task's errors.
///
/// `name` is shown in the status and is a label of metrics, so it comes from the code or the
/// configuration. Several tasks may share one. `subject` begins the task's log lines.
pub struct Task(Arc<Mutex<State>>);

/// How a task was doing at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskReport {
    pub name: String,
    /// How long its work has waited without progress.
    pub waiting: Duration,
    /// How long ago it last got some work done, if it ever has.
    pub since_progress: Option<Duration>,
    /// Its last error, unless it has succeeded since.
    pub error: Option<String>,
}

struct State {
    name: String,
    alarm: Alarm,
    is_periodic: bool,
    waiting_since: Option<Instant>,
    progressed_at: Option<Instant>,
    error: Option<String>,
    attempts_running: usize,
    attempt_ended_at: Instant,
}

impl Task {
    /// A loop. It is stalled unless it calls [`Self::progressed`] or [`Self::idle`] at least every
    /// [`STALLED_AFTER`], so it cannot hang unseen.
    pub fn periodic(name: impl Into<String>, subject: impl Into<String>) -> Self {
        Self::listed(State::new(name.into(), subject.into(), true))
    }

    /// Work that is done only when asked for. Each piece of it goes through [`Self::attempt`].
    pub fn on_demand(name: impl Into<String>, subject: impl Into<String>) -> Self {
        Self::listed(State::new(name.into(), subject.into(), false))
    }

    fn listed(state: State) -> Self {
        let state = Arc::new(Mutex::new(state));
        let mut tasks = TASKS.lock();
        tasks.retain(|task| task.strong_count() > 0);
        tasks.push(Arc::downgrade(&state));
        Self(state)
    }

    /// Some work got done.
    pub fn progressed(&self) {
        self.0.lock().progress(Instant::now());
    }

    /// The task looked for work and found none.
    pub fn idle(&self) {
        self.0.lock().succeed(Instant::now());
    }

    pub fn failed(&self, error: impl Display) {
        let error = format!("{error:#}");
        let mut state = self.0.lock();
        state.alarm.raise(&error);
        state.error = Some(error);
    }

    /// Runs one piece of work and reports its result. Hanging or being cancelled is not progress.
    pub async fn attempt<T, E: Display>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        self.0.lock().begin_attempt(Instant::now());
        let _running = Attempt(self);
        let result = work.await;
        match &result {
            Ok(_) => self.progressed(),
            Err(error) => self.failed(error),
        }
        result
    }

    /// A report of every task in this process.
    pub fn reports() -> Vec<TaskReport> {
        let tasks = TASKS.lock();
        let live = tasks.iter().filter_map(Weak::upgrade);
        live.map(|task| task.lock().report(Instant::now()))
            .collect()
    }
}

struct Attempt<'a>(&'a Task);

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        self.0.0.lock().end_attempt(Instant::now());
    }
}

impl State {
    fn new(name: String, subject: String, is_periodic: bool) -> Self {
        let now = Instant::now();
        Self {
            name,
            alarm: Alarm::new(subject),
            is_periodic,
            waiting_since: is_periodic.then_some(now),
            progressed_at: None,
            error: None,
            attempts_running: 0,
            attempt_ended_at: now,
        }
    }

    fn progress(&mut self, now: Instant) {
        self.progressed_at = Some(now);
        self.succeed(now);
    }

    fn succeed(&mut self, now: Instant) {
        self.waiting_since = Some(now);
        if self.error.take().is_some() {
            self.alarm.clear();
        }
    }

    fn begin_attempt(&mut self, now: Instant) {
        if !self.has_work(now) {
            (self.waiting_since, self.error) = (Some(now), None);
        }
        self.attempts_running += 1;
    }

    fn end_attempt(&mut self, now: Instant) {
        self.attempts_running -= 1;
        let has_succeeded = self.error.is_none() && self.progressed_at >= self.waiting_since;
        self.attempt_ended_at = now;
        if has_succeeded && self.attempts_running == 0 && !self.is_periodic {
            self.waiting_since = None;
        }
    }

    fn has_work(&self, now: Instant) -> bool {
        let is_wanted = self.attempts_running > 0 || now - self.attempt_ended_at < DEMAND_LASTS;
        self.waiting_since.is_some() && (self.is_periodic || is_wanted)
    }

    fn report(&self, now: Instant) -> TaskReport {
        let waiting_since = self.waiting_since.filter(|_| self.has_work(now));
        TaskReport {
            name: self.name.clone(),
            waiting: waiting_since.map_or(Duration::ZERO, |since| now - since),
            since_progress: self.progressed_at.map(|at| now - at),
            error: waiting_since.and(self.error.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(is_periodic: bool) -> (State, impl Fn(u64) -> Instant) {
        let state = State::new("test".into(), "test".into(), is_periodic);
        let start = state.attempt_ended_at;
        (state, move |seconds| start + Duration::from_secs(seconds))
    }

    #[test]
    fn a_loop_has_waited_since_it_last_reported_success() {
        let (mut state, at) = task(true);
        state.succeed(at(5));
        assert_eq!(state.report(at(65)).waiting.as_secs(), 60);
    }

    #[test]
    fn work_on_demand_waits_while_it_hangs_and_not_once_it_is_done() {
        let (mut state, at) = task(false);
        state.begin_attempt(at(10));
        assert_eq!(state.report(at(50)).waiting.as_secs(), 40);
        state.progress(at(50));
        state.end_attempt(at(50));
        assert_eq!(state.report(at(55)).waiting, Duration::ZERO);
    }

    #[test]
    fn attempts_without_success_add_up_until_nobody_asks_any_more() {
        let (mut state, at) = task(false);
        for second in [0, 10, 20, 30] {
            state.begin_attempt(at(second));
            state.end_attempt(at(second + 1));
        }
        assert_eq!(state.report(at(35)).waiting.as_secs(), 35);
        assert_eq!(state.report(at(50)).waiting, Duration::ZERO);
    }
}
