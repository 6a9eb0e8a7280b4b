//! Sends the fences, each behind what survives of the outbox.

use std::time::{Duration, Instant};

use like_core::{Body, Op, Origin, Version};
use like_ledger::Partition;
use like_redis::{Cursors, Record, State, Store};
use uuid::Uuid;

use super::Step;
use crate::{
    instance::Instance,
    relay::{Fault, Publisher},
};

/// A fence is sent again until the ledger shows it.
const RESEND_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Fencer {
    /// The epoch and head of the outbox that has been republished.
    republished: Option<(Version, Version)>,
    sent: Option<(Step, Version, Instant)>,
}

impl Fencer {
    /// Takes a [`Step::Close`] or a [`Step::Open`].
    pub async fn fence(
        &mut self,
        instance: &Instance,
        store: &Store,
        step: Step,
        ledger: &Partition,
        redis: &State,
    ) -> Result<(), Fault> {
        let epoch = ledger.epoch;
        if self.sent.is_some_and(|sent| {
            (sent.0, sent.1) == (step, epoch) && sent.2.elapsed() < RESEND_AFTER
        }) {
            return Ok(());
        }
        let from = Cursors {
            log: ledger.position,
            events: redis.events,
        };
        let mut publisher = Publisher::open(&instance.link, ledger.id as u16, epoch, from).await?;
        let mut session = store.at(epoch).session().await?;
        let outbox = Some((redis.epoch, redis.head));
        // The closing fence has arrived, so whatever was sent ahead of it and has not is lost.
        let missing = step == Step::Open && ledger.position < redis.head;
        if redis.epoch == epoch && (self.republished != outbox || missing) {
            while publisher.sent() < redis.head {
                let mut records = publisher.read(&mut session, Duration::ZERO).await?;
                if records.is_empty() {
                    break;
                }
                if ledger.has_skipped_writes() {
                    restate(&mut records, redis.events);
                }
                publisher.send(records).await?;
            }
            self.republished = outbox;
        }
        let body = match step {
            Step::Open => Body::Open {
                token: session.token(epoch, Uuid::new_v4().as_u128()).await?,
            },
            _ => Body::Close,
        };
        if let Err(error) = publisher.send_fence(body).await {
            // The broker may have lost what it had confirmed.
            self.republished = None;
            return Err(error.into());
        }
        self.sent = Some((step, epoch, Instant::now()));
        Ok(())
    }
}

/// Makes the ledger apply the toggles that changed nothing in Redis, since it may lack the earlier
/// write that they repeated. Only records whose events have gone out are changed.
fn restate(records: &mut [Record], events: Version) {
    let records = records.iter_mut().filter(|record| record.last <= events);
    for entry in records.flat_map(|record| &mut record.entries) {
        match entry.write.op {
            Op::On => entry.changed = true,
            // The ledger applies an erasure wherever it has the edge, also for a suspended user.
            Op::Off if !entry.changed && entry.write.origin.is_the_users() => {
                entry.write.origin = Origin::Erase;
            }
            _ => {}
        }
    }
}
