//! Redis primaries, with the rules of the Lua scripts.

use std::rc::Rc;

use like_core::Version;
use like_redis::State;
use rand::{Rng, rngs::StdRng, seq::IndexedRandom};

use super::{
    history::{History, WriteId},
    scheduler::Millis,
};

const LEASE: Millis = 2000;
/// How many snapshots a replica may be behind.
const REPLICA_LAG: usize = 10;

#[derive(Clone, Copy)]
struct Token {
    value: u128,
    after: Version,
    primary: u32,
}

/// One partition's keys.
#[derive(Clone, Default)]
pub struct Data {
    epoch: Version,
    opened_by: Option<u32>,
    token: Option<Token>,
    /// The writes after `trimmed`. Snapshots share them.
    outbox: Rc<Vec<WriteId>>,
    trimmed: Version,
    pub safe: Version,
    pub confirmed: Version,
}

impl Data {
    pub fn head(&self) -> Version {
        self.trimmed + self.outbox.len() as i64
    }

    pub fn write(&mut self, write: WriteId) -> Version {
        Rc::make_mut(&mut self.outbox).push(write);
        self.head()
    }

    pub fn trim(&mut self, through: Version) {
        let gone = (through.min(self.head()) - self.trimmed).max(0);
        Rc::make_mut(&mut self.outbox).drain(..gone as usize);
        self.trimmed += gone;
    }
}

pub struct Primary {
    replication_id: u32,
    demoted_at: Millis,
    /// The holder, whether it reaches the broker, and when its term ends.
    lease: Option<(usize, bool, Millis)>,
    data: Data,
}

impl Primary {
    pub fn trusted(&mut self, epoch: Version) -> Option<&mut Data> {
        let trusted = self.data.epoch == epoch && self.data.opened_by == Some(self.replication_id);
        trusted.then_some(&mut self.data)
    }

    pub fn renew_lease(&mut self, now: Millis, instance: usize, has_broker: bool) -> State {
        let holder = self.lease.is_none_or(|(holder, had_broker, ends)| {
            ends <= now || holder == instance || (has_broker && !had_broker)
        });
        if holder {
            self.lease = Some((instance, has_broker, now + LEASE));
        }
        State {
            epoch: self.data.epoch,
            trusted: self.trusted(self.data.epoch).is_some(),
            holder,
            head: self.data.head(),
            confirmed: self.data.confirmed,
            trimmed: self.data.trimmed,
            ..State::default()
        }
    }

    /// The writes after a version, and the version of the first. Like `XREAD`, it asks no trust.
    pub fn outbox(&self, epoch: Version, after: Version) -> (Version, Vec<WriteId>) {
        let data = &self.data;
        let first = after.max(data.trimmed) + 1;
        match data.outbox.get((first - data.trimmed - 1) as usize..) {
            Some(writes @ [_, ..]) if data.epoch == epoch => (first, writes.to_vec()),
            _ => (after + 1, Vec::new()),
        }
    }

    pub fn token(&mut self, after: Version, value: u128) -> u128 {
        let primary = self.replication_id;
        self.data
            .token
            .take_if(|token| (token.after, token.primary) != (after, primary));
        self.data
            .token
            .get_or_insert(Token {
                value,
                after,
                primary,
            })
            .value
    }

    pub fn install(&mut self, epoch: Version, value: u128, history: &mut History) -> bool {
        if self.data.epoch == epoch {
            return self.trusted(epoch).is_some();
        }
        let stored = self.data.token.map(|token| (token.value, token.primary));
        if stored != Some((value, self.replication_id)) {
            return false;
        }
        history.install(epoch);
        self.data = Data {
            epoch,
            opened_by: Some(self.replication_id),
            trimmed: epoch - 1,
            safe: epoch - 1,
            confirmed: epoch - 1,
            ..Data::default()
        };
        true
    }
}

pub struct Redis {
    /// The last is the true primary.
    nodes: Vec<Primary>,
    snapshots: Vec<Data>,
    ids_change: bool,
    last_id: u32,
}

impl Redis {
    pub fn new(ids_change: bool) -> Self {
        let mut redis = Self {
            nodes: Vec::new(),
            snapshots: vec![Data::default()],
            ids_change,
            last_id: 0,
        };
        redis.start(Data::default());
        redis
    }

    fn start(&mut self, data: Data) {
        self.last_id += u32::from(self.ids_change);
        self.nodes.push(Primary {
            replication_id: self.last_id,
            demoted_at: Millis::MAX,
            lease: None,
            data,
        });
    }

    fn current(&mut self) -> &mut Primary {
        self.nodes.last_mut().unwrap()
    }

    pub fn head(&self) -> Version {
        self.nodes.last().unwrap().data.head()
    }

    /// Any node that takes itself for the primary, since the one that is asked may be out of date.
    pub fn find(&self, now: Millis, random: &mut StdRng) -> usize {
        let alive = |node: &usize| now < self.nodes[*node].demoted_at;
        let alive: Vec<_> = (0..self.nodes.len()).filter(alive).collect();
        *alive.choose(random).unwrap()
    }

    pub fn primary(&mut self, now: Millis, node: usize) -> Option<&mut Primary> {
        Some(&mut self.nodes[node]).filter(|primary| now < primary.demoted_at)
    }

    pub fn save(&mut self) {
        let data = self.current().data.clone();
        self.snapshots.push(data);
    }

    pub fn flush(&mut self) {
        let primary = self.current();
        (primary.data, primary.lease) = (Data::default(), None);
    }

    /// The address stays, so calls that are under way reach the new process.
    pub fn restart(&mut self, random: &mut StdRng) {
        let data = self.snapshots.choose(random).unwrap().clone();
        self.nodes.pop();
        self.start(data);
    }

    pub fn fail_over(&mut self, random: &mut StdRng, old_lives_until: Millis) {
        let behind = random.random_range(1..=REPLICA_LAG);
        let data = self.snapshots[self.snapshots.len().saturating_sub(behind)].clone();
        self.current().demoted_at = old_lives_until;
        self.start(data);
    }
}
