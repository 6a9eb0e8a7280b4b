//! A partition's state, its lease, and the steps that open an epoch.

use std::{collections::HashMap, time::Duration};

use like_core::Version;
use redis::InfoDict;

use crate::{Memory, RedisConnection, StoreError, scripts};

/// How long a partition counts as crowded after an item in use was evicted for lack of memory.
const CROWDED_FOR: Duration = Duration::from_secs(30);

/// An instance's bid for the lease.
#[derive(Clone, Copy, Debug)]
pub struct Lease<'a> {
    pub instance: &'a str,
    pub has_broker: bool,
    pub has_ledger: bool,
    /// It has not been told to stop.
    pub is_staying: bool,
    pub term: Duration,
}

impl Lease<'_> {
    /// One digit. An instance with a higher priority takes the lease over.
    fn priority(&self) -> u8 {
        4 * u8::from(self.has_broker) + 2 * u8::from(self.has_ledger) + u8::from(self.is_staying)
    }
}

/// What Redis holds of a partition. Every version is 0 if it holds nothing.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub epoch: Version,
    /// This primary opened the epoch, and cannot have dropped a key of it.
    pub trusted: bool,
    /// The caller holds the lease.
    pub holder: bool,
    pub head: Version,
    /// The broker has confirmed the log through here.
    pub confirmed: Version,
    /// The broker has answered the events through here.
    pub events: Version,
    /// The ledger's position, as the lease holder last recorded it.
    pub applied: Version,
    /// The outbox starts after here.
    pub trimmed: Version,
    pub degraded: bool,
    /// The version of the list of blocked users, once the epoch has been given one.
    pub block_list_version: Option<i64>,
    pub refused_events: i64,
    /// An item in use has recently been evicted for lack of memory.
    pub crowded: bool,
    pub memory: Memory,
}

impl RedisConnection {
    pub async fn state(&mut self) -> Result<State, StoreError> {
        self.read_state(None).await
    }

    /// Takes or renews the lease if it can, and reads the state.
    pub async fn renew_lease(&mut self, bid: Lease<'_>) -> Result<State, StoreError> {
        self.read_state(Some(bid)).await
    }

    async fn read_state(&mut self, bid: Option<Lease<'_>>) -> Result<State, StoreError> {
        let bid = bid.map(|bid| (bid.instance, bid.priority(), bid.term.as_millis()));
        type Reply = (HashMap<String, String>, bool, bool, i64, InfoDict);
        let (fields, holder, trusted, now, memory): Reply =
            self.run(&scripts::RENEW_LEASE, bid).await?;
        let number = |name: &str| fields.get(name).and_then(|value| value.parse::<i64>().ok());
        let or_zero = |name: &str| number(name).unwrap_or(0);
        let age = |at: i64| Duration::from_millis((now - at).max(0) as u64);
        Ok(State {
            epoch: or_zero("epoch"),
            trusted,
            holder,
            head: or_zero("head"),
            confirmed: or_zero("confirmed"),
            events: or_zero("events"),
            applied: or_zero("applied"),
            trimmed: or_zero("trimmed"),
            degraded: or_zero("degraded") == 1,
            block_list_version: number("bars"),
            refused_events: or_zero("refused"),
            crowded: number("crowded_at").is_some_and(|at| age(at) < CROWDED_FOR),
            memory: Memory::from(&memory),
        })
    }

    /// Whether any instance holds the lease.
    pub async fn is_leased(&mut self) -> Result<bool, StoreError> {
        self.query(redis::cmd("EXISTS").arg(&self.keys.lease)).await
    }

    pub async fn resign(&mut self, instance: &str) -> Result<(), StoreError> {
        self.run(&scripts::RESIGN, instance).await
    }

    /// Stores `random` as the token for the epoch after `closing`, or returns the one stored before.
    pub async fn token(&mut self, closing: Version, random: u128) -> Result<u128, StoreError> {
        self.run(&scripts::STORE_TOKEN, (closing, random)).await
    }

    /// Installs an epoch that the ledger has opened. False if this primary lacks its token.
    pub async fn install(&mut self, epoch: Version, token: u128) -> Result<bool, StoreError> {
        self.run(&scripts::INSTALL_EPOCH, (epoch, token)).await
    }

    /// Ends the epoch for good. Returns false and does nothing if it has a write after `head`.
    pub async fn end_epoch(&mut self, head: Version) -> Result<bool, StoreError> {
        self.run(&scripts::END_EPOCH, head).await
    }
}
