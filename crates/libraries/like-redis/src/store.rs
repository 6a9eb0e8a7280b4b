use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use deadpool_redis::{Connection, Manager, Pool, Runtime};
use like_core::Version;
use redis::{Cmd, ErrorKind, FromRedisValue, RedisError, ServerErrorKind, ToRedisArgs};

use crate::{
    StoreError,
    keys::Keys,
    node::{Node, TIMEOUT},
    scripts::Script,
};

/// Time to give up on one silent connection and make another.
const CHECKOUT_TIMEOUT: Duration = Duration::from_secs(3);
const CONNECTIONS: usize = 16;
/// A connection that has been idle this long is tested before its next call. Redis's `timeout` closes
/// idle connections, after a second at the least.
const TEST_AFTER: Duration = Duration::from_millis(500);

/// One partition on one primary.
#[derive(Clone)]
pub struct Store {
    pool: Pool,
    keys: Arc<Keys>,
}

/// A connection to a [`Store`]. The pool pings on every checkout, so a loop should keep its own.
pub struct RedisConnection {
    connection: Connection,
    last_reply: Instant,
    pool: Pool,
    pub(crate) keys: Arc<Keys>,
}

impl Store {
    pub(crate) fn new(primary: Node, keys: Keys) -> Result<Self, StoreError> {
        let Node { info, config } = primary;
        let tcp = info.tcp_settings().clone().set_nodelay(true);
        let manager = Manager::new_with_config(info.set_tcp_settings(tcp), config)?;
        let pool = Pool::builder(manager)
            .max_size(CONNECTIONS)
            .runtime(Runtime::Tokio1)
            .wait_timeout(Some(TIMEOUT))
            .create_timeout(Some(TIMEOUT))
            .recycle_timeout(Some(TIMEOUT))
            .build()
            .expect("a runtime is given for the timeouts");
        Ok(Self {
            pool,
            keys: Arc::new(keys),
        })
    }

    /// The same partition, for calls that belong to this epoch.
    pub fn at(&self, epoch: Version) -> Self {
        Self {
            pool: self.pool.clone(),
            keys: Arc::new(self.keys.at(epoch)),
        }
    }

    pub async fn connection(&self) -> Result<RedisConnection, StoreError> {
        Ok(RedisConnection {
            connection: check_out(&self.pool).await?,
            last_reply: Instant::now(),
            pool: self.pool.clone(),
            keys: self.keys.clone(),
        })
    }
}

async fn check_out(pool: &Pool) -> Result<Connection, StoreError> {
    // The pool's own timeouts are for each idle connection that it tries, and so add up.
    let connection = tokio::time::timeout(CHECKOUT_TIMEOUT, pool.get()).await;
    Ok(connection.map_err(|_| RedisError::from(io::Error::from(io::ErrorKind::TimedOut)))??)
}

impl RedisConnection {
    /// The most sets, writes or reads in one call. Lua's `unpack` fails near 8,000 values.
    pub const MAX_BATCH: usize = 3000;

    /// Replaces a connection that was closed while it was idle. Every call does this first, since a
    /// call that fails may have been applied and cannot be sent again.
    pub async fn ensure_connected(&mut self) -> Result<(), StoreError> {
        if self.last_reply.elapsed() >= TEST_AFTER {
            let ping = redis::cmd("PING");
            if ping.exec_async(&mut self.connection).await.is_err() {
                self.connection = Box::pin(check_out(&self.pool)).await?;
            }
            self.last_reply = Instant::now();
        }
        Ok(())
    }

    pub(crate) async fn checked(&mut self) -> Result<&mut Connection, StoreError> {
        self.ensure_connected().await?;
        Ok(&mut self.connection)
    }

    /// Redis's clock, in microseconds since 1970. The times of writes and uses come from it.
    pub async fn now(&mut self) -> Result<i64, StoreError> {
        let (seconds, micros): (i64, i64) = self.query(&redis::cmd("TIME")).await?;
        Ok(seconds * 1_000_000 + micros)
    }

    pub(crate) async fn query<T: FromRedisValue>(
        &mut self,
        command: &Cmd,
    ) -> Result<T, StoreError> {
        let reply = command.query_async(self.checked().await?).await;
        self.last_reply = Instant::now();
        Ok(reply?)
    }

    /// Runs a script that takes no item keys.
    pub(crate) async fn run<T: FromRedisValue>(
        &mut self,
        script: &Script,
        arguments: impl ToRedisArgs,
    ) -> Result<T, StoreError> {
        self.run_on(script, &[], arguments).await
    }

    /// Runs a script. The call is repeated only if Redis did not know the script, and so did nothing.
    pub(crate) async fn run_on<T: FromRedisValue>(
        &mut self,
        script: &Script,
        item_keys: &[String],
        arguments: impl ToRedisArgs,
    ) -> Result<T, StoreError> {
        let call = script.call(&self.keys, item_keys, arguments);
        match self.query(&call).await {
            Err(StoreError::Redis(error))
                if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) =>
            {
                script.lua.load_async(&mut self.connection).await?;
                self.query(&call).await
            }
            result => result,
        }
    }
}
