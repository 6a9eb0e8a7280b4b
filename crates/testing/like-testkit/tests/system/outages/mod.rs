//! Each store and each service fails in each way that it can, and the promises hold.

mod away;
mod broker;
mod consumer;
mod flush;
mod instances;
mod ledger;
mod redis;

use lapin::{Channel, Connection, ConnectionProperties};
use like_testkit::{Installation, Proxy, Redis, Setup, Stores};

/// An installation on a Redis that the test may break.
pub fn on_redis(redis_url: String) -> Setup {
    Installation::on(Stores {
        redis_url,
        ..Stores::shared()
    })
}

/// The network between the services and each store.
pub struct Links {
    pub redis: Proxy,
    pub broker: Proxy,
    pub postgres: Proxy,
}

impl Links {
    pub async fn to(stores: &Stores) -> Self {
        Self {
            redis: Proxy::to(&stores.redis_url).await.unwrap(),
            broker: Proxy::to(&stores.amqp_url).await.unwrap(),
            postgres: Proxy::to(&stores.database_url).await.unwrap(),
        }
    }

    pub fn each(&mut self) -> [&mut Proxy; 3] {
        [&mut self.redis, &mut self.broker, &mut self.postgres]
    }

    pub fn stores(&self) -> Stores {
        Stores {
            redis_url: self.redis.url(),
            amqp_url: self.broker.url(),
            database_url: self.postgres.url(),
        }
    }

    /// Starts one instance of each service behind these links. The test itself needs none of them.
    pub async fn install(&self) -> Installation {
        let mut likes = Installation::shared().apis(0).consumers(0).prepare().await;
        likes.add_api(&self.stores());
        likes.add_consumer(&self.stores());
        likes.start().await;
        likes.api(0).settle().await;
        likes
    }
}

/// Another client of the installation's broker.
pub struct Neighbour {
    pub connection: Connection,
    channel: Channel,
    ledger_queue: String,
    exchange: String,
}

impl Neighbour {
    pub async fn of(likes: &Installation) -> Self {
        let connect = Connection::connect(&likes.stores.amqp_url, ConnectionProperties::default());
        let connection = connect.await.unwrap();
        Self {
            channel: connection.create_channel().await.unwrap(),
            connection,
            ledger_queue: format!("{}.ledger", likes.namespace),
            exchange: format!("{}.events", likes.namespace),
        }
    }

    /// Returns once the ledger queue has the message.
    pub async fn send_to_ledger(&self, body: &[u8]) {
        self.publish("", &self.ledger_queue, body).await;
    }

    /// Publishes an event as the service would, and returns once every bound queue has taken it.
    pub async fn announce(&self, routing_key: &str, event: &impl ToString) {
        let body = event.to_string();
        self.publish(&self.exchange, routing_key, body.as_bytes())
            .await;
    }

    async fn publish(&self, exchange: &str, routing_key: &str, body: &[u8]) {
        let channel = &self.channel;
        channel.confirm_select(Default::default()).await.unwrap();
        let publish = channel.basic_publish(
            exchange.into(),
            routing_key.into(),
            Default::default(),
            body,
            Default::default(),
        );
        assert!(publish.await.unwrap().await.unwrap().is_ack());
    }
}

/// A counter of `INFO`, such as `errorstat_OOM:count=`. Redis omits those that are zero.
pub async fn statistic(redis: &Redis, prefix: &str) -> u64 {
    let info: String = redis.command(&["INFO", "everything"]).await.unwrap();
    let rest = info.lines().find_map(|line| line.strip_prefix(prefix));
    rest.map_or(0, |rest| rest.split(',').next().unwrap().parse().unwrap())
}
