//! Keeps like-api off the Redis and the RabbitMQ of another installation.

use std::time::Duration;

use futures_util::future::join_all;
use like_ledger::Incarnation;
use like_redis::StoreError;
use like_runtime::{broker::Ownership, config::ConfigError, installation::InstallationId};
use tokio::time::timeout;

use crate::instance::Instance;

/// A store that is away holds up the start no longer than this. It is checked when it is back.
const LIMIT: Duration = Duration::from_secs(2);

/// Prepares the ledger, and makes every later use of Redis and RabbitMQ mark them as ours.
///
/// Neither is marked before both are checked, so that a refused process leaves both as they were.
pub async fn prepare(instance: &Instance) -> Result<Incarnation, ConfigError> {
    let broker = &instance.link.broker;
    let verify = async |id| {
        let redis = timeout(LIMIT, refuse_other_redis(instance, id));
        let (redis, broker) = tokio::join!(redis, broker.refuse_other_installation(id));
        redis.unwrap_or(Ok(())).and(broker)
    };
    let ledger = &instance.ledger;
    let (id, incarnation) = ledger.verify_and_prepare(&instance.config, verify).await?;
    instance.topology.belong_to(id);
    broker.belong_to(Ownership::Claim(id));
    Ok(incarnation)
}

async fn refuse_other_redis(instance: &Instance, id: InstallationId) -> Result<(), ConfigError> {
    let verify = async |partition| {
        let store = instance.topology.find(partition).await?;
        store.session().await?.verify_owner(id).await
    };
    for result in join_all((0..instance.config.partitions).map(verify)).await {
        if let Err(error @ StoreError::OtherInstallation(_)) = result {
            return Err(ConfigError::new("redis_url", error.to_string()));
        }
    }
    Ok(())
}
