use std::{sync::Arc, time::Duration};

use like_core::Version;
use like_redis::{Attempt, Command, Mode, Outcome, Session, StoreError, Verdict, Written};
use tokio::{
    sync::{Notify, mpsc},
    time::Instant,
};

use super::{Guard, Order, Queue, Queued, recent::Recent};
use crate::{
    serving::{Reply, Serving},
    unavailable::Unavailable,
};

/// How many batches may wait for the relay before the next one is held back.
const WAITING_BATCHES: usize = 4096;
/// How much of the outbox is read for one batch, which plain writes wait behind.
const FOLLOW_STEP: Version = 20_000;
const RECORDS_PER_READ: usize = 64;
/// How long after the last guarded write the memory of recent ones is freed.
const FORGET_AFTER: Duration = Duration::from_secs(10);

/// An error here means that none of the writes was applied.
type Attempts = Result<Vec<Attempt>, Unavailable>;

pub struct WriteJob {
    pub orders: Vec<Order>,
    /// They are not sent after this, even if their caller has been paused and is yet to notice.
    pub until: Instant,
    /// Notified if Redis decides all of the writes, without waiting until they are safe.
    pub applied: Option<Arc<Notify>>,
    /// Gets the writes back, for another try.
    pub reply: Reply<(Vec<Order>, Attempts)>,
}

impl WriteJob {
    fn answer(self, attempts: Attempts) {
        let _ = self.reply.send(Ok((self.orders, attempts)));
    }
}

/// Jobs that are applied, and whose replies wait until the outbox is safe through a version.
type Applied = (Version, Vec<(WriteJob, Vec<Attempt>)>);

pub async fn write(
    serving: Arc<Serving>,
    jobs: mpsc::Receiver<Queued<WriteJob>>,
) -> Result<(), StoreError> {
    let queue = Queue::new("write", jobs, Some(&serving.instance.write_overload));
    let (applied, waiting) = mpsc::channel(WAITING_BATCHES);
    tokio::select! {
        result = apply(&serving, queue, applied) => result,
        () = release(&serving, waiting) => Ok(()),
    }
}

async fn apply(
    serving: &Serving,
    mut queue: Queue<'_, WriteJob>,
    applied: mpsc::Sender<Applied>,
) -> Result<(), StoreError> {
    let mut session = serving.store.session().await?;
    let mut recent: Option<(Recent, Instant)> = None;
    let size = |job: &WriteJob| super::sets(&job.orders, &job.reply);
    while let Some(mut jobs) = queue.next(size).await {
        // This may take a while, so it comes before the deadlines are checked.
        session.ensure_connected().await?;
        let guards = orders(&jobs).filter_map(|order| order.guard);
        let oldest = guards.map(Guard::since).min();
        if let Some(since) = oldest {
            let mut known = recent.take().map(|(known, _)| known).unwrap_or_default();
            follow(serving, &mut session, &mut known, since).await?;
            recent = Some((known, Instant::now()));
        }
        let admitted = serving.admit().await;
        let now = Instant::now();
        recent.take_if(|(_, used)| now - *used > FORGET_AFTER);
        for job in jobs.extract_if(.., |job| admitted.is_err() || job.until < now) {
            job.answer(Err(admitted.err().unwrap_or(Unavailable::Timeout)));
        }
        if jobs.is_empty() {
            continue;
        }
        let known = oldest.and(recent.as_ref()).map(|(known, _)| known);
        let written = match send(serving, &mut session, &jobs, known).await {
            Ok(written) => written,
            Err(error @ (StoreError::Backlog | StoreError::OutOfMemory)) => {
                serving.note_full(matches!(error, StoreError::Backlog));
                jobs.into_iter()
                    .for_each(|job| job.answer(Err((&error).into())));
                continue;
            }
            Err(error) => return Err(error),
        };
        if !serving.is_followed()
            && let Some(record) = written.record()?
        {
            serving.handover.offer(record);
        }
        if written.degraded {
            serving.release(written.head);
        }
        let mut attempts = written.attempts.into_iter();
        let mut waiting = Vec::with_capacity(jobs.len());
        for job in jobs {
            let attempts: Vec<_> = attempts.by_ref().take(job.orders.len()).collect();
            let is_done = |attempt: &Attempt| matches!(attempt, Attempt::Done(_));
            if let Some(applied) = &job.applied
                && attempts.iter().all(is_done)
            {
                applied.notify_one();
            }
            if attempts.iter().any(is_done) {
                waiting.push((job, attempts));
            } else {
                job.answer(Ok(attempts));
            }
        }
        if !waiting.is_empty() && applied.send((written.head, waiting)).await.is_err() {
            break;
        }
    }
    Ok(())
}

fn orders(jobs: &[WriteJob]) -> impl Iterator<Item = &Order> {
    jobs.iter().flat_map(|job| &job.orders)
}

/// Reads on in the outbox, for guards of which the oldest is `since`.
async fn follow(
    serving: &Serving,
    session: &mut Session,
    recent: &mut Recent,
    since: Version,
) -> Result<(), StoreError> {
    recent.cover(since);
    let enough = recent.through() + FOLLOW_STEP;
    loop {
        let records = session.outbox(recent.through(), RECORDS_PER_READ, Duration::ZERO);
        let records = records.await?;
        recent.follow(&records, &serving.instance.config);
        if records.len() < RECORDS_PER_READ || recent.through() > enough {
            return Ok(());
        }
    }
}

async fn send(
    serving: &Serving,
    session: &mut Session,
    jobs: &[WriteJob],
    recent: Option<&Recent>,
) -> Result<Written, StoreError> {
    let decide =
        |recent: &Recent| recent.decide(orders(jobs), chrono::Utc::now().timestamp_micros());
    let modes = recent.map(decide).unwrap_or_default();
    let commands = orders(jobs).enumerate().map(|(place, order)| Command {
        write: &order.write,
        rivals: order.rivals(),
        stored: order.stored.as_deref(),
        mode: (modes.get(place)).map_or(Mode::Plain, |mode| mode.unwrap_or(Mode::Look)),
    });
    let commands: Vec<_> = commands.collect();
    let since = recent.map_or(0, Recent::through);
    let max_backlog = serving.instance.config.max_backlog;
    let mut written = session.write(&commands, since, max_backlog).await?;
    for (attempt, mode) in written.attempts.iter_mut().zip(modes) {
        let looked = matches!(
            attempt,
            Attempt::Done(Outcome {
                verdict: Verdict::Superseded,
                ..
            })
        );
        if looked && mode.is_none() {
            *attempt = Attempt::Again;
        }
    }
    Ok(written)
}

async fn release(serving: &Serving, mut waiting: mpsc::Receiver<Applied>) {
    let mut safe = serving.safe.subscribe();
    while let Some((version, jobs)) = waiting.recv().await {
        if safe.wait_for(|safe| *safe >= version).await.is_err() {
            return;
        }
        // Checked after the confirm: the write is then ahead of any fence that ends this epoch.
        let admitted = serving.admit().await;
        for (job, attempts) in jobs {
            match admitted {
                Ok(()) => job.answer(Ok(attempts)),
                Err(why) => drop(job.reply.send(Err(why))),
            }
        }
    }
}
