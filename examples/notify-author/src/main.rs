//! Notifies a post's author once per liker, however often they toggle.
//!
//! Set `LIKES_AMQP_URL`, and `DATABASE_URL` to a Postgres that has `posts (id, author_id)`.
//! Any failure ends the program and leaves the message in the queue, so run it under something
//! that starts it again.

use std::env;

use anyhow::{Context, Result, bail, ensure};
use futures_util::TryStreamExt;
use lapin::{
    Connection, Consumer, ExchangeKind,
    options::{ExchangeDeclareOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};
use like_events::{Change, Changed, Origin, SCHEMA};
use sqlx::PgPool;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let database_url = env::var("DATABASE_URL").context("set DATABASE_URL")?;
    let amqp_url = env::var("LIKES_AMQP_URL").context("set LIKES_AMQP_URL")?;
    let namespace = env::var("LIKES_NAMESPACE").unwrap_or("likes".into());

    let database = PgPool::connect(&database_url).await?;
    let tables = sqlx::raw_sql(include_str!("tables.sql"));
    tables.execute(&database).await?;
    let broker = Connection::connect(&amqp_url, Default::default()).await?;
    let mut messages = subscribe(&broker, &namespace).await?;
    println!("waiting for likes");

    while let Some(message) = messages.try_next().await? {
        let event: Changed = serde_json::from_slice(&message.data)?;
        ensure!(event.schema == SCHEMA, "unknown schema {}", event.schema);
        for change in &event.changes {
            record(&database, change).await?;
        }
        // Only after the writes: a crash before this brings the message again, which is harmless.
        message.ack(Default::default()).await?;
    }
    bail!("the queue was deleted")
}

async fn record(database: &PgPool, change: &Change) -> Result<()> {
    let Some(user) = &change.user else {
        return Ok(());
    };
    let notified: Option<i64> = sqlx::query_scalar(include_str!("record.sql"))
        .bind(change.item.as_str())
        .bind(user.as_str())
        .bind(change.active)
        .bind(change.version)
        // A like that comes back after a suspension is no news.
        .bind(change.origin == Origin::User)
        .fetch_optional(database)
        .await?;
    if let Some(author) = notified {
        println!("told {author} that {user} likes post {}", change.item);
    }
    Ok(())
}

/// The queue is ours, and durable: it collects events while this program is away.
async fn subscribe(broker: &Connection, namespace: &str) -> lapin::Result<Consumer> {
    let exchange = || format!("{namespace}.events").into();
    let queue = || format!("notify-author.{namespace}").into();
    let none = FieldTable::default;
    let channel = broker.create_channel().await?;

    // Declared as the service declares it, so that either may start first.
    let durable = ExchangeDeclareOptions {
        durable: true,
        ..Default::default()
    };
    channel
        .exchange_declare(exchange(), ExchangeKind::Topic, durable, none())
        .await?;

    // A full queue refuses events, which `likectl status` shows, instead of filling the broker.
    let mut bound = none();
    bound.insert("x-max-length-bytes".into(), AMQPValue::LongInt(1 << 30));
    let refuse = AMQPValue::LongString("reject-publish".into());
    bound.insert("x-overflow".into(), refuse);
    channel
        .queue_declare(queue(), QueueDeclareOptions::durable(), bound)
        .await?;
    let key = "post.like.changed".into();
    channel
        .queue_bind(queue(), exchange(), key, Default::default(), none())
        .await?;

    channel.basic_qos(16, Default::default()).await?;
    channel
        .basic_consume(queue(), "".into(), Default::default(), none())
        .await
}
