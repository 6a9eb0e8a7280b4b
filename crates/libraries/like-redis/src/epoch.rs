//! A partition's state, its lease, and the steps that open an epoch.

use std::{collections::HashMap, time::Duration};

use like_core::Version;

use crate::{Memory, Session, StoreError, scripts};

/// How long after the last such eviction a partition counts as crowded.
const CROWDED_FOR: Duration = Duration::from_secs(30);

const FOLLOWED_FOR: Duration = Duration::from_secs(10);

/// An instance's bid for the lease.
#[derive(Clone, Copy, Debug)]
pub struct Lease<'a> {
    pub instance: &'a str,
    pub has_broker: bool,
    pub has_ledger: bool,
    /// It has not been told to stop.
    pub stays: bool,
    pub term: Duration,
}

/// What Redis holds of a partition. Every version is 0 if it holds nothing.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub epoch: Version,
    /// This primary opened the epoch, and cannot have dropped a key of it.
    pub trusted: bool,
    /// The caller holds the lease.
    pub holder: bool,
    /// An instance that does not hold it has been here lately.
    pub followed: bool,
    pub head: Version,
    /// The broker has confirmed the log through here.
    pub confirmed: Version,
    /// The broker has answered the events through here.
    pub events: Version,
    /// The ledger's position, as last told.
    pub applied: Version,
    /// The outbox starts after here.
    pub trimmed: Version,
    pub degraded: bool,
    /// The version of the list of barred users, once the epoch has been given one.
    pub bars_version: Option<i64>,
    pub refused_events: i64,
    /// An item in use has lately been evicted for lack of room.
    pub crowded: bool,
    pub memory: Memory,
}

impl Session {
    /// Reads the state and, with a bid, takes or renews the lease.
    pub async fn tend(&mut self, bid: Option<Lease<'_>>) -> Result<State, StoreError> {
        let mut call = scripts::TEND.call(2);
        call.arg(&self.keys.meta).arg(&self.keys.lease);
        match bid {
            Some(bid) => call
                .arg(bid.instance)
                .arg(
                    4 * u8::from(bid.has_broker)
                        + 2 * u8::from(bid.has_ledger)
                        + u8::from(bid.stays),
                )
                .arg(bid.term.as_millis() as u64),
            None => call.arg(""),
        };
        let (fields, memory): (HashMap<String, String>, _) =
            self.run(&scripts::TEND, &call).await?;
        let number = |name: &str| fields.get(name).and_then(|value| value.parse::<i64>().ok());
        let or_zero = |name: &str| number(name).unwrap_or(0);
        let age = |at: i64| Duration::from_millis((or_zero("now") - at).max(0) as u64);
        Ok(State {
            epoch: or_zero("epoch"),
            trusted: or_zero("trusted") == 1,
            holder: or_zero("holder") == 1,
            followed: number("followed_at").is_some_and(|at| age(at) < FOLLOWED_FOR),
            head: or_zero("head"),
            confirmed: or_zero("confirmed"),
            events: or_zero("events"),
            applied: or_zero("applied"),
            trimmed: or_zero("trimmed"),
            degraded: or_zero("degraded") == 1,
            bars_version: number("bars"),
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
        let mut call = scripts::RESIGN.call(2);
        call.arg(&self.keys.meta)
            .arg(&self.keys.lease)
            .arg(instance);
        self.run(&scripts::RESIGN, &call).await
    }

    /// Stores `random` as the token for the epoch after `closing`, or returns the one stored before.
    pub async fn token(&mut self, closing: Version, random: u128) -> Result<u128, StoreError> {
        let mut call = scripts::TOKEN.call(1);
        call.arg(&self.keys.meta).arg(closing).arg(random);
        self.run(&scripts::TOKEN, &call).await
    }

    /// Installs an epoch that the ledger has opened. False if this primary lacks its token.
    pub async fn install(&mut self, epoch: Version, token: u128) -> Result<bool, StoreError> {
        let mut call = scripts::INSTALL.call(2);
        call.arg(&self.keys.meta)
            .arg(&self.keys.retired)
            .arg(epoch)
            .arg(token);
        self.run(&scripts::INSTALL, &call).await
    }
}
