//! The kinds of fault, and how often and how long each strikes in a random mix.

use std::{fmt, time::Duration};

use rand::{Rng, seq::SliceRandom};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// The like-api that holds most of the leases.
    Relay,
    /// The other like-api.
    Follower,
    /// The counter-consumer that the ledger queue delivers to.
    Consumer,
    Redis,
    RabbitMq,
    Postgres,
}

/// When a Postgres standby takes over from a primary that has crashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promotion {
    Prompt,
    /// The services first reach it for a while as a read-only standby.
    AfterReadOnly,
    /// Postgres is away for over twice the `failover_margin`.
    Late,
}

/// What happens to one node of a RabbitMQ cluster of three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeFault {
    Killed,
    Frozen,
    CutFromServices,
    /// If silent, the node goes on taking clients. Otherwise it notices, and pauses itself.
    CutFromPeers {
        silent: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// SIGKILL. Redis comes back empty, and the other stores recover their data.
    Kill(Part),
    /// A graceful stop, and a start as after a kill.
    Stop(Part),
    Pause(Part),
    /// Connections are closed and refused or, if silent, stay open and pass nothing.
    Cut {
        /// `None` is every instance of both services.
        service: Option<Part>,
        /// `None` is every store.
        store: Option<Part>,
        silent: bool,
    },
    /// The active consumer is paused until the other has taken over.
    ConsumerOusted,
    OldSnapshot,
    FlushAll,
    ScriptFlush,
    /// A lagging replica is promoted while the old primary lives on.
    Failover,
    /// A failover because one like-api and the primary are cut off together from all the rest.
    Split {
        silent: bool,
    },
    MaxMemory,
    BrokerWiped,
    QueueDeleted,
    MemoryAlarm,
    /// The primary crashes, and a streaming standby that lacks its last commits replaces it.
    PostgresFailover(Promotion),
    Node(NodeFault),
    /// A store's answers come late.
    Slow(Part),
    SlowTrigger,
    /// The ledger's edges cannot be written for over 30 s.
    LedgerLocked,
    /// The business table cannot be written for over 30 s.
    PostsLocked,
    /// The services restart one by one with a new configuration.
    Rollout,
    /// A busy post has more likes than Redis has room for.
    PartialSet,
}

impl Fault {
    /// Outlasts the lease, the confirm limit and the window of a poll.
    pub const LONG: Duration = Duration::from_millis(2400);
    /// The services' `failover_margin`. Each round has an erasure, which waits this long.
    pub const MARGIN: Duration = Duration::from_secs(2);
    /// Long enough after the status must have noticed to ask it several times.
    const STALL: Duration = Duration::from_secs(35);

    pub fn all() -> Vec<Self> {
        let services = [Part::Relay, Part::Follower, Part::Consumer];
        let stores = [Part::Redis, Part::RabbitMq, Part::Postgres];
        let mut all = vec![
            Self::ConsumerOusted,
            Self::OldSnapshot,
            Self::FlushAll,
            Self::ScriptFlush,
            Self::Failover,
            Self::Split { silent: false },
            Self::Split { silent: true },
            Self::MaxMemory,
            Self::BrokerWiped,
            Self::QueueDeleted,
            Self::MemoryAlarm,
            Self::PostgresFailover(Promotion::Prompt),
            Self::PostgresFailover(Promotion::AfterReadOnly),
            Self::PostgresFailover(Promotion::Late),
            Self::Node(NodeFault::Killed),
            Self::Node(NodeFault::Frozen),
            Self::Node(NodeFault::CutFromServices),
            Self::Node(NodeFault::CutFromPeers { silent: false }),
            Self::Node(NodeFault::CutFromPeers { silent: true }),
            Self::SlowTrigger,
            Self::LedgerLocked,
            Self::PostsLocked,
            Self::Rollout,
            Self::PartialSet,
        ];
        all.extend(stores.map(Self::Slow));
        for part in services.into_iter().chain(stores) {
            all.extend([Self::Kill(part), Self::Stop(part), Self::Pause(part)]);
        }
        let or_all = |parts: [Part; 3]| parts.map(Some).into_iter().chain([None]);
        for service in or_all(services) {
            for store in or_all(stores) {
                // counter-consumer knows no Redis, and to cut everything is more than one fault.
                if !matches!(
                    (service, store),
                    (Some(Part::Consumer), Some(Part::Redis)) | (None, None)
                ) {
                    all.extend([false, true].map(|silent| Self::Cut {
                        service,
                        store,
                        silent,
                    }));
                }
            }
        }
        all
    }

    /// How many of 300 faults are of this kind. Slow ones are rare, and those that lose data are
    /// frequent.
    pub fn weight(self) -> usize {
        use Part::{Postgres, RabbitMq, Redis};
        match self {
            Self::LedgerLocked | Self::PostsLocked => 1,
            Self::ConsumerOusted | Self::Stop(RabbitMq) => 1,
            Self::Kill(RabbitMq) | Self::BrokerWiped | Self::MemoryAlarm => 2,
            Self::Node(NodeFault::Frozen | NodeFault::CutFromPeers { silent: true }) => 3,
            Self::Node(_) | Self::Split { .. } => 2,
            Self::Stop(Redis) | Self::PartialSet => 4,
            Self::Cut { .. } | Self::Stop(_) | Self::Slow(_) => 3,
            Self::SlowTrigger | Self::Rollout => 3,
            Self::Pause(Redis | RabbitMq | Postgres) | Self::Kill(Postgres) => 6,
            Self::Failover | Self::QueueDeleted => 6,
            Self::Pause(_) | Self::ScriptFlush | Self::MaxMemory => 7,
            Self::Kill(Redis) | Self::FlushAll => 10,
            Self::Kill(_) | Self::OldSnapshot => 8,
            Self::PostgresFailover(Promotion::Prompt) => 13,
            Self::PostgresFailover(Promotion::AfterReadOnly) => 12,
            Self::PostgresFailover(Promotion::Late) => 7,
        }
    }

    /// Deals faults from a shuffled deck that has each kind as often as its weight. So 300 faults
    /// of all kinds are the same mix with any seed, in another order and with other lengths.
    pub fn deal(kinds: &[Self], count: usize, random: &mut impl Rng) -> Vec<(Self, Duration)> {
        let copies = |kind: &Self| std::iter::repeat_n(*kind, kind.weight());
        let mut deck: Vec<_> = kinds.iter().flat_map(copies).collect();
        deck.shuffle(random);
        let dealt = deck.into_iter().cycle().take(count);
        dealt
            .map(|fault| (fault, Self::length(random).max(fault.shortest())))
            .collect()
    }

    /// Most are short. A few outlast the longest that a request may take.
    fn length(random: &mut impl Rng) -> Duration {
        match random.random_range(0..100) {
            0..55 => Duration::from_millis(random.random_range(20..600)),
            55..70 => Duration::from_millis(random.random_range(900..1500)),
            70..95 => Self::LONG + Duration::from_millis(random.random_range(0..600)),
            _ => Duration::from_secs(6),
        }
    }

    /// A shorter one of this kind would show nothing.
    pub fn shortest(self) -> Duration {
        match self {
            Self::LedgerLocked | Self::PostsLocked => Self::STALL,
            Self::PostgresFailover(Promotion::Late) => Self::MARGIN.mul_f64(2.25),
            Self::PostgresFailover(Promotion::AfterReadOnly) => Duration::from_millis(1500),
            Self::Node(_) | Self::Slow(_) | Self::SlowTrigger | Self::PartialSet => Self::LONG,
            _ => Duration::ZERO,
        }
    }

    pub fn needs_cluster(self) -> bool {
        matches!(self, Self::Node(_))
    }

    pub fn is_postgres_failover(self) -> bool {
        matches!(self, Self::PostgresFailover(_))
    }

    /// Whether Redis loses data, so that a write without an answer may be seen and then undone.
    pub fn fails_redis(self) -> bool {
        matches!(
            self,
            Self::Kill(Part::Redis)
                | Self::Stop(Part::Redis)
                | Self::OldSnapshot
                | Self::FlushAll
                | Self::Failover
                | Self::Split { .. }
        )
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Relay => "relaying like-api",
            Self::Follower => "other like-api",
            Self::Consumer => "active consumer",
            Self::Redis => "Redis",
            Self::RabbitMq => "RabbitMQ",
            Self::Postgres => "Postgres",
        })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |part: Option<Part>, all: &str| part.map_or(all.into(), |part| part.to_string());
        let manner = |silent| if silent { "silent" } else { "closed" };
        f.pad(&match *self {
            Self::Kill(part) => format!("{part} killed"),
            Self::Stop(part) => format!("{part} stopped"),
            Self::Pause(part) => format!("{part} paused"),
            Self::Cut {
                service,
                store,
                silent,
            } => format!(
                "{} cut from {}, {}",
                name(service, "all services"),
                name(store, "all stores"),
                manner(silent)
            ),
            Self::ConsumerOusted => "active consumer paused until ousted".into(),
            Self::OldSnapshot => "Redis back from an old snapshot".into(),
            Self::FlushAll => "Redis FLUSHALL".into(),
            Self::ScriptFlush => "Redis SCRIPT FLUSH".into(),
            Self::Failover => "Redis failover".into(),
            Self::Split { silent } => {
                format!("Redis failover in a network split, {}", manner(silent))
            }
            Self::MaxMemory => "Redis at maxmemory".into(),
            Self::BrokerWiped => "RabbitMQ wiped".into(),
            Self::QueueDeleted => "RabbitMQ ledger queue deleted".into(),
            Self::MemoryAlarm => "RabbitMQ memory alarm".into(),
            Self::PostgresFailover(promotion) => match promotion {
                Promotion::Prompt => "Postgres failover, prompt".into(),
                Promotion::AfterReadOnly => "Postgres failover, read-only at first".into(),
                Promotion::Late => "Postgres failover, longer than the margin".into(),
            },
            Self::Node(fault) => match fault {
                NodeFault::Killed => "cluster node killed".into(),
                NodeFault::Frozen => "cluster node frozen".into(),
                NodeFault::CutFromServices => "cluster node cut from all services".into(),
                NodeFault::CutFromPeers { silent } => {
                    format!("cluster node cut from its peers, {}", manner(silent))
                }
            },
            Self::Slow(part) => format!("{part} slow"),
            Self::SlowTrigger => "slow trigger on the business table".into(),
            Self::LedgerLocked => "ledger locked for 35 s".into(),
            Self::PostsLocked => "business table locked for 35 s".into(),
            Self::Rollout => "rollout of another configuration".into(),
            Self::PartialSet => "set too large for Redis".into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn three_hundred_faults_have_every_kind_and_at_least_thirty_postgres_failovers() {
        let kinds = Fault::all();
        for seed in 0..20 {
            let faults = Fault::deal(&kinds, 300, &mut StdRng::seed_from_u64(seed));
            for kind in &kinds {
                let times = faults.iter().filter(|(fault, _)| fault == kind).count();
                assert_eq!(times, kind.weight(), "{kind}");
            }
            let failovers = faults.iter().filter(|one| one.0.is_postgres_failover());
            assert!(failovers.count() >= 30);
        }
    }
}
