//! A Redis set for each item. A like is `SADD` and `SCARD`, then one confirmed message, which a
//! consumer turns into one `UPDATE`. A feed page is one pipeline.

use anyhow::{Context, Result, ensure};
use futures_util::{TryStreamExt, future::try_join_all};
use lapin::options::{BasicConsumeOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Confirmation, Connection};
use redis::{AsyncConnectionConfig, IntoConnectionInfo};
use redis::{aio::MultiplexedConnection, io::tcp::TcpSettings};

use super::{Settings, http::Store};
use crate::input::Stock;

pub const QUEUE: &str = "textbook.likes";
const PERSISTENT: u8 = 2;
const MANDATORY: BasicPublishOptions = BasicPublishOptions {
    mandatory: true,
    immediate: false,
};

pub struct Textbook {
    /// One connection carries all of a worker's requests, so they share writes and wake-ups.
    redis: MultiplexedConnection,
    broker: (Connection, Channel),
}

fn key(item: i64) -> String {
    format!("post:{item}")
}

async fn connect_redis(url: &str) -> Result<MultiplexedConnection> {
    let tcp = TcpSettings::default().set_nodelay(true);
    let client = redis::Client::open(url.into_connection_info()?.set_tcp_settings(tcp))?;
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    let config = config.set_pipeline_buffer_size(1024);
    let connection = client.get_multiplexed_async_connection_with_config(&config);
    Ok(connection.await?)
}

async fn connect_broker(url: &str) -> Result<(Connection, Channel)> {
    let broker = Connection::connect(url, Default::default()).await?;
    let channel = broker.create_channel().await?;
    let (mut quorum, name) = (FieldTable::default(), "quorum".into());
    quorum.insert("x-queue-type".into(), AMQPValue::LongString(name));
    let durable = QueueDeclareOptions::durable();
    channel.queue_declare(QUEUE.into(), durable, quorum).await?;
    Ok((broker, channel))
}

impl Store for Textbook {
    type Id = i64;

    async fn open(settings: Settings) -> Result<Self> {
        let broker = connect_broker(&settings.amqp_url).await?;
        broker.1.confirm_select(Default::default()).await?;
        let redis = connect_redis(&settings.redis_url).await?;
        Ok(Self { redis, broker })
    }

    async fn like(&self, item: i64, user: i64) -> Result<(bool, i64)> {
        let (key, mut pipeline) = (key(item), redis::pipe());
        pipeline.sadd(&key, user).scard(&key);
        let (changed, count) = pipeline.query_async(&mut self.redis.clone()).await?;
        if changed {
            let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
            let (channel, body) = (&self.broker.1, serde_json::to_vec(&(item, user))?);
            let sent = channel.basic_publish("".into(), QUEUE.into(), MANDATORY, &body, properties);
            let is_confirmed = matches!(sent.await?.await?, Confirmation::Ack(None));
            ensure!(is_confirmed, "the broker did not take the message");
        }
        Ok((changed, count))
    }

    async fn page(&self, items: &[i64], user: i64) -> Result<Vec<(i64, bool)>> {
        let mut pipeline = redis::Pipeline::with_capacity(2 * items.len());
        for key in items.iter().copied().map(key) {
            pipeline.scard(&key).sismember(&key, user);
        }
        Ok(pipeline.query_async(&mut self.redis.clone()).await?)
    }
}

pub async fn consume(settings: &Settings) -> Result<()> {
    let (_broker, channel) = connect_broker(&settings.amqp_url).await?;
    let (prefetch, options) = (settings.tuning.prefetch, BasicConsumeOptions::default());
    channel.basic_qos(prefetch, Default::default()).await?;
    let deliveries = channel.basic_consume(QUEUE.into(), "".into(), options, Default::default());
    let deliveries = tokio::sync::Mutex::new(deliveries.await?);
    let count_likes = async || -> Result<()> {
        let mut database = settings.postgres().await?;
        loop {
            let delivery = deliveries.lock().await.try_next().await?;
            let delivery = delivery.context("the broker ended the subscription")?;
            let (item, _user): (i64, i64) = serde_json::from_slice(&delivery.data)?;
            let update = sqlx::query("UPDATE posts SET like_count = like_count + 1 WHERE id = $1");
            update.bind(item).execute(&mut database).await?;
            delivery.ack(Default::default()).await?;
        }
    };
    try_join_all((0..settings.tuning.pool).map(|_| count_likes())).await?;
    Ok(())
}

pub async fn fill_redis(url: &str, stock: Stock) -> Result<()> {
    let mut pipeline = redis::pipe();
    pipeline.cmd("PING");
    for edge in stock.edges() {
        pipeline.sadd(key(edge.item.into()), edge.user).ignore();
    }
    Ok(pipeline.exec_async(&mut connect_redis(url).await?).await?)
}
