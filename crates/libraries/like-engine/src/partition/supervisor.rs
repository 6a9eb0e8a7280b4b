//! Supervises one partition: finds its primary, keeps the lease, opens epochs, and serves.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use like_ledger::Partition as LedgerRow;
use like_redis::{Lease, Session, State, Store, StoreError};
use like_runtime::telemetry::Task;
use tokio::time::sleep;

use super::{Closed, Partition};
use crate::{
    blocked_users,
    epoch::{Fencer, Opener, Step, is_lost},
    instance::Instance,
    relay::{self, Fault, Margin},
    residency::{self, is_nearly_full},
    serving::{Serving, Tasks},
    setback::EngineError,
    unavailable::Unavailable,
};

const TICK: Duration = Duration::from_millis(200);
/// A removal is kept this long after the ledger has it, for the loads that are under way.
const REMOVALS_MARGIN: Duration = Duration::from_secs(3);
const OPENING_TICK: Duration = Duration::from_millis(50);
/// The lease only saves work. Two holders at once send messages twice, and nothing worse.
const LEASE: Duration = Duration::from_secs(2);
/// While a partition is not open, its primary is looked for again this often.
const FIND_AGAIN: Duration = Duration::from_secs(1);
const LOST: &str = "the ledger lacks writes that Redis can no longer send, as after a restore \
    of Postgres from an old backup. Point database_url at the ledger that has them, or run \
    `likectl repair --accept-loss` to go on without them";

impl Partition {
    pub async fn supervise(self: Arc<Self>, instance: Arc<Instance>) {
        let mut supervisor = Supervisor {
            task: Task::periodic("partitions", format!("partition {}", self.id)),
            partition: self.clone(),
            instance: instance.clone(),
            opener: Opener::default(),
            fencer: Fencer::default(),
            lost: false,
            margin: Margin::default(),
            removals: Margin::default(),
        };
        supervisor.run().await;
    }
}

struct Supervisor {
    partition: Arc<Partition>,
    instance: Arc<Instance>,
    opener: Opener,
    fencer: Fencer,
    task: Task,
    lost: bool,
    /// These outlast an epoch, so that a Redis that often drops its connections is still trimmed.
    margin: Margin,
    removals: Margin,
}

enum Verdict {
    Take(Step, LedgerRow),
    Refuse(Unavailable, Option<String>),
}

impl Supervisor {
    async fn run(&mut self) {
        loop {
            match self.attend().await {
                Ok(()) => {}
                Err(StoreError::Untrusted) => self.close(Unavailable::Opening, None, None),
                Err(error) => {
                    self.close(
                        Unavailable::Redis,
                        Some(format!("Redis (redis_url): {error}")),
                        None,
                    );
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

    /// Works with one primary. Returns when it is time to look for the primary again, which comes
    /// before any step: this one may be a primary that has been replaced.
    async fn attend(&mut self) -> Result<(), StoreError> {
        let store = self.instance.topology.find(self.partition.id).await?;
        let mut session = store.session().await?;
        let found = Instant::now();
        while found.elapsed() < FIND_AGAIN {
            match self.look(&mut session).await? {
                (state, Verdict::Take(Step::Serve, _)) if state.bars_version.is_none() => {
                    let problem = self.load_bars(&store.at(state.epoch)).await?;
                    if problem.is_none() {
                        continue;
                    }
                    self.close(Unavailable::Opening, problem, Some(&store));
                }
                (state, Verdict::Take(Step::Serve, _)) => {
                    self.serve(&store, &mut session, state).await?;
                    self.close(Unavailable::Opening, None, Some(&store));
                    break;
                }
                (state, Verdict::Take(step, row)) => {
                    let problem = self.take(step, &store, &mut session, &row, &state).await?;
                    self.close(Unavailable::Opening, problem, Some(&store));
                }
                (_, Verdict::Refuse(why, detail)) => self.close(why, detail, Some(&store)),
            }
            sleep(OPENING_TICK).await;
        }
        Ok(())
    }

    async fn look(&mut self, session: &mut Session) -> Result<(State, Verdict), StoreError> {
        let Self {
            instance,
            partition,
            ..
        } = self;
        let row = instance.gate.partition(partition.id);
        let bid = Lease {
            instance: &instance.id,
            has_broker: instance.link.is_up(),
            has_ledger: !instance.gate.is_away(),
            stays: !instance.stopping.has_begun(),
            term: LEASE,
        };
        let state = session.tend(Some(bid)).await?;
        partition.holds_lease.store(state.holder, Ordering::Relaxed);
        let Some(row) = row else {
            return Ok((state, Verdict::Refuse(Unavailable::Starting, None)));
        };
        if !is_lost(&state, &row) {
            self.lost = false;
        } else if let Some(newer) = instance.gate.partition_now(partition.id).await {
            self.lost = is_lost(&state, &newer);
        }
        let verdict = match state.memory.refusal() {
            Some(refusal) => Verdict::Refuse(Unavailable::Redis, Some(refusal)),
            None if self.lost => Verdict::Refuse(Unavailable::Lost, Some(LOST.into())),
            None => Verdict::Take(self.opener.next(Instant::now(), &row, &state), row),
        };
        Ok((state, verdict))
    }

    /// Takes a step towards a new epoch, if this instance holds the lease. Returns what hinders it.
    async fn take(
        &mut self,
        step: Step,
        store: &Store,
        session: &mut Session,
        row: &LedgerRow,
        state: &State,
    ) -> Result<Option<String>, StoreError> {
        match step {
            _ if !state.holder => {}
            Step::Serve | Step::Wait => {}
            Step::Install(token) => {
                if let Some(problem) = self.keeps_newer_bars(state).await {
                    return Ok(Some(problem));
                }
                if !session.install(row.epoch, token).await? {
                    self.opener.could_not_install(row.epoch);
                }
            }
            Step::Close | Step::Open => match self
                .fencer
                .fence(&self.instance, store, step, row, state)
                .await
            {
                Ok(()) => {}
                Err(Fault::Store(error)) => return Err(error),
                Err(fault) => return Ok(Some(format!("cannot open a new epoch: {fault}"))),
            },
        }
        Ok(None)
    }

    /// A new epoch takes the barred users from the ledger. After a failover of Postgres, the ledger
    /// first has to get them back from the old epoch. Returns why it has to wait.
    async fn keeps_newer_bars(&self, state: &State) -> Option<String> {
        let in_redis = state.bars_version.filter(|version| *version > 0)?;
        match self.instance.ledger.unrecovered_jobs().await {
            Ok(found) => (found?.bars_version < in_redis)
                .then(|| "the ledger is getting its suspended users back from Redis".into()),
            Err(error) => Some(format!("cannot read the suspended users: {error}")),
        }
    }

    /// Tells a new epoch whose writes to refuse. Returns what hinders it.
    async fn load_bars(&self, epoch: &Store) -> Result<Option<String>, StoreError> {
        match blocked_users::copy(&self.instance.ledger, &mut epoch.session().await?).await {
            Ok(()) => Ok(None),
            Err(EngineError::Redis(error)) => Err(error),
            Err(other) => Ok(Some(format!("cannot read the suspended users: {other}"))),
        }
    }

    /// Serves the epoch for as long as both Redis and the ledger stand by it.
    async fn serve(
        &mut self,
        store: &Store,
        session: &mut Session,
        mut state: State,
    ) -> Result<(), StoreError> {
        let (id, epoch) = (self.partition.id, state.epoch);
        let (serving, mut tasks) = Serving::start(self.instance.clone(), id, store, epoch);
        let mut outbox = serving.store.session().await?;
        *self.partition.phase.write() = Ok(serving.clone());
        self.partition.has_served.store(true, Ordering::Relaxed);
        tracing::info!("partition {id}: serving epoch {epoch}");

        let (mut holder, mut role) = (state.holder, start_role(&serving, &state));
        loop {
            self.task.progressed();
            serving.note(&state);
            self.trim(&serving, &state, &mut outbox).await?;
            let ended = tokio::select! {
                ended = tasks.join_next() => ended,
                ended = role.join_next() => ended,
                () = sleep(TICK) => None,
            };
            if let Some(ended) = ended {
                return ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()));
            }
            state = match self.look(session).await? {
                (state, Verdict::Take(Step::Serve, _)) if state.epoch == epoch => state,
                _ => return Ok(()),
            };
            if state.holder != holder {
                (holder, role) = (state.holder, start_role(&serving, &state));
            }
        }
    }

    /// Tells Redis the ledger's position, and drops what the ledger has held for long enough.
    async fn trim(
        &mut self,
        serving: &Serving,
        state: &State,
        outbox: &mut Session,
    ) -> Result<(), StoreError> {
        let (Some(poll), position) =
            (self.instance.gate).position(serving.partition, serving.epoch)
        else {
            return Ok(());
        };
        let mut margin = self.instance.config.failover_margin;
        if state.holder && serving.has_nothing_to_evict() && is_nearly_full(&state.memory) {
            margin = self.margin.shortened(poll, margin);
        }
        let trim = self.margin.trim_through(poll, position, margin);
        let removed = self.removals.trim_through(poll, position, REMOVALS_MARGIN);
        outbox.advance(position, trim, removed).await
    }
}

/// The holder of the lease relays and evicts. The others follow its announcements.
fn start_role(serving: &Arc<Serving>, state: &State) -> Tasks {
    let mut tasks = Tasks::new();
    if state.holder {
        tasks.spawn(relay::relay(serving.clone(), state.clone()));
        tasks.spawn(residency::evict(serving.clone()));
    } else {
        tasks.spawn(relay::follow(serving.clone()));
    }
    tasks
}
