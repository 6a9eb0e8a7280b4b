//! All that was seen in a run.

pub mod stories;

use std::fmt;

use stories::{Calm, Stories};

use crate::fault::Fault;

pub const ITEMS: u16 = 512;
/// Few, so that clients meet on the same edges.
pub const USERS: u8 = 8;
pub const PARTITIONS: usize = 3;

/// Nanoseconds since the run began.
pub type Time = u64;

pub fn seconds(time: Time) -> f64 {
    time as f64 / 1e9
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub item: u16,
    pub user: u8,
}

/// One write or read of one edge. A batch or a feed page is many, with the same times.
#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub start: Time,
    pub end: Time,
    pub edge: Edge,
    /// The like-api that was asked, or `None` for a look at the ledger.
    pub instance: Option<u8>,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Wrote {
        on: bool,
        changed: bool,
        count: i32,
    },
    /// A write that got 503 or no answer. It may land until its round's calm, or never.
    Unsure {
        on: bool,
    },
    Read {
        on: bool,
        count: i32,
    },
    /// A read that got 503 or no answer.
    Unread,
}

impl Outcome {
    /// The edge's state and the item's count, as the reply gave them.
    pub fn shown(self) -> Option<(bool, i32)> {
        match self {
            Self::Wrote { on, count, .. } | Self::Read { on, count } => Some((on, count)),
            Self::Unsure { .. } | Self::Unread => None,
        }
    }
}

/// An entry of a `.changed` event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    pub partition: u8,
    pub version: i64,
    pub edge: Edge,
    pub on: bool,
    pub count: i32,
    pub at: Time,
}

/// An item's count in each place that keeps one, during a calm.
#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    /// How many edges the ledger has.
    pub edges: i64,
    pub ledger: i64,
    /// Of the item's last change.
    pub version: i64,
    pub column: i64,
    /// From the `.count` event with the highest version.
    pub event: i64,
}

impl Census {
    /// `at_last_wipe` is from the calm after RabbitMQ was last wiped. A count that went with the
    /// subscriber's queue is next sent when the item changes.
    pub fn agrees(&self, at_last_wipe: Option<&Self>) -> bool {
        let wiped = at_last_wipe.is_some_and(|then| then.version == self.version);
        self.ledger == self.edges
            && self.column == self.edges
            && (self.event == self.edges || wiped)
    }
}

/// Work that must not stall unseen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    Ledger { partition: u8 },
    Column,
    Jobs,
    Lists { instance: u8 },
}

/// One look at how some work is going.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub at: Time,
    pub work: Work,
    /// A number that changes whenever any of the work gets done.
    pub progress: i64,
    pub waiting: bool,
}

/// One reply of the status.
#[derive(Clone, Copy, Debug)]
pub struct Health {
    pub start: Time,
    pub end: Time,
    pub instance: u8,
    pub healthy: bool,
}

/// The time from one calm to the next, with at most one fault. No request spans a calm.
#[derive(Clone, Debug, Default)]
pub struct Round {
    pub fault: Option<Fault>,
    /// The like-api that was paused, if one was.
    pub paused: Option<u8>,
    pub struck: Time,
    pub repaired: Time,
    /// When every partition had again taken a write through each instance.
    pub resumed: Time,
    /// The longest that some partition took no write through either instance.
    pub stall: Time,
    /// How many writes the ledger lost in a Postgres failover, and had to be sent again.
    pub rolled_back: i64,
    /// `Time::MAX` if the calm never came.
    pub calm: Time,
    /// By item.
    pub census: Vec<Census>,
    pub stories: Calm,
}

impl Round {
    pub fn fails_redis(&self) -> bool {
        self.fault.is_some_and(Fault::fails_redis)
    }

    pub fn loses_events(&self) -> bool {
        self.fault == Some(Fault::BrokerWiped)
    }
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub ops: Vec<Op>,
    pub changes: Vec<Change>,
    pub stories: Stories,
    /// In order, for each kind of work.
    pub samples: Vec<Sample>,
    pub health: Vec<Health>,
    /// How many lists and totals were answered and checked.
    pub lists: usize,
    /// In order. The last one lasts for ever.
    pub rounds: Vec<Round>,
    /// Replies and events that the contract does not allow at all.
    pub surprises: Vec<(Time, String)>,
}

impl History {
    pub fn round_number(&self, time: Time) -> usize {
        let passed = self.rounds.partition_point(|round| round.calm < time);
        passed.min(self.rounds.len() - 1)
    }

    pub fn round(&self, time: Time) -> &Round {
        &self.rounds[self.round_number(time)]
    }

    /// Whether it was a request to an instance that was not itself paused.
    pub fn must_be_quick(&self, instance: Option<u8>, start: Time, end: Time) -> bool {
        let round = self.round(end);
        let met_pause = instance == round.paused && start <= round.repaired && end >= round.struck;
        instance.is_some() && !met_pause
    }

    /// Of the requests about posts that must be quick.
    pub fn longest_request(&self) -> Option<&Op> {
        let counts = |op: &&Op| self.must_be_quick(op.instance, op.start, op.end);
        self.ops
            .iter()
            .filter(counts)
            .max_by_key(|op| op.end - op.start)
    }
}

pub fn source(instance: Option<u8>) -> String {
    instance.map_or("ledger".into(), |number| format!("like-api-{number}"))
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = source(self.instance);
        let (start, end) = (seconds(self.start), seconds(self.end));
        let Edge { item, user } = self.edge;
        write!(
            f,
            "{start:.4} to {end:.4} s, {source}, item {item}, user {user}: {:?}",
            self.outcome
        )
    }
}

impl fmt::Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fault = self
            .fault
            .map_or("no fault".into(), |fault| fault.to_string());
        write!(f, "{fault} at {:.3} s", seconds(self.struck))?;
        for (step, time) in [
            ("repaired", self.repaired),
            ("writes", self.resumed),
            ("calm", self.calm),
        ] {
            if (self.struck..Time::MAX).contains(&time) {
                write!(f, ", {step} +{:.3}", seconds(time - self.struck))?;
            }
        }
        if self.rolled_back > 0 {
            write!(f, ", the standby lacked {} writes", self.rolled_back)?;
        }
        Ok(())
    }
}
