//! The pauses of a loop that asks the service until something has ended.

use std::time::Duration;

use tokio::time::{Instant, sleep};

const SHORTEST: Duration = Duration::from_millis(10);
const LONGEST: Duration = Duration::from_millis(200);

/// Pauses that grow with the wait, so that a quick job is seen to end at once and a long one is
/// asked about five times a second.
#[derive(Debug)]
pub struct Polling {
    started: Instant,
}

impl Polling {
    pub fn start() -> Self {
        let started = Instant::now();
        Self { started }
    }

    pub async fn pause(&self) {
        sleep(pause_after(self.started.elapsed())).await;
    }
}

fn pause_after(waited: Duration) -> Duration {
    (waited / 4).clamp(SHORTEST, LONGEST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_with_the_wait_and_stay_within_bounds() {
        let pauses = [0, 100, 3_600_000].map(|ms| pause_after(Duration::from_millis(ms)));
        assert_eq!(pauses, [10, 25, 200].map(Duration::from_millis));
    }
}
