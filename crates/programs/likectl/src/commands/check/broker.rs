//! Tries on RabbitMQ what the services will do there. No subscriber receives anything.

use std::time::Duration;

use anyhow::{Context, Result};
use lapin::Connection;
use like_broker::{Broker, accepted, within};
use like_core::Message;
use like_runtime::Config;

const LIMIT: Duration = Duration::from_secs(5);

pub async fn exercise(config: &Config, broker: &Broker, connection: &Connection) -> Result<()> {
    let (exchange, queue) = (&broker.exchange, &broker.ledger_queue);
    let channel = broker.channel(connection).await;
    let channel = channel
        .with_context(|| format!("cannot declare the exchange {exchange} and the queue {queue}"))?;

    let probe = async {
        broker
            .send_to_ledger(&channel, &Message::probe())
            .await?
            .await
    };
    (within(LIMIT, probe).await.and_then(accepted))
        .with_context(|| format!("cannot publish to the queue {queue}"))?;

    // RabbitMQ checks the permission when a message is published, even if it is then rolled back.
    let events = async {
        let channel = connection.create_channel().await?;
        channel.tx_select().await?;
        for action in config.actions() {
            let routing_key = format!("{}.changed", action.name);
            broker.send_event(&channel, &routing_key, b"{}").await?;
        }
        channel.tx_rollback().await
    };
    (within(LIMIT, events).await)
        .with_context(|| format!("cannot publish to the exchange {exchange}"))?;

    // Nothing is acked, so a message that comes returns to the front of the queue.
    let subscribe = async {
        channel.basic_qos(1, Default::default()).await?;
        let (options, arguments) = Default::default();
        let consume = channel.basic_consume(queue.as_str().into(), "".into(), options, arguments);
        let _deliveries = consume.await?;
        channel.close(200, "checked".into()).await
    };
    (within(LIMIT, subscribe).await).with_context(|| format!("cannot read the queue {queue}"))
}
