use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use deadpool_redis::{Connection, Manager, Pool, Runtime};
use like_core::Version;
use redis::{AsyncConnectionConfig, Cmd, ErrorKind, FromRedisValue, RedisError, ServerErrorKind};

use crate::{StoreError, keys::Keys, scripts::Script, topology::Node};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(2);
/// Time to give up on one silent connection and make another.
const CHECKOUT_TIMEOUT: Duration = Duration::from_secs(3);
const CONNECTIONS: usize = 16;
/// A session that has been idle this long is tested before its next call. Redis's `timeout` closes
/// idle connections, after a second at the least.
const TEST_AFTER: Duration = Duration::from_millis(500);

/// One partition on one primary.
#[derive(Clone)]
pub struct Store {
    pool: Pool,
    keys: Arc<Keys>,
}

/// A connection to a [`Store`]. The pool pings on every checkout, so loops keep their session.
pub struct Session {
    connection: Connection,
    last_reply: Instant,
    pool: Pool,
    pub(crate) keys: Arc<Keys>,
}

pub(crate) fn timeouts() -> AsyncConnectionConfig {
    AsyncConnectionConfig::new()
        .set_connection_timeout(Some(TIMEOUT))
        .set_response_timeout(Some(TIMEOUT))
}

impl Store {
    pub(crate) fn new(primary: Node, keys: Keys) -> Result<Self, StoreError> {
        let Node { info, config } = primary;
        let tcp = info.tcp_settings().clone().set_nodelay(true);
        let pool = Pool::builder(Manager::new_with_config(
            info.set_tcp_settings(tcp),
            config,
        )?)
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

    pub async fn session(&self) -> Result<Session, StoreError> {
        Ok(Session {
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

impl Session {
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

    pub(crate) async fn connection(&mut self) -> Result<&mut Connection, StoreError> {
        self.ensure_connected().await?;
        Ok(&mut self.connection)
    }

    /// Redis's clock, which stamps writes and uses, in microseconds since 1970.
    pub async fn now(&mut self) -> Result<i64, StoreError> {
        let (seconds, micros): (i64, i64) = self.query(&redis::cmd("TIME")).await?;
        Ok(seconds * 1_000_000 + micros)
    }

    pub(crate) async fn query<T: FromRedisValue>(
        &mut self,
        command: &Cmd,
    ) -> Result<T, StoreError> {
        let reply = command.query_async(self.connection().await?).await;
        self.last_reply = Instant::now();
        Ok(reply?)
    }

    /// Makes a call that [`Script::call`] began. It is repeated only if Redis did not know the
    /// script, and so did not run it.
    pub(crate) async fn run<T: FromRedisValue>(
        &mut self,
        script: &Script,
        call: &Cmd,
    ) -> Result<T, StoreError> {
        match self.query(call).await {
            Err(StoreError::Redis(error))
                if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) =>
            {
                script.load(&mut self.connection).await?;
                self.query(call).await
            }
            result => result,
        }
    }
}
