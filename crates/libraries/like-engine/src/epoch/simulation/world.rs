//! The stores, the network and the clock.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use like_core::Message;
use like_ledger::Partition;
use rand::{Rng, SeedableRng, rngs::StdRng};

use super::{
    FAULTS_FOR, Flaw, INSTANCES, Scenario,
    faults::LONGEST,
    history::{History, Violation, WriteId},
    redis::Redis,
    scheduler::{Millis, Sim},
};

/// By now every fault and every delayed step is over.
const CALM_FROM: Millis = FAULTS_FOR + LONGEST;

type Effect = Box<dyn FnOnce(&mut World)>;

/// What is wrong with an instance's machine, and until when.
#[derive(Default)]
pub struct Host {
    pub paused_until: Millis,
    pub poll_hangs_until: Millis,
    pub no_ledger_until: Millis,
    pub no_broker_until: Millis,
}

pub struct World {
    pub scenario: Scenario,
    pub random: StdRng,
    pub now: Millis,
    /// When the task that is running wants its next turn.
    pub wake_at: Millis,
    pub hosts: [Host; INSTANCES],
    /// An instance for the scheduler to start afresh.
    pub killed: Option<usize>,
    pub redis: Redis,
    pub queue: VecDeque<Message>,
    pub consumer_stalled_until: Millis,
    pub ledger: Partition,
    pub last_write: WriteId,
    pub history: History,
    start: Instant,
    delayed: Vec<(Millis, Effect)>,
}

impl World {
    pub fn new(scenario: Scenario, seed: u64) -> Self {
        Self {
            scenario,
            random: StdRng::seed_from_u64(seed),
            now: 0,
            wake_at: 0,
            hosts: Default::default(),
            killed: None,
            redis: Redis::new(scenario.flaw != Some(Flaw::OneReplicationId)),
            queue: VecDeque::new(),
            consumer_stalled_until: 0,
            ledger: Partition::new(0),
            last_write: 0,
            history: History::default(),
            start: Instant::now(),
            delayed: Vec::new(),
        }
    }

    pub fn instant(&self) -> Instant {
        self.start + Duration::from_millis(self.now)
    }

    /// The time as the opener is told it.
    pub fn opener_instant(&self) -> Instant {
        let speed = if self.has(Flaw::NoClosingWait) {
            1000
        } else {
            1
        };
        self.start + Duration::from_millis(self.now * speed)
    }

    pub fn has(&self, flaw: Flaw) -> bool {
        self.scenario.flaw == Some(flaw)
    }

    pub fn mishap(&mut self, chance: f64) -> bool {
        self.now < FAULTS_FOR && self.random.random_bool(chance)
    }

    pub fn later(&mut self, effect: impl FnOnce(&mut Self) + 'static) {
        let due = self.now + self.random.random_range(0..LONGEST);
        self.delayed.push((due, Box::new(effect)));
    }

    pub fn reaches_ledger(&self, instance: usize) -> bool {
        self.now >= self.hosts[instance].no_ledger_until
    }

    pub fn reaches_broker(&self, instance: usize) -> bool {
        self.now >= self.hosts[instance].no_broker_until
    }

    pub fn enqueue(&mut self, message: Message) {
        if self.mishap(0.05) {
            let again = message.clone();
            self.later(|world| world.queue.push_back(again));
        }
        self.queue.push_back(message);
    }

    /// Applies some messages. If the ack is lost they stay at the front, and come again.
    fn consume(&mut self) {
        let batch = self.queue.len().min(self.random.random_range(1..16));
        for message in self.queue.range(..batch) {
            let fresh = self.ledger.accept(message, self.now as i64 * 1000);
            self.history
                .applied
                .extend(fresh.map(|(version, entry)| (version, entry.count)));
        }
        if !self.mishap(0.05) {
            self.queue.drain(..batch);
        }
    }

    pub fn has_recovered(&self) -> bool {
        self.history.all_served_since(CALM_FROM) && self.ledger.position == self.redis.head()
    }

    pub fn conclude(&mut self) -> History {
        self.history.check(self.has_recovered(), Violation::Stuck);
        self.history.check_ledger();
        std::mem::take(&mut self.history)
    }
}

/// What goes on outside the instances: late calls land, Redis saves, and the consumer consumes.
pub async fn run_stores(sim: Sim) {
    loop {
        sim.with(|world| {
            let now = world.now;
            let due: Vec<_> = world.delayed.extract_if(.., |(at, _)| *at <= now).collect();
            due.into_iter().for_each(|(_, effect)| effect(world));
            world.redis.save();
            if now >= world.consumer_stalled_until {
                world.consume();
            }
        });
        sim.sleep(40).await;
    }
}
