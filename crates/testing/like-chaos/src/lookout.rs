//! Checks the history so far on another thread, so that a long run tells of a violation early.

use std::time::{Duration, Instant};

use tokio::task::{JoinHandle, spawn_blocking};

use crate::{recorder::Recorder, report::Report};

/// The rest after a check, as a multiple of its length. So checking takes a sixth of a core.
const REST: u32 = 5;

#[derive(Default)]
pub struct Lookout {
    running: Option<JoinHandle<(usize, Instant)>>,
    rests_until: Option<Instant>,
    /// How many violations have been printed.
    pub found: usize,
}

impl Lookout {
    /// Starts a check if one is due. It must be called in a calm, when no request is in flight.
    pub async fn look(&mut self, recorder: &Recorder, request_limit: Option<Duration>) {
        if let Some(finished) = self.running.take_if(|check| check.is_finished()) {
            let (found, rests_until) = finished.await.expect("the checker panicked");
            (self.found, self.rests_until) = (found, Some(rests_until));
        }
        let is_resting = self.rests_until.is_some_and(|end| Instant::now() < end);
        if self.running.is_some() || is_resting {
            return;
        }
        let (started, known) = (Instant::now(), self.found);
        let (history, began_at) = (recorder.history().clone(), recorder.began_at);
        self.running = Some(spawn_blocking(move || {
            let report = Report::new(history, began_at, request_limit, None);
            if report.violations() > known {
                println!("{}", report.evidence(known));
            }
            let rests_until = Instant::now() + started.elapsed() * REST;
            (report.violations(), rests_until)
        }));
    }
}
