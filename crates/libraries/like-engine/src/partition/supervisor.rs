//! Supervises one partition: finds its primary, keeps the lease, opens epochs, and serves.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use like_ledger::{JobStore, Partition as LedgerRow};
use like_redis::{BlockList, Lease, RedisConnection, State, Store, StoreError};
use like_runtime::telemetry::Task;
use tokio::time::sleep;

use super::{Closed, OpenPartition, Partition, Resources};
use crate::{
    epoch::{Epoch, EpochStep, Opener, is_lost},
    error::{EngineError, Unavailable},
    outbox::Margin,
    relay::{Fencer, RelayError},
    residency::{Residency, is_nearly_full},
};

const TICK: Duration = Duration::from_millis(200);
/// A tombstone is kept this long after the ledger has its removal, for the loads that are under way.
const TOMBSTONE_MARGIN: Duration = Duration::from_secs(3);
const OPENING_TICK: Duration = Duration::from_millis(50);
/// Correctness does not depend on the lease. Two holders at once would only send messages twice.
const LEASE: Duration = Duration::from_secs(2);
/// While a partition is not open, its primary is looked for again this often.
const FIND_AGAIN: Duration = Duration::from_secs(1);
const LOST: &str = "the ledger lacks writes that Redis can no longer send, as after a restore \
    of Postgres from an old backup. Point database_url at the ledger that has them, or run \
    `likectl repair --accept-loss` to go on without them";

pub struct Supervisor {
    partition: Arc<Partition>,
    resources: Arc<Resources>,

    opener: Opener,
    fencer: Fencer,
    task: Task,
    lost: bool,
    /// These outlast an epoch, so that a Redis that often drops its connections is still trimmed.
    outbox_margin: Margin,
    tombstone_margin: Margin,
}

enum Decision {
    Take(EpochStep, LedgerRow),
    Refuse(Unavailable, Option<String>),
}

impl Supervisor {
    pub async fn run(partition: Arc<Partition>, resources: Arc<Resources>) {
        let mut this = Self {
            task: Task::periodic("partitions", format!("partition {}", partition.id)),
            partition,
            resources,
            opener: Opener::default(),
            fencer: Fencer::default(),
            lost: false,
            outbox_margin: Margin::default(),
            tombstone_margin: Margin::default(),
        };
        loop {
            match this.use_primary().await {
                Ok(()) => {}
                Err(StoreError::Untrusted) => this.close(Unavailable::Opening, None, None),
                Err(error) => {
                    let detail = format!("Redis (redis_url): {error}");
                    this.close(Unavailable::Redis, Some(detail), None);
                    sleep(TICK).await;
                }
            }
        }
    }

    fn close(&mut self, why: Unavailable, detail: Option<String>, store: Option<&Store>) {
        if let Some(detail) = &detail {
            self.task.failed(detail);
        }
        *self.partition.phase.write() = Err(Closed {
            why,
            detail,
            store: store.cloned(),
        });
    }

    /// Finds the primary, opens an epoch on it and serves that. Once the epoch ends it returns without
    /// taking another step, because the primary may have been replaced.
    async fn use_primary(&mut self) -> Result<(), StoreError> {
        let store = self.resources.topology.find(self.partition.id).await?;
        let mut connection = store.connection().await?;
        let found = Instant::now();
        while found.elapsed() < FIND_AGAIN {
            match self.decide(&mut connection).await? {
                (state, Decision::Take(EpochStep::Serve, _))
                    if state.block_list_version.is_none() =>
                {
                    let mut connection = store.at(state.epoch).connection().await?;
                    let copied =
                        copy_blocked_users(&self.resources.ledger.jobs, &mut connection).await;
                    let problem = match copied {
                        Ok(()) => continue,
                        Err(EngineError::Redis(error)) => return Err(error),
                        Err(other) => format!("cannot read the suspended users: {other}"),
                    };
                    self.close(Unavailable::Opening, Some(problem), Some(&store));
                }
                (state, Decision::Take(EpochStep::Serve, _)) => {
                    self.serve(&store, &mut connection, state).await?;
                    self.close(Unavailable::Opening, None, Some(&store));
                    break;
                }
                (state, Decision::Take(step, row)) => {
                    let problem = self
                        .take(step, &store, &mut connection, &row, &state)
                        .await?;
                    self.close(Unavailable::Opening, problem, Some(&store));
                }
                (_, Decision::Refuse(why, detail)) => self.close(why, detail, Some(&store)),
            }
            sleep(OPENING_TICK).await;
        }
        Ok(())
    }

    /// Bids for the lease, and decides what to do from the state of Redis and of the ledger.
    async fn decide(
        &mut self,
        connection: &mut RedisConnection,
    ) -> Result<(State, Decision), StoreError> {
        let (gate, partition) = (&self.resources.gate, &self.partition);
        let row = gate.partition(partition.id);
        let bid = Lease {
            instance: &self.resources.instance,
            has_broker: self.resources.link.is_up(),
            has_ledger: !gate.is_away(),
            is_staying: !self.resources.stopping.has_begun(),
            term: LEASE,
        };
        let state = connection.renew_lease(bid).await?;
        partition.holds_lease.store(state.holder, Ordering::Relaxed);
        let Some(row) = row else {
            return Ok((state, Decision::Refuse(Unavailable::Starting, None)));
        };
        if !is_lost(&state, &row) {
            self.lost = false;
        } else if let Some(newer) = gate.fresh_partition(partition.id).await {
            self.lost = is_lost(&state, &newer);
        }
        let decision = match state.memory.refusal() {
            Some(refusal) => Decision::Refuse(Unavailable::Redis, Some(refusal)),
            None if self.lost => Decision::Refuse(Unavailable::Lost, Some(LOST.into())),
            None => Decision::Take(self.opener.next(Instant::now(), &row, &state), row),
        };
        Ok((state, decision))
    }

    /// Takes a step towards a new epoch, if this instance holds the lease. Returns any problem.
    async fn take(
        &mut self,
        step: EpochStep,
        store: &Store,
        connection: &mut RedisConnection,
        row: &LedgerRow,
        state: &State,
    ) -> Result<Option<String>, StoreError> {
        match step {
            _ if !state.holder => {}
            EpochStep::Serve | EpochStep::Wait => {}
            EpochStep::Install(token) => {
                if let Some(problem) = self.awaits_blocked_users(state).await {
                    return Ok(Some(problem));
                }
                if !connection.install(row.epoch, token).await? {
                    self.opener.could_not_install(row.epoch);
                }
            }
            EpochStep::Close | EpochStep::Open => {
                let link = &self.resources.link;
                match self.fencer.fence(link, store, step, row, state).await {
                    Ok(()) => {}
                    Err(RelayError::Store(error)) => return Err(error),
                    Err(error) => return Ok(Some(format!("cannot open a new epoch: {error}"))),
                }
            }
        }
        Ok(None)
    }

    /// A new epoch copies its blocked users from the ledger. After a Postgres failover, the ledger must
    /// first recover them from the old epoch. Returns the reason if the new epoch has to wait for that.
    async fn awaits_blocked_users(&self, state: &State) -> Option<String> {
        let in_redis = state.block_list_version.filter(|version| *version > 0)?;
        match self.resources.ledger.jobs.pending_recovery().await {
            Ok(found) => (found?.blocked_version < in_redis)
                .then(|| "the ledger is getting its suspended users back from Redis".into()),
            Err(error) => Some(format!("cannot read the suspended users: {error}")),
        }
    }

    /// Serves the epoch for as long as both Redis and the ledger show it open.
    async fn serve(
        &mut self,
        store: &Store,
        connection: &mut RedisConnection,
        mut state: State,
    ) -> Result<(), StoreError> {
        let epoch = Epoch {
            partition: self.partition.id,
            id: state.epoch,
            store: store.at(state.epoch),
            gate: self.resources.gate.clone(),
        };
        let (open, mut tasks) = OpenPartition::start(epoch, &self.resources);
        let open = Arc::new(open);
        let epoch = &open.epoch;
        let mut outbox = epoch.store.connection().await?;
        *self.partition.phase.write() = Ok(open.clone());
        self.partition.has_opened.store(true, Ordering::Relaxed);
        tracing::info!("partition {}: serving epoch {}", epoch.partition, epoch.id);

        let mut role = open.start_role(&self.resources, &state);
        loop {
            self.task.progressed();
            open.is_backlog_full.store(false, Ordering::Relaxed);
            open.residency.pressure.lock().update(&state);
            self.trim(&open.residency, &state, &mut outbox).await?;
            let ended = tokio::select! {
                ended = tasks.join_next() => ended,
                ended = role.join_next() => ended,
                () = sleep(TICK) => None,
            };
            if let Some(ended) = ended {
                return ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()));
            }
            let held_lease = state.holder;
            state = match self.decide(connection).await? {
                (state, Decision::Take(EpochStep::Serve, _)) if state.epoch == epoch.id => state,
                _ => return Ok(()),
            };
            if state.holder != held_lease {
                role = open.start_role(&self.resources, &state);
            }
        }
    }

    /// Tells Redis the ledger's position, and drops the writes and tombstones that are past their margin.
    async fn trim(
        &mut self,
        residency: &Residency,
        state: &State,
        outbox: &mut RedisConnection,
    ) -> Result<(), StoreError> {
        let (epoch, pressure) = (&residency.epoch, *residency.pressure.lock());
        let (Some(poll), position) = epoch.gate.position(epoch.partition, epoch.id) else {
            return Ok(());
        };
        let mut margin = self.resources.config.failover_margin;

        if state.holder && pressure.has_nothing_to_evict && is_nearly_full(&state.memory) {
            margin = self.outbox_margin.shortened(poll, margin);
        }
        let writes = self.outbox_margin.trim_through(poll, position, margin);
        let tombstones = (self.tombstone_margin).trim_through(poll, position, TOMBSTONE_MARGIN);
        outbox.advance(position, writes, tombstones).await
    }
}

/// Replaces an epoch's list of blocked users with the ledger's.
pub async fn copy_blocked_users(
    ledger: &JobStore,
    connection: &mut RedisConnection,
) -> Result<(), EngineError> {
    let list = ledger.blocked_users().await?;
    let users = BlockList {
        erased: list.erased.iter().collect(),
        suspended: list.suspended.iter().collect(),
    };
    Ok(connection.replace_block_list(list.version, &users).await?)
}
