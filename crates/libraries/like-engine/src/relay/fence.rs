//! Sends the fences that close and open an epoch, each after whatever remains of the outbox.

use std::time::{Duration, Instant};

use like_core::{Body, Op, Origin, Version};
use like_ledger::Partition;
use like_redis::{Cursors, Record, State, Store};
use uuid::Uuid;

use super::{RelayError, publisher::Publisher};
use crate::epoch::{BrokerLink, EpochStep};

/// A fence is sent again until the ledger shows it.
const RESEND_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Fencer {
    /// The epoch and head of the outbox that has been republished.
    republished: Option<(Version, Version)>,
    sent: Option<((EpochStep, Version), Instant)>,
}

impl Fencer {
    /// Takes a [`EpochStep::Close`] or a [`EpochStep::Open`].
    pub async fn fence(
        &mut self,
        link: &BrokerLink,
        store: &Store,
        step: EpochStep,
        ledger: &Partition,
        redis: &State,
    ) -> Result<(), RelayError> {
        let epoch = ledger.epoch;
        if matches!(self.sent, Some((fence, at)) if fence == (step, epoch) && at.elapsed() < RESEND_AFTER)
        {
            return Ok(());
        }
        let from = Cursors {
            log: ledger.position,
            events: redis.events,
        };
        let mut publisher = Publisher::open(link, ledger.id as u16, epoch, from).await?;
        let mut connection = store.at(epoch).connection().await?;
        let outbox = Some((redis.epoch, redis.head));
        // The ledger has the closing fence, so any earlier write that it lacks was lost on the way.
        let missing = step == EpochStep::Open && ledger.position < redis.head;
        if redis.epoch == epoch && (self.republished != outbox || missing) {
            while publisher.outbox.position < redis.head {
                let mut records = publisher.read(&mut connection, Duration::ZERO).await?;
                if records.is_empty() {
                    break;
                }
                if ledger.has_skipped_writes() {
                    force_toggles(&mut records, redis.events);
                }
                publisher.send(records).await?;
            }
            self.republished = outbox;
        }
        let body = match step {
            EpochStep::Open => Body::Open {
                token: connection.token(epoch, Uuid::new_v4().as_u128()).await?,
            },
            _ => Body::Close,
        };
        if let Err(error) = publisher.publish(&[], body).await {
            // The broker may have lost what it had confirmed.
            self.republished = None;
            return Err(error.into());
        }
        self.sent = Some(((step, epoch), Instant::now()));
        Ok(())
    }
}

/// Makes the ledger apply the toggles that changed nothing in Redis, since it may lack the earlier
/// write that they repeated. Only records whose events have gone out are changed.
fn force_toggles(records: &mut [Record], events: Version) {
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
