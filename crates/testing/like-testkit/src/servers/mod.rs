//! Private Redis, RabbitMQ and Postgres servers on loopback.

mod pgbouncer;
mod postgres;
mod rabbitmq;
mod redis;
mod server;

use std::path::Path;

use anyhow::Result;

pub use self::pgbouncer::PgBouncer;
pub use self::postgres::Postgres;
pub(crate) use self::rabbitmq::Membership;
pub use self::rabbitmq::RabbitMq;
pub use self::redis::Redis;
pub use self::server::{Program, Server};

/// Where a service finds its three stores.
#[derive(Clone, Debug)]
pub struct Stores {
    pub redis_url: String,
    pub amqp_url: String,
    pub database_url: String,
}

impl Stores {
    /// The shared servers' variables differ from the services' own, so that a shell set up for a
    /// real installation never aims the tests at it.
    pub const SHARED_PREFIX: &str = "LIKES_TEST_";

    /// The servers that `make test` started for all tests. Never pause, stop or wipe these.
    pub fn shared() -> Self {
        let url = |name| {
            let name = format!("{}{name}", Self::SHARED_PREFIX);
            std::env::var(&name).unwrap_or_else(|_| {
                panic!(
                    "{name} is not set: run `make test`, or `make test ARGS=NAME` for a few tests"
                )
            })
        };
        Self {
            redis_url: url("REDIS_URL"),
            amqp_url: url("AMQP_URL"),
            database_url: url("DATABASE_URL"),
        }
    }

    /// The URLs as environment variables. The services read those with the prefix `LIKES_`.
    pub fn variables(&self, prefix: &str) -> [(String, String); 3] {
        [
            ("REDIS_URL", &self.redis_url),
            ("AMQP_URL", &self.amqp_url),
            ("DATABASE_URL", &self.database_url),
        ]
        .map(|(name, url)| (format!("{prefix}{name}"), url.clone()))
    }
}

/// One server of each kind.
pub struct Servers {
    pub redis: Redis,
    pub rabbitmq: RabbitMq,
    pub postgres: Postgres,
}

impl Servers {
    /// Starts empty servers, whose data goes when they are dropped.
    pub async fn start() -> Result<Self> {
        let (rabbitmq, redis, postgres) =
            tokio::try_join!(RabbitMq::start(), Redis::start(), Postgres::start())?;
        Ok(Self {
            redis,
            rabbitmq,
            postgres,
        })
    }

    /// Starts servers that keep their data under `directory`, and take up what is there.
    pub async fn start_in(directory: &Path) -> Result<Self> {
        let (rabbitmq, redis, postgres) = tokio::try_join!(
            RabbitMq::start_in(directory.join("rabbitmq")),
            Redis::start_in(directory.join("redis")),
            Postgres::start_in(directory.join("postgres")),
        )?;
        Ok(Self {
            redis,
            rabbitmq,
            postgres,
        })
    }

    pub fn stores(&self) -> Stores {
        Stores {
            redis_url: self.redis.url(),
            amqp_url: self.rabbitmq.url(),
            database_url: self.postgres.url(),
        }
    }

    /// Shuts all three down in good order.
    pub async fn stop(&mut self) -> Result<()> {
        let (rabbitmq, redis, postgres) = tokio::join!(
            self.rabbitmq.stop(),
            self.redis.stop(),
            self.postgres.stop()
        );
        rabbitmq.and(redis).and(postgres)
    }
}
