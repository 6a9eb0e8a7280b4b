//! A Redis set for each item. A like is `SADD` and `SCARD`, then one confirmed message, which a
//! consumer turns into one `UPDATE`. A feed page is one pipeline.

use anyhow::{Result, bail, ensure};
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use lapin::options::{BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Confirmation, Connection, Consumer};
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, IntoConnectionInfo};

use super::Settings;
use super::http::Store;
use crate::stock::Stock;

pub const QUEUE: &str = "textbook.likes";
const PERSISTENT: u8 = 2;

pub struct Textbook {
    /// One connection carries all of a worker's requests, so they share writes and wake-ups.
    redis: MultiplexedConnection,
    channel: Channel,
    _broker: Connection,
}

fn key(item: i64) -> String {
    format!("post:{item}")
}

async fn connect_redis(url: &str) -> Result<MultiplexedConnection> {
    let address = url
        .into_connection_info()?
        .set_tcp_settings(TcpSettings::default().set_nodelay(true));
    let config = AsyncConnectionConfig::new()
        .set_response_timeout(None)
        .set_pipeline_buffer_size(1024);
    Ok(redis::Client::open(address)?
        .get_multiplexed_async_connection_with_config(&config)
        .await?)
}

async fn connect_broker(url: &str) -> Result<(Connection, Channel)> {
    let broker = Connection::connect(url, Default::default()).await?;
    let channel = broker.create_channel().await?;
    let mut arguments = FieldTable::default();
    arguments.insert(
        "x-queue-type".into(),
        AMQPValue::LongString("quorum".into()),
    );
    channel
        .queue_declare(QUEUE.into(), QueueDeclareOptions::durable(), arguments)
        .await?;
    Ok((broker, channel))
}

impl Store for Textbook {
    type Id = i64;

    async fn open(settings: &Settings) -> Result<Self> {
        let (broker, channel) = connect_broker(&settings.amqp_url).await?;
        channel.confirm_select(Default::default()).await?;
        Ok(Self {
            redis: connect_redis(&settings.redis_url).await?,
            channel,
            _broker: broker,
        })
    }

    async fn like(&self, item: i64, user: i64) -> Result<(bool, i64)> {
        let key = key(item);
        let (changed, count) = redis::pipe()
            .sadd(&key, user)
            .scard(&key)
            .query_async(&mut self.redis.clone())
            .await?;
        if changed {
            let options = BasicPublishOptions {
                mandatory: true,
                immediate: false,
            };
            let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
            let message = serde_json::to_vec(&(item, user))?;
            let confirmation = self
                .channel
                .basic_publish("".into(), QUEUE.into(), options, &message, properties)
                .await?
                .await?;
            ensure!(
                matches!(confirmation, Confirmation::Ack(None)),
                "the broker did not take the message"
            );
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
    let prefetch = settings.tuning.prefetch;
    channel.basic_qos(prefetch, Default::default()).await?;
    let deliveries = channel
        .basic_consume(
            QUEUE.into(),
            "".into(),
            Default::default(),
            Default::default(),
        )
        .await?;
    let deliveries = tokio::sync::Mutex::new(deliveries);
    try_join_all((0..settings.tuning.pool).map(|_| count_likes(settings, &deliveries))).await?;
    bail!("the broker ended the subscription")
}

async fn count_likes(settings: &Settings, deliveries: &tokio::sync::Mutex<Consumer>) -> Result<()> {
    let mut database = settings.postgres().await?;
    loop {
        let Some(delivery) = deliveries.lock().await.try_next().await? else {
            return Ok(());
        };
        let (item, _user): (i64, i64) = serde_json::from_slice(&delivery.data)?;
        sqlx::query("UPDATE posts SET like_count = like_count + 1 WHERE id = $1")
            .bind(item)
            .execute(&mut database)
            .await?;
        delivery.ack(Default::default()).await?;
    }
}

/// Puts `stock` into Redis.
pub async fn stock_textbook(redis_url: &str, stock: Stock) -> Result<()> {
    if stock == Stock::EMPTY {
        return Ok(());
    }
    let mut pipeline = redis::pipe();
    for edge in stock.edges() {
        pipeline.sadd(key(edge.item.into()), edge.user).ignore();
    }
    Ok(pipeline
        .exec_async(&mut connect_redis(redis_url).await?)
        .await?)
}
