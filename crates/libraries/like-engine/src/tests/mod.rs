//! Tests of the engine's tasks, in this process and on the shared servers. Nothing else runs, so each
//! test decides when the broker confirms and when the ledger catches up.

mod opening;
mod read;
mod relay;
mod residency;
mod write;

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt};
use like_core::{ActionName, Body, Item, Message, Version, Write};
use like_events::Id;
use like_redis::{Outcome, Reading, RedisConnection};
use like_runtime::Config;
use like_testkit::{PATIENCE, Stores, eventually};
use tokio::{task::JoinSet, time::Instant};

use crate::{
    epoch::{Epoch, Tasks, Urgency},
    error::Unavailable,
    outbox::Follower,
    partition::{OpenPartition, Resources, copy_blocked_users},
    write::PendingWrite,
};

const KINDS: &str = "[kinds.post.actions.like]\n[kinds.post.actions.view]\ntype = 'tally'";

fn id(number: i64) -> Id {
    number.to_string().parse().unwrap()
}

fn post(number: i64) -> Item {
    Item {
        action: ActionName::new("post", "like"),
        id: id(number),
    }
}

fn like(item: i64, user: i64) -> Write {
    Write::toggle(post(item), id(user), true)
}

/// An empty ledger in a namespace of its own, and a gate that polls it.
struct Rig {
    resources: Arc<Resources>,
    background: JoinSet<()>,
}

impl Rig {
    async fn new(configure: impl FnOnce(&mut Config)) -> Self {
        let variables = Stores::shared().variables("LIKES_").into_iter().collect();
        let mut config = Config::parse(KINDS, variables).unwrap();
        config.namespace = format!("t{:012x}", rand::random::<u64>() >> 16);
        configure(&mut config);
        let resources = Arc::new(Resources::new(config).unwrap());
        let prepare = resources.ledger.schema.prepare(&resources.config);
        prepare.await.unwrap();
        let (gate, mut background) = (resources.gate.clone(), JoinSet::new());
        background.spawn(async move { gate.poll(1).await.unwrap() });
        Self {
            resources,
            background,
        }
    }

    fn connect_to_broker(&mut self) {
        let (link, gate) = (self.resources.link.clone(), self.resources.gate.clone());
        self.background.spawn(async move { link.run(&gate).await });
    }

    /// Opens the first epoch without a supervisor or the broker.
    async fn open_epoch(&self) -> Epoch {
        let Resources {
            topology,
            gate,
            ledger,
            ..
        } = &*self.resources;
        let store = topology.find(0).await.unwrap();
        let mut connection = store.connection().await.unwrap();
        let token = connection.token(0, 1).await.unwrap();
        self.apply(0, Body::Open { token }).await;
        let open = || async { gate.partition(0).filter(|row| row.open) };
        let id = eventually("an open epoch", open).await.epoch;
        assert!(connection.install(id, token).await.unwrap());
        let epoch = Epoch {
            partition: 0,
            id,
            store: store.at(id),
            gate: gate.clone(),
        };
        let mut connection = epoch.store.connection().await.unwrap();
        copy_blocked_users(&ledger.jobs, &mut connection)
            .await
            .unwrap();
        epoch
    }

    /// Starts one instance's read, write and load tasks. It has no relay, so no write is ever safe.
    fn start(&self, epoch: &Epoch) -> Instance {
        let (open, tasks) = OpenPartition::start(epoch.clone(), &self.resources);
        Instance {
            open: Arc::new(open),
            config: self.resources.config.clone(),
            tasks,
        }
    }

    /// The same, but every write is acknowledged at once.
    fn start_without_confirms(&self, epoch: &Epoch) -> Instance {
        let instance = self.start(epoch);
        instance.open.safe.raise(Version::MAX);
        instance
    }

    async fn apply(&self, epoch: Version, body: Body) {
        let messages = [Message {
            partition: 0,
            epoch,
            body,
        }];
        let ledger = &self.resources.ledger;
        ledger.writer.apply(&messages, PATIENCE).await.unwrap();
    }

    /// Copies the outbox straight to the ledger, and waits until the gate has seen that.
    async fn catch_up(&self, epoch: &Epoch) {
        let mut connection = connection(epoch).await;
        let mut outbox = Follower::after(epoch.position(), 64);
        while let Some(records) = outbox
            .next_until(&mut connection, Version::MAX)
            .await
            .unwrap()
        {
            for record in records {
                let (first, entries) = (record.first(), record.entries);
                self.apply(
                    epoch.id,
                    Body::Log {
                        run: 1,
                        first,
                        entries,
                    },
                )
                .await;
            }
        }
        let reached = epoch.wait_for_ledger(outbox.position, PATIENCE, Urgency::Background);
        reached.await.unwrap();
    }

    /// Moves an item to the ledger, so that Redis holds nothing of it.
    async fn evict_items(&self, epoch: &Epoch, item: &Item) {
        self.catch_up(epoch).await;
        let mut connection = connection(epoch).await;
        connection
            .evict_items(&[item], epoch.position())
            .await
            .unwrap();
        assert!(!is_resident(epoch, item).await);
    }

    /// The ledger queue, as counter-consumer would read it.
    async fn ledger_queue(&self) -> LedgerQueue {
        let link = &self.resources.link;
        let channel = eventually("a channel", || link.channel().map(Result::ok)).await;
        let queue = link.broker.ledger_queue.as_str().into();
        let consume =
            channel.basic_consume(queue, "".into(), Default::default(), Default::default());
        LedgerQueue {
            deliveries: consume.await.unwrap(),
            _channel: channel,
        }
    }
}

struct LedgerQueue {
    deliveries: lapin::Consumer,
    _channel: lapin::Channel,
}

impl LedgerQueue {
    async fn take(&mut self) -> Message {
        let delivery = self.deliveries.next().await.unwrap().unwrap();
        delivery.ack(Default::default()).await.unwrap();
        Message::read(&delivery.data).unwrap()
    }

    /// Applies every message from now on.
    fn consume(mut self, rig: &mut Rig) {
        let ledger = rig.resources.ledger.clone();
        rig.background.spawn(async move {
            loop {
                ledger
                    .writer
                    .apply(&[self.take().await], PATIENCE)
                    .await
                    .unwrap();
            }
        });
    }
}

struct Instance {
    open: Arc<OpenPartition>,
    config: Arc<Config>,
    tasks: Tasks,
}

impl Instance {
    async fn try_write(&self, writes: Vec<Write>) -> Vec<Result<Outcome, Unavailable>> {
        let mut results = vec![Err(Unavailable::Timeout); writes.len()];
        let pending = |write| PendingWrite::new(write, &self.config);
        let writes = writes.into_iter().map(pending).collect();
        let deadline = Instant::now() + PATIENCE;
        let write = self.open.writer.write(writes, deadline, None, &mut results);
        tokio::time::timeout_at(deadline, write).await.unwrap();
        results
    }

    async fn write(&self, write: Write) -> Outcome {
        self.try_write(vec![write]).await[0].unwrap()
    }

    async fn write_all(&self, writes: impl Iterator<Item = Write>) {
        for chunk in Vec::from_iter(writes).chunks(500) {
            let results = self.try_write(chunk.to_vec()).await;
            assert!(results.iter().all(Result::is_ok), "{results:?}");
        }
    }

    /// The post's count, and whether the user likes it.
    async fn read(&self, item: i64, user: i64) -> (i64, bool) {
        let readings = self.open.reader.read(vec![post(item)], Some(id(user)));
        let Reading { count, active } = readings.await.unwrap()[0];
        (count, active)
    }
}

async fn connection(epoch: &Epoch) -> RedisConnection {
    epoch.store.connection().await.unwrap()
}

async fn is_resident(epoch: &Epoch, item: &Item) -> bool {
    let (mut connection, items) = (connection(epoch).await, std::slice::from_ref(item));
    connection.are_resident(items).await.unwrap()[0]
}

async fn state(epoch: &Epoch) -> like_redis::State {
    connection(epoch).await.state().await.unwrap()
}
