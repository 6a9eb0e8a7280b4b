//! Keeps like-api off the Redis and the RabbitMQ of another installation.

use std::time::Duration;

use futures_util::future::join_all;
use like_ledger::Incarnation;
use like_redis::StoreError;
use like_runtime::{
    config::ConfigError,
    installation::{InstallationId, Ownership},
};
use tokio::time::{sleep, timeout};

use crate::partition::Resources;

/// A store that is away delays the start by at most this. It is checked when it is back.
const LIMIT: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(1);

/// Prepares the ledger, and makes every later use of Redis and RabbitMQ refuse another installation's.
pub async fn prepare(stores: &Resources) -> Result<(InstallationId, Incarnation), ConfigError> {
    let check = async |id| verify(stores, id).await.map(drop);
    let schema = &stores.ledger.schema;
    let (id, incarnation) = schema.verify_and_prepare(&stores.config, check).await?;
    stores.topology.belong_to(Ownership::Verify(id));
    stores.link.broker.belong_to(Ownership::Verify(id));
    Ok((id, incarnation))
}

/// Marks both stores as ours, now and after any wipe. Neither is marked before both have been
/// checked, so that a process with a wrong URL cannot lock the real owner out.
pub async fn claim(stores: &Resources, id: InstallationId) -> Result<(), ConfigError> {
    while !verify(stores, id).await? {
        sleep(RETRY).await;
    }
    let (topology, broker) = (&stores.topology, &stores.link.broker);
    topology.belong_to(Ownership::Claim(id));
    broker.belong_to(Ownership::Claim(id));
    // A store that fails now is marked when it is next found, or a channel is opened on it.
    join_all((0..stores.config.partitions).map(|partition| topology.find(partition))).await;
    broker.confirm(Ownership::Claim(id)).await.map(drop)
}

/// Fails if a store is another installation's. False if one is away.
async fn verify(stores: &Resources, id: InstallationId) -> Result<bool, ConfigError> {
    let (redis, broker) = tokio::join!(
        timeout(LIMIT, verify_redis(stores, id)),
        stores.link.broker.confirm(Ownership::Verify(id))
    );
    Ok(redis.unwrap_or(Ok(false))? & broker?)
}

async fn verify_redis(stores: &Resources, id: InstallationId) -> Result<bool, ConfigError> {
    let verify = async |partition| {
        let mut connection = stores.topology.find(partition).await?.connection().await?;
        let epoch = stores.ledger.partitions.epoch_of(partition);
        connection.verify_owner_and_epoch(id, epoch).await
    };
    let results = join_all((0..stores.config.partitions).map(verify)).await;
    for result in &results {
        if let Err(error @ StoreError::OtherInstallation(_)) = result {
            return Err(ConfigError::new("redis_url", error.to_string()));
        }
    }
    Ok(results.iter().all(Result::is_ok))
}
