//! Polls the ledger's partitions, and says whether an epoch may answer now.

use std::time::{Duration, Instant};

use like_core::Version;
use like_ledger::{Partition, PartitionStore};
use like_runtime::{config::ConfigError, telemetry::Task};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{sleep_until, timeout},
};

use super::{FRESH_FOR, broker_link::LinkState};
use crate::{error::Unavailable, outbox::LedgerPoll};

const POLL_EVERY: Duration = Duration::from_millis(200);
/// The interval while a request waits for the next poll.
const POLL_AT_MOST_EVERY: Duration = Duration::from_millis(10);
/// Requests wait for a poll, so its timeout is short until the ledger counts as away.
const POLL_LIMIT: Duration = Duration::from_secs(1);
const POLL_LIMIT_WHEN_AWAY: Duration = Duration::from_secs(3);
/// A poll this slow is stale almost as soon as it ends.
const SLOW: Duration = Duration::from_millis(750);
/// One failure is not enough, because a poll also times out when this process is paused.
const FAILURES_TO_BE_AWAY: u64 = 2;

/// After losing both Postgres and the broker, an instance allows this long for the network to heal
/// and for the ledger to show whether its Redis primary has been replaced.
const HEALING: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(super) enum Away {
    #[error("Postgres is slow")]
    Slow,
    #[error("{0}")]
    Failing(String),
}

#[derive(Debug, Default)]
pub(super) struct View {
    pub partitions: Vec<Partition>,
    /// The poll that read them.
    pub poll: Option<LedgerPoll>,
    pub away: Option<Away>,
}

impl View {
    fn row(&self, partition: u16) -> Option<&Partition> {
        self.partitions.get(usize::from(partition))
    }

    fn read_at(&self) -> Option<Instant> {
        self.poll.map(|poll| poll.started)
    }

    /// Whether an epoch may answer at `now`. `None` until a poll or a probe settles it.
    pub fn admission(
        &self,
        now: Instant,
        partition: u16,
        epoch: Version,
        link: &LinkState,
    ) -> Option<Result<(), Unavailable>> {
        let row = self.row(partition);
        if !row.is_some_and(|row| row.open && row.epoch == epoch) {
            return Some(Err(Unavailable::Opening));
        }
        let fresh = |at: Option<Instant>| at.is_some_and(|at| now - at < FRESH_FOR);
        if fresh(self.read_at()) {
            return Some(Ok(()));
        }
        self.away.as_ref()?;
        // If the broker has also been unreachable since the last poll, this instance may have been
        // cut off together with an old primary. Only a new poll can rule that out.
        if link.unbroken_since.is_none() || link.unbroken_since > self.read_at() {
            return Some(Err(Unavailable::CutOff));
        }
        fresh(link.confirmed).then_some(Ok(()))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    /// Polls as often as allowed, and fails as soon as the ledger is away.
    Urgent,
    /// Relies on the regular polls, and waits through an outage.
    Background,
}

pub struct Gate {
    ledger: PartitionStore,
    view: watch::Sender<View>,
    link: watch::Receiver<LinkState>,
    poll_now: Notify,
    /// When a poll last failed while the broker was not answering either.
    cut_off_at: Mutex<Option<Instant>>,
}

impl Gate {
    pub fn new(ledger: PartitionStore, link: watch::Receiver<LinkState>) -> Self {
        Self {
            ledger,
            view: watch::Sender::default(),
            link,
            poll_now: Notify::new(),
            cut_off_at: Mutex::default(),
        }
    }

    /// Polls for ever, unless the ledger's partitions stop being the ones configured.
    pub async fn poll(&self, partitions: u16) -> Result<(), ConfigError> {
        let task = Task::periodic("ledger-poll", "polling the ledger (database_url)");
        let mut failures = 0;
        loop {
            let is_away = failures >= FAILURES_TO_BE_AWAY;
            let limit = if is_away {
                POLL_LIMIT_WHEN_AWAY
            } else {
                POLL_LIMIT
            };
            let (started, mut read) = (Instant::now(), None);
            let problem = match self.ledger.poll(limit).await {
                Ok((_, None)) => Some(Away::Failing("the ledger has no partitions".into())),
                Ok((rows, _)) if rows.len() != usize::from(partitions) => {
                    let problem = format!("is {partitions}, but the ledger now has {}", rows.len());
                    return Err(ConfigError::new("partitions", problem));
                }
                Ok((rows, Some(incarnation))) => {
                    read = Some((rows, incarnation));
                    (started.elapsed() > SLOW).then_some(Away::Slow)
                }
                Err(error) => Some(Away::Failing(error.to_string())),
            };
            if problem.is_some() && self.link.borrow().is_silent() {
                *self.cut_off_at.lock() = Some(Instant::now());
            }
            failures = if problem.is_some() { failures + 1 } else { 0 };
            let away = problem.filter(|_| failures >= FAILURES_TO_BE_AWAY);
            match &away {
                Some(problem) => task.failed(problem),
                None => task.progressed(),
            }
            self.view.send_modify(|view| {
                view.away = away;
                if let Some((rows, incarnation)) = read {
                    view.partitions = rows;
                    view.poll = Some(LedgerPoll {
                        incarnation,
                        started,
                        ended: Instant::now(),
                    });
                }
            });
            // The first failure is retried at once.
            if failures != 1 {
                let _ = timeout(POLL_EVERY, self.poll_now.notified()).await;
                sleep_until((started + POLL_AT_MOST_EVERY).into()).await;
            }
        }
    }

    pub fn is_away(&self) -> bool {
        self.view.borrow().away.is_some()
    }

    /// Whether this instance has recently been without both Postgres and the broker.
    pub fn was_cut_off(&self) -> bool {
        (self.cut_off_at.lock()).is_some_and(|at| at.elapsed() < HEALING)
    }

    /// Whether polls fail, rather than only being slow.
    pub fn is_failing(&self) -> bool {
        matches!(self.view.borrow().away, Some(Away::Failing(_)))
    }

    /// Whether the last poll will soon be too old, after which admission depends on the broker.
    pub fn is_getting_stale(&self) -> bool {
        let read_at = self.view.borrow().read_at();
        read_at.is_some_and(|at| at.elapsed() > FRESH_FOR / 2)
    }

    /// A partition as the last poll that succeeded showed it.
    pub fn partition(&self, partition: u16) -> Option<Partition> {
        self.view.borrow().row(partition).cloned()
    }

    /// The last poll that succeeded, and the position that it showed in a partition's epoch.
    pub fn position(&self, partition: u16, epoch: Version) -> (Option<LedgerPoll>, Version) {
        let view = self.view.borrow();
        let row = view.row(partition).filter(|row| row.epoch == epoch);
        (view.poll, row.map_or(epoch - 1, |row| row.position))
    }

    /// Waits for a new poll and returns the partition's row. `None` if the ledger is away or slow.
    pub async fn fresh_partition(&self, partition: u16) -> Option<Partition> {
        let asked = Some(Instant::now());
        self.poll_now.notify_one();
        let mut view = self.view.subscribe();
        let polled = view.wait_for(|view| view.read_at() >= asked || view.away.is_some());
        let view = timeout(SLOW, polled).await.ok()?.ok()?;
        let row = view.row(partition).cloned();
        row.filter(|_| view.read_at() >= asked)
    }

    /// Waits up to `limit` until the ledger has a partition's writes through a version.
    pub async fn wait_for(
        &self,
        partition: u16,
        version: Version,
        limit: Duration,
        urgency: Urgency,
    ) -> Result<(), Unavailable> {
        let has_it = |view: &View| view.row(partition).is_some_and(|r| r.position >= version);
        let mut view = self.view.subscribe();
        let polled = view.wait_for(|view| {
            let is_urgent = urgency == Urgency::Urgent;
            let ended = has_it(view) || (is_urgent && view.away.is_some());
            if is_urgent && !ended {
                self.poll_now.notify_one();
            }
            ended
        });
        let reached = matches!(timeout(limit, polled).await, Ok(Ok(view)) if has_it(&view));
        reached.then_some(()).ok_or(Unavailable::Behind)
    }

    /// Waits until a poll or a probe settles whether the epoch may answer.
    pub async fn admit(&self, partition: u16, epoch: Version) -> Result<(), Unavailable> {
        loop {
            let now = Instant::now();
            let admission =
                (self.view.borrow()).admission(now, partition, epoch, &self.link.borrow());
            if let Some(admission) = admission {
                return admission;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}
