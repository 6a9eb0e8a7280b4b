//! Sends outbox records to the broker: their events first, then their log message.
//!
//! Both go down one channel, so a write that is acknowledged has had its event routed. Only the
//! log's confirm is waited for, so no subscriber can stop writes.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, maybe_done},
    poll,
    stream::FuturesUnordered,
};
use lapin::{Channel, Confirmation};
use like_broker::{BrokerError, accepted, within};
use like_core::{Body, Message, Version};
use like_redis::{Cursors, Record, RedisConnection, StoreError};

use uuid::Uuid;

use super::events::{self, Event};
use crate::{epoch::BrokerLink, outbox::Follower};

/// After this timeout the partition is degraded, early enough for waiting requests to succeed.
const CONFIRM_LIMIT: Duration = Duration::from_secs(2);
/// Events that stay unanswered this long while the log is confirmed count as refused.
const EVENT_LIMIT: Duration = Duration::from_secs(30);
/// How long a refused event waits before it is sent again, so that it does not slow writes down.
const RESEND_AFTER: Duration = Duration::from_secs(1);
/// With the longest ids, a message of this many writes and one more record stays below the 16 MiB
/// that RabbitMQ takes.
const WRITES_PER_MESSAGE: usize = 4000;

pub struct Publisher<'a> {
    link: &'a BrokerLink,
    channel: Channel,
    partition: u16,
    epoch: Version,
    /// Identifies this publisher in the ledger's report of a gap.
    pub run: i64,
    pub outbox: Follower,
    /// The log is confirmed through here.
    log: Version,
    /// Events are sent through here.
    events: Version,
    /// When each unanswered event message was sent, by its first version.
    unanswered: BTreeMap<Version, Instant>,
    confirms: FuturesUnordered<BoxFuture<'static, (Version, lapin::Result<Confirmation>)>>,
    refused: i64,
    /// When an event was refused that is to be sent again. It stays among the unanswered.
    resend_since: Option<Instant>,
}

pub struct Answers {
    /// Event messages refused since the last call.
    pub refused: i64,
    /// The channel has to be replaced: it still waits for events that were never answered, or it has
    /// refused some that another may take.
    pub needs_new_channel: bool,
}

impl<'a> Publisher<'a> {
    pub async fn open(
        link: &'a BrokerLink,
        partition: u16,
        epoch: Version,
        from: Cursors,
    ) -> Result<Self, BrokerError> {
        let channel = tokio::time::timeout(CONFIRM_LIMIT, link.channel()).await;
        let channel = channel.map_err(|_| BrokerError::Timeout);
        Ok(Self {
            link,
            channel: channel.inspect_err(|error| link.report(error))??,
            partition,
            epoch,
            run: Uuid::new_v4().as_u64_pair().1 as i64,
            log: from.log,
            events: from.events,
            unanswered: BTreeMap::new(),
            confirms: FuturesUnordered::new(),
            refused: 0,
            resend_since: None,
            outbox: Follower::after(from.log.min(from.events), 8),
        })
    }

    pub fn cursors(&self) -> Cursors {
        let oldest = self.unanswered.keys().next();
        Cursors {
            log: self.log,
            events: oldest.map_or(self.events, |first| first - 1),
        }
    }

    /// Reads the next records. Later reads are sized to return about one message's worth.
    pub async fn read(
        &mut self,
        connection: &mut RedisConnection,
        wait: Duration,
    ) -> Result<Vec<Record>, StoreError> {
        let records = self.outbox.next(connection, wait).await?;
        if let Some(largest) = records.iter().map(|record| record.entries.len()).max() {
            self.outbox.records_per_read = (WRITES_PER_MESSAGE / largest.max(1)).clamp(4, 64);
        }
        Ok(records)
    }

    /// Sends records, or a heartbeat if there are none, and waits for the log's confirm.
    pub async fn send(&mut self, records: Vec<Record>) -> Result<(), BrokerError> {
        let mut message = Vec::new();
        let mut writes = 0;
        for record in records {
            if writes >= WRITES_PER_MESSAGE {
                self.send_message(std::mem::take(&mut message)).await?;
                writes = 0;
            }
            writes += record.entries.len();
            message.push(record);
        }
        self.send_message(message).await
    }

    async fn send_message(&mut self, mut records: Vec<Record>) -> Result<(), BrokerError> {
        let last = records.last().map_or(0, |record| record.last);
        let events = events::of(&records, self.events);
        records.retain(|record| record.last > self.log);
        let first = records.first().map_or(self.log + 1, Record::first);
        let entries = records.into_iter().flat_map(|record| record.entries);
        let (run, entries) = (self.run, entries.collect());
        let log = Body::Log {
            run,
            first,
            entries,
        };
        self.publish(&events, log).await?;
        (self.log, self.events) = (self.log.max(last), self.events.max(last));
        Ok(())
    }

    pub async fn publish(&mut self, events: &[Event], body: Body) -> Result<(), BrokerError> {
        let (broker, channel) = (&self.link.broker, &self.channel);
        let message = Message {
            partition: self.partition,
            epoch: self.epoch,
            body,
        };
        let send = async {
            // lapin queues a message when its future is first polled, and ends that future once the
            // message is written. Not waiting in between lets them all leave in one write.
            let mut sends = Vec::with_capacity(events.len());
            for event in events {
                let send = broker.send_event(channel, &event.routing_key, &event.json);
                let mut send = Box::pin(maybe_done(send));
                let _ = poll!(&mut send);
                sends.push(send);
            }
            let log = broker.send_to_ledger(channel, &message).await?.await?;
            let mut confirms = Vec::with_capacity(sends.len());
            for mut send in sends {
                send.as_mut().await;
                confirms.extend(send.as_mut().take_output().transpose()?);
            }
            Ok((confirms, log))
        };
        let sent = within(CONFIRM_LIMIT, send).await;
        let (confirms, log) = sent.inspect_err(|error| self.link.report(error))?;
        for (&Event { first, .. }, confirm) in events.iter().zip(confirms) {
            self.unanswered.insert(first, Instant::now());
            self.confirms
                .push(confirm.map(move |answer| (first, answer)).boxed());
        }
        accepted(log)?;
        self.collect()
    }

    /// Processes the broker's answers to events, without waiting for more.
    fn collect(&mut self) -> Result<(), BrokerError> {
        while let Some(Some((first, answer))) = self.confirms.next().now_or_never() {
            let is_refused = !answer.map_err(BrokerError::Amqp)?.is_ack();
            if is_refused && self.link.refusals.lock().should_retry(Instant::now()) {
                self.resend_since.get_or_insert_with(Instant::now);
                continue;
            }
            self.refused += i64::from(is_refused);
            self.unanswered.remove(&first);
        }
        Ok(())
    }

    pub fn answers(&mut self) -> Result<Answers, BrokerError> {
        self.collect()?;
        let oldest = self.unanswered.first_key_value();
        let gave_up = oldest.is_some_and(|(_, sent)| sent.elapsed() > EVENT_LIMIT);
        if gave_up {
            self.refused += std::mem::take(&mut self.unanswered).len() as i64;
        }
        Ok(Answers {
            refused: std::mem::take(&mut self.refused),
            needs_new_channel: gave_up
                || (self.resend_since).is_some_and(|at| at.elapsed() > RESEND_AFTER),
        })
    }
}
