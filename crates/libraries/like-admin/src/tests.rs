//! Tests of the admin operations on an engine in this process, with the shared servers. A small loop
//! stands in for counter-consumer, so a test can keep the ledger behind.

use std::sync::Arc;

use futures_util::StreamExt;
use lapin::Consumer;
use like_broker::Broker;
use like_core::{ActionName, Item, JobState, JobType, Message, Write};
use like_engine::{Engine, operations::WriteStatus};
use like_events::Id;
use like_ledger::{Job, NewJob};
use like_runtime::Config;
use like_testkit::{PATIENCE, Stores, eventually};
use tokio::{runtime::Handle, sync::Mutex};
use uuid::Uuid;

use crate::Admin;

struct Service {
    engine: Arc<Engine>,
    admin: Admin,
    /// No message reaches the ledger while a test holds this.
    ledger_pause: Mutex<()>,
}

/// Runs a test beside the engine's and the admin's background tasks.
async fn with_service(test: impl AsyncFnOnce(&Service)) {
    let variables = Stores::shared().variables("LIKES_").into_iter().collect();
    let mut config = Config::parse("[kinds.post.actions.like]", variables).unwrap();
    config.namespace = format!("t{:012x}", rand::random::<u64>() >> 16);
    let engine = Arc::new(Engine::new(config).unwrap());
    let service = Service {
        admin: Admin::new(engine.clone()).unwrap(),
        engine,
        ledger_pause: Mutex::new(()),
    };
    // RabbitMQ can refuse a consumer while another connection is still creating the queue.
    let broker = Broker::new(&service.engine.config).unwrap();
    let connection = broker.connect("admin tests").await.unwrap();
    let channel = broker.channel(&connection).await.unwrap();
    let queue = broker.ledger_queue.as_str().into();
    let consume = channel.basic_consume(queue, "".into(), Default::default(), Default::default());
    let deliveries = consume.await.unwrap();

    let runtimes = async { vec![Handle::current()] };
    let background = Box::pin(service.engine.run(runtimes, service.admin.run()));
    let test = Box::pin(async {
        let is_open = || async { service.engine.check_serving().ok() };
        eventually("an open partition", is_open).await;
        test(&service).await;
    });
    tokio::select! {
        result = background => panic!("the background tasks ended: {result:?}"),
        () = service.apply_ledger_queue(deliveries) => unreachable!(),
        () = test => {}
    }
}

fn id(number: i64) -> Id {
    number.to_string().parse().unwrap()
}

fn post() -> Item {
    let action = ActionName::new("post", "like");
    Item { action, id: id(1) }
}

impl Service {
    async fn apply_ledger_queue(&self, mut deliveries: Consumer) {
        loop {
            let delivery = deliveries.next().await.unwrap().unwrap();
            let _running = self.ledger_pause.lock().await;
            let messages = [Message::read(&delivery.data).unwrap()];
            let ledger = &self.engine.ledger.writer;
            ledger.apply(&messages, PATIENCE).await.unwrap();
            delivery.ack(Default::default()).await.unwrap();
        }
    }

    async fn like(&self, user: i64) -> WriteStatus {
        let like = Write::toggle(post(), id(user), true);
        self.engine.write(vec![like]).await[0].unwrap().write_status
    }

    async fn count(&self) -> i64 {
        self.engine.read(vec![post()], None).await.unwrap()[0].count
    }

    async fn run_job(&self, job_type: JobType, user: i64) -> Job {
        let job = NewJob {
            id: Uuid::new_v4(),
            job_type,
            key_name: "test",
            kind: None,
            ids: &[id(user)],
        };
        self.admin.start_job(&job).await.unwrap();
        let ended = || async {
            let found = self.admin.find_job(job.id).await.unwrap();
            found.filter(|job| job.state != JobState::Running)
        };
        eventually("the job's end", ended).await
    }
}

#[tokio::test]
async fn a_suspension_removes_and_blocks_a_users_likes_until_they_are_restored() {
    with_service(async |service| {
        service.like(7).await;
        service.like(8).await;

        let job = service.run_job(JobType::SuspendUsers, 7).await;
        assert_eq!((job.state, job.changed), (JobState::Done, 1));
        assert_eq!(service.like(7).await, WriteStatus::UserBlocked);
        assert_eq!(service.count().await, 1);

        let job = service.run_job(JobType::RestoreUsers, 7).await;
        assert_eq!((job.state, job.changed), (JobState::Done, 1));
        assert_eq!(service.like(7).await, WriteStatus::Unchanged);
        assert_eq!(service.count().await, 2);
    })
    .await;
}

#[tokio::test]
async fn the_status_counts_the_writes_that_the_ledger_lacks() {
    with_service(async |service| {
        let pause = service.ledger_pause.lock().await;
        service.like(7).await;
        service.like(8).await;
        let status = service.admin.status().await;
        assert_eq!((status.accepted, status.applied), (2, 0));
        assert_eq!(status.partitions[0].lag, Some(2));
        assert!(!status.settled);

        drop(pause);
        service.engine.catch_up(Some(PATIENCE)).await.unwrap();
        let status = service.admin.status().await;
        assert_eq!((status.accepted, status.applied), (2, 2));
        assert_eq!(status.partitions[0].lag, Some(0));
    })
    .await;
}
