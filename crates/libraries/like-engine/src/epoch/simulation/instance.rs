//! One like-api process: its polls, its probes and its supervisor, as in `gate` and `partition`.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use like_core::{ActionName, Body, Entry, Item, Message, Version, Write};
use like_ledger::{Incarnation, Partition};
use like_redis::State;
use rand::Rng;

use super::{
    Flaw,
    history::{Violation, WriteId},
    redis::Primary,
    scheduler::{Millis, Sim, Task},
    serving::Serving,
};
use crate::{
    epoch::{
        EpochStep, Opener,
        broker_link::LinkState,
        gate::{Away, View},
        is_lost,
    },
    outbox::{LedgerPoll, Margin},
};

const TICK: Millis = 200;
const OPENING_TICK: Millis = 50;
const FIND_AGAIN: Millis = 1000;

pub struct Instance {
    pub sim: Sim,
    pub id: usize,
    pub serving: RefCell<Option<Rc<Serving>>>,
    view: RefCell<View>,
    link: RefCell<LinkState>,
    opener: RefCell<Opener>,
    lost: Cell<bool>,
}

pub fn start(sim: &Sim, id: usize) -> [Task; 6] {
    let instance = Rc::new(Instance {
        sim: sim.clone(),
        id,
        serving: RefCell::default(),
        view: RefCell::default(),
        link: RefCell::default(),
        opener: RefCell::default(),
        lost: Cell::new(false),
    });
    [
        Box::pin(instance.clone().poll()),
        Box::pin(instance.clone().probe()),
        Box::pin(instance.clone().supervise()),
        Box::pin(instance.clone().whenever_serving(Instance::relay)),
        Box::pin(instance.clone().whenever_serving(Instance::write)),
        Box::pin(instance.whenever_serving(Instance::read)),
    ]
}

impl Instance {
    pub fn row(&self) -> Option<Partition> {
        self.view.borrow().partitions.first().cloned()
    }

    pub async fn admit(&self, epoch: Version) -> Option<()> {
        while !self.sim.with(|world| world.has(Flaw::GateIgnored)) {
            let now = self.sim.with(|world| world.instant());
            let admission = self
                .view
                .borrow()
                .admission(now, 0, epoch, &self.link.borrow());
            match admission {
                Some(admission) => return admission.ok(),
                None => self.sim.sleep(20).await,
            }
        }
        Some(())
    }

    pub async fn on<T>(
        &self,
        node: usize,
        script: impl FnOnce(&mut Primary) -> Option<T> + 'static,
    ) -> Option<T> {
        self.sim
            .call(move |world| script(world.redis.primary(world.now, node)?))
            .await
    }

    /// Returns on the broker's confirm.
    pub async fn publish(&self, epoch: Version, body: Body) -> Option<()> {
        let (id, message) = (
            self.id,
            Message {
                partition: 0,
                epoch,
                body,
            },
        );
        self.sim
            .call(move |world| world.reaches_broker(id).then(|| world.enqueue(message)))
            .await
    }

    pub async fn read_ledger(&self) -> Option<Partition> {
        let id = self.id;
        self.sim
            .call(move |world| world.reaches_ledger(id).then(|| world.ledger.clone()))
            .await
    }

    /// A poll that is merely lost or slow leaves the view to age. Only a cut makes the ledger away.
    async fn poll(self: Rc<Self>) {
        loop {
            let started = self.sim.with(|world| world.instant());
            let row = self.read_ledger().await;
            let hang = self.sim.with(|world| {
                world.hosts[self.id]
                    .poll_hangs_until
                    .saturating_sub(world.now)
            });
            self.sim.sleep(hang).await;
            if let Some(row) = row {
                self.view.replace(View {
                    partitions: vec![row],
                    poll: Some(LedgerPoll {
                        incarnation: Incarnation(0),
                        started,
                        ended: self.sim.with(|world| world.instant()),
                    }),
                    away: None,
                });
            } else if !self.sim.with(|world| world.reaches_ledger(self.id)) {
                self.sim
                    .sleep(self.sim.with(|world| world.random.random_range(0..2000)))
                    .await;
                self.view.borrow_mut().away = Some(Away::Failing("cut off".into()));
            }
            self.sim.sleep(TICK).await;
        }
    }

    async fn probe(self: Rc<Self>) {
        loop {
            self.sim.with(|world| {
                let (mut link, reached) = (self.link.borrow_mut(), world.reaches_broker(self.id));
                match reached {
                    true => link.note_answer(world.instant(), world.instant(), true),
                    false => link.note_problem("cut off".into()),
                }
            });
            self.sim.sleep(250).await;
        }
    }

    async fn supervise(self: Rc<Self>) {
        loop {
            let node = self
                .sim
                .with(|world| world.redis.find(world.now, &mut world.random));
            self.attend(node).await;
            self.serving.take();
            self.sim.sleep(OPENING_TICK).await;
        }
    }

    async fn attend(&self, node: usize) -> Option<()> {
        let now = || self.sim.with(|world| world.now);
        let found = now();
        while now() < found + FIND_AGAIN {
            let (step, row, state) = self.look(node).await?;
            match step {
                EpochStep::Serve => return self.serve(node, state).await,
                _ if !state.holder => {}
                EpochStep::Wait => {}
                EpochStep::Install(token) => self.install(node, row.epoch, token).await?,
                EpochStep::Close | EpochStep::Open => self.fence(node, step, &row).await?,
            }
            self.sim.sleep(OPENING_TICK).await;
        }
        Some(())
    }

    async fn look(&self, node: usize) -> Option<(EpochStep, Partition, State)> {
        let row = self.row()?;
        let (id, has_broker) = (self.id, self.link.borrow().problem.is_none());
        let renew_lease = self.sim.call(move |world| {
            Some(
                world
                    .redis
                    .primary(world.now, node)?
                    .renew_lease(world.now, id, has_broker),
            )
        });
        let state = renew_lease.await?;
        if !is_lost(&state, &row) {
            self.lost.set(false);
        } else if let Some(newer) = self.read_ledger().await {
            self.lost.set(is_lost(&state, &newer));
        }
        let step = self.sim.with(|world| {
            world
                .history
                .check(!self.lost.get(), Violation::LossReported);
            (!self.lost.get()).then(|| {
                self.opener
                    .borrow_mut()
                    .next(world.opener_instant(), &row, &state)
            })
        });
        Some((step?, row, state))
    }

    async fn install(&self, node: usize, epoch: Version, token: u128) -> Option<()> {
        let install = self.sim.call(move |world| {
            Some(
                world
                    .redis
                    .primary(world.now, node)?
                    .install(epoch, token, &mut world.history),
            )
        });
        if !install.await?
            && !self
                .sim
                .with(|world| world.has(Flaw::FailedInstallForgotten))
        {
            self.opener.borrow_mut().could_not_install(epoch);
        }
        Some(())
    }

    async fn fence(&self, node: usize, step: EpochStep, row: &Partition) -> Option<()> {
        let (epoch, position) = (row.epoch, row.position);
        let (first, writes) = self
            .on(node, move |primary| Some(primary.outbox(epoch, position)))
            .await?;
        if !writes.is_empty() {
            self.publish(epoch, log(0, first, &writes)).await?;
        }
        let mut body = Body::Close;
        if step == EpochStep::Open {
            let random = self.sim.with(|world| world.random.random());
            let token = self
                .on(node, move |primary| Some(primary.token(epoch, random)))
                .await?;
            body = Body::Open { token };
        }
        self.publish(epoch, body).await
    }

    async fn serve(&self, node: usize, mut state: State) -> Option<()> {
        let epoch = state.epoch;
        let serving = Rc::new(Serving::new(node, epoch));
        self.serving.replace(Some(serving.clone()));
        let mut margin = Margin::default();
        loop {
            serving.holder.set(state.holder);
            let position = self.position(epoch);
            let poll = self.view.borrow().poll?;
            let through = self.sim.with(|world| {
                let seconds = if world.scenario.tight { 0 } else { 60 };
                margin.trim_through(poll, position, Duration::from_secs(seconds))
            });
            self.on(node, move |primary| {
                primary.trusted(epoch).map(|data| data.trim(through))
            })
            .await?;
            self.sim.sleep(TICK).await;
            state = match self.look(node).await? {
                (EpochStep::Serve, _, state) if state.epoch == epoch => state,
                _ => return Some(()),
            };
        }
    }

    pub fn position(&self, epoch: Version) -> Version {
        let row = self.row().filter(|row| row.epoch == epoch);
        row.map_or(epoch - 1, |row| row.position)
    }
}

/// A log message. Each entry carries its write's id as its count.
pub fn log(run: i64, first: Version, writes: &[WriteId]) -> Body {
    let entry = |&count| Entry {
        write: Write::toggle(
            Item {
                action: ActionName::default(),
                id: "1".parse().unwrap(),
            },
            "7".parse().unwrap(),
            true,
        ),
        changed: true,
        count,
        at: 0,
    };
    Body::Log {
        run,
        first,
        entries: writes.iter().map(entry).collect(),
    }
}
