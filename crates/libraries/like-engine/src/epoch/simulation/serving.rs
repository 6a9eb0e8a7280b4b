//! What an instance does while it serves an epoch, as in `batch` and `relay`.
//!
//! A step that is under way goes on after its epoch has left service, so that the gate alone has to
//! stop it.

use std::{cell::Cell, rc::Rc};

use like_core::Version;
use rand::Rng;

use super::{
    instance::{Instance, log},
    scheduler::Millis,
};

const PAUSE: Millis = 60;
const DEADLINE: Millis = 4000;

pub struct Serving {
    pub holder: Cell<bool>,
    node: usize,
    epoch: Version,
    safe: Cell<Version>,
    /// The relay's run, and the version through which it has been confirmed.
    run: Cell<Option<(i64, Version)>>,
}

impl Serving {
    pub fn new(node: usize, epoch: Version) -> Self {
        Self {
            holder: Cell::new(false),
            node,
            epoch,
            safe: Cell::new(0),
            run: Cell::new(None),
        }
    }

    fn release(&self, version: Version) {
        self.safe.set(self.safe.get().max(version));
    }
}

impl Instance {
    pub async fn whenever_serving(
        self: Rc<Self>,
        work: impl AsyncFn(&Self, &Serving) -> Option<()>,
    ) {
        loop {
            let serving = self.serving.borrow().clone();
            if let Some(serving) = serving {
                work(&self, &serving).await;
            }
            self.sim.sleep(PAUSE).await;
        }
    }

    pub async fn write(&self, serving: &Serving) -> Option<()> {
        let Serving { node, epoch, .. } = *serving;
        self.admit(epoch).await?;
        let write = self.sim.call(move |world| {
            world.last_write += 1;
            let primary = world.redis.primary(world.now, node)?;
            let version = primary.trusted(epoch)?.write(world.last_write);
            world.history.assign(version);
            Some((version, world.last_write))
        });
        let write = write.await?;
        for _ in 0..DEADLINE / PAUSE {
            if serving.safe.get() >= write.0 {
                self.admit(epoch).await?;
                self.sim
                    .with(|world| world.history.acknowledge(world.now, self.id, epoch, write));
                return Some(());
            }
            self.serving
                .borrow()
                .as_ref()
                .filter(|current| std::ptr::eq(&***current, serving))?;
            self.sim.sleep(PAUSE).await;
        }
        None
    }

    pub async fn read(&self, serving: &Serving) -> Option<()> {
        let epoch = serving.epoch;
        self.on(serving.node, move |primary| {
            primary.trusted(epoch).map(drop)
        })
        .await?;
        self.admit(epoch).await?;
        self.sim
            .with(|world| world.history.answer_read(world.now, self.id, epoch));
        Some(())
    }

    /// One message of the relay or, without the lease, one look at its announcements.
    pub async fn relay(&self, serving: &Serving) -> Option<()> {
        let Serving { node, epoch, .. } = *serving;
        let position = self.position(epoch);
        let new_run = || self.sim.with(|world| world.random.random());
        let (run, sent) = match serving.run.get() {
            Some(run) if serving.holder.get() => run,
            _ => {
                let look = self.on(node, move |primary| {
                    primary
                        .trusted(epoch)
                        .map(|data| (data.safe, data.confirmed))
                });
                let (safe, confirmed) = look.await?;
                serving.release(safe);
                serving.run.set(
                    serving
                        .holder
                        .get()
                        .then(|| (new_run(), confirmed.max(position))),
                );
                return Some(());
            }
        };
        // Anything but a confirm with no gap reported starts over from the ledger's position.
        serving.run.set(Some((new_run(), position)));
        let (first, writes) = self
            .on(node, move |primary| Some(primary.outbox(epoch, sent)))
            .await?;
        let last = first + writes.len() as i64 - 1;
        if (!writes.is_empty() || position < sent)
            && self
                .publish(epoch, log(run, first, &writes))
                .await
                .is_none()
        {
            return self.degrade(serving).await;
        }
        if self.row()?.gap_run != Some(run) {
            serving.run.set(Some((run, last)));
        }
        serving.release(last);
        self.on(node, move |primary| {
            let data = primary.trusted(epoch)?;
            (data.safe, data.confirmed) = (data.safe.max(last), data.confirmed.max(last));
            Some(())
        })
        .await
    }

    /// Releases every reply if the broker is away. A message that was merely lost is sent again.
    async fn degrade(&self, serving: &Serving) -> Option<()> {
        if self.sim.with(|world| world.reaches_broker(self.id)) {
            return None;
        }
        let epoch = serving.epoch;
        let row = self.read_ledger().await;
        row.filter(|row| row.open && row.epoch == epoch)?;
        let degrade = self.on(serving.node, move |primary| {
            let data = primary.trusted(epoch)?;
            data.safe = data.head();
            Some(data.safe)
        });
        serving.release(degrade.await?);
        self.sim.with(|world| world.history.degraded = true);
        Some(())
    }
}
