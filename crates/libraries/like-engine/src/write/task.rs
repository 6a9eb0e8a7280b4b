//! Applies each batch of writes with one Redis call, and replies once the relay has made it safe.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use like_core::Version;
use like_ledger::ItemStore;
use like_redis::{Attempt, BatchOutcome, Command, Mode, RedisConnection, StoreError, WriteStatus};
use like_runtime::Config;
use tokio::{
    sync::{Notify, mpsc},
    time::Instant,
};

use super::{
    conflict_window::ConflictWindow,
    pending::{PendingWrite, sets_needed},
};
use crate::{
    batch::{self, Batcher},
    epoch::Epoch,
    error::Unavailable,
    outbox::{Follower, SafeVersion},
};

/// How many batches may wait for the relay before the next one is held back.
const WAITING_BATCHES: usize = 4096;
/// How much of the outbox the conflict window reads for one batch. Plain writes wait meanwhile.
const FOLLOW_LIMIT: Version = 20_000;
const RECORDS_PER_READ: usize = 64;
/// The conflict window is freed this long after the last conditional write.
const FREE_WINDOW_AFTER: Duration = Duration::from_secs(10);

pub struct WriteRequest {
    pub writes: Vec<PendingWrite>,
    /// The writes are not sent after this, even if their caller is paused and has not timed out yet.
    pub deadline: Instant,
    /// Notified when Redis has decided all of the writes, which is before they are safe.
    pub applied: Option<Arc<Notify>>,
}

/// The request's writes, for a retry, and what Redis did with each.
pub type WriteReply = (Vec<PendingWrite>, Result<Vec<Attempt>, Unavailable>);
type Request = batch::Request<WriteRequest, WriteReply>;
/// Applied requests, whose replies wait until the outbox is safe through a version.
type Applied = (Version, Vec<(Request, Vec<Attempt>)>);

pub struct WriteTask {
    pub epoch: Epoch,
    pub config: Arc<Config>,
    /// For reading edges' timestamps.
    pub ledger: ItemStore,
    pub safe: SafeVersion,
    /// Set when Redis refuses a batch because the backlog is at `max_backlog`.
    pub is_backlog_full: Arc<AtomicBool>,
}

impl WriteTask {
    pub(super) async fn run(
        self,
        batcher: Batcher<WriteRequest, WriteReply>,
    ) -> Result<(), StoreError> {
        let (applied, waiting) = mpsc::channel(WAITING_BATCHES);
        tokio::select! {
            result = self.apply(batcher, applied) => result,
            () = self.acknowledge(waiting) => Ok(()),
        }
    }

    async fn apply(
        &self,
        mut batcher: Batcher<WriteRequest, WriteReply>,
        applied: mpsc::Sender<Applied>,
    ) -> Result<(), StoreError> {
        let mut connection = self.epoch.store.connection().await?;
        let (mut window, mut window_used) = (None::<ConflictWindow>, Instant::now());
        while let Some(mut batch) = batcher.next(|body| sets_needed(&body.writes)).await {
            // This may take a while, so it comes before the deadlines are checked.
            connection.ensure_connected().await?;
            let oldest = writes(&batch)
                .filter_map(|w| Some(w.condition?.since))
                .min();
            if let Some(since) = oldest {
                let window = window.get_or_insert_default();
                self.update_window(&mut connection, window, since).await?;
                window_used = Instant::now();
            }
            let admitted = self.epoch.admit().await;
            let now = Instant::now();
            window.take_if(|_| now - window_used > FREE_WINDOW_AFTER);
            for request in batch.extract_if(.., |r| admitted.is_err() || r.body.deadline < now) {
                reply(request, Err(admitted.err().unwrap_or(Unavailable::Timeout)));
            }
            if batch.is_empty() {
                continue;
            }
            let window = oldest.and(window.as_ref());
            let written = match self.send(&mut connection, &batch, window).await {
                Ok(written) => written,
                Err(error @ (StoreError::Backlog | StoreError::OutOfMemory)) => {
                    let is_full = matches!(error, StoreError::Backlog);
                    self.is_backlog_full.store(is_full, Ordering::Relaxed);
                    (batch.into_iter()).for_each(|request| reply(request, Err((&error).into())));
                    continue;
                }
                Err(error) => return Err(error),
            };
            if written.degraded {
                self.safe.raise(written.head);
            }
            let mut attempts = written.attempts.into_iter();
            let mut waiting = Vec::with_capacity(batch.len());
            for request in batch {
                let attempts = Vec::from_iter(attempts.by_ref().take(request.body.writes.len()));
                let is_done = |attempt: &Attempt| matches!(attempt, Attempt::Done(_));
                if let Some(applied) = &request.body.applied
                    && attempts.iter().all(is_done)
                {
                    applied.notify_one();
                }
                if attempts.iter().any(is_done) {
                    waiting.push((request, attempts));
                } else {
                    reply(request, Ok(attempts));
                }
            }
            if !waiting.is_empty() && applied.send((written.head, waiting)).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    async fn update_window(
        &self,
        connection: &mut RedisConnection,
        window: &mut ConflictWindow,
        since: Version,
    ) -> Result<(), StoreError> {
        window.cover(since);
        let mut outbox = Follower::after(window.through, RECORDS_PER_READ);
        let end = window.through + FOLLOW_LIMIT;
        while let Some(records) = outbox.next_until(connection, end).await? {
            window.follow(&records, &self.config);
        }
        Ok(())
    }

    async fn send(
        &self,
        connection: &mut RedisConnection,
        batch: &[Request],
        window: Option<&ConflictWindow>,
    ) -> Result<BatchOutcome, StoreError> {
        let now = || chrono::Utc::now().timestamp_micros();
        let modes = window.map_or(Vec::new(), |window| window.decide(writes(batch), now()));
        let commands = writes(batch).enumerate().map(|(index, pending)| Command {
            write: &pending.write,
            rivals: pending.rivals(),
            stored: pending.stored.as_deref(),
            mode: (modes.get(index)).map_or(Mode::Plain, |mode| mode.unwrap_or(Mode::ReadOnly)),
        });
        let commands: Vec<_> = commands.collect();
        let since = window.map_or(0, |window| window.through);
        let mut written = (connection.write(&commands, since, self.config.max_backlog)).await?;
        // A write whose condition was older than the window was not applied, and needs a new one.
        for (attempt, mode) in written.attempts.iter_mut().zip(modes) {
            if let (Attempt::Done(outcome), None) = (*attempt, mode)
                && outcome.write_status == WriteStatus::Superseded
            {
                *attempt = Attempt::Conflict;
            }
        }
        Ok(written)
    }

    async fn acknowledge(&self, mut waiting: mpsc::Receiver<Applied>) {
        while let Some((version, batch)) = waiting.recv().await {
            self.safe.wait_for(version).await;
            // Checking after the confirm proves that the write is ahead of any fence that ends the epoch.
            let admitted = self.epoch.admit().await;
            for (request, attempts) in batch {
                // These writes may have been applied, so a failure does not hand them back for a retry.
                let outcome = admitted.map(|()| (request.body.writes, Ok(attempts)));
                let _ = request.reply.send(outcome);
            }
        }
    }
}

fn writes(batch: &[Request]) -> impl Iterator<Item = &PendingWrite> {
    batch.iter().flat_map(|request| &request.body.writes)
}

fn reply(request: Request, attempts: Result<Vec<Attempt>, Unavailable>) {
    let _ = request.reply.send(Ok((request.body.writes, attempts)));
}
