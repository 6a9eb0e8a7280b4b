//! Servers that want a password, and TLS.

use std::fs;

use anyhow::Result;
use redis::FromRedisValue;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{Authority, PASSWORD};
use crate::api::encode;
use crate::port::Port;
use crate::servers::{Postgres, RabbitMq, Redis, Stores};
use crate::wait::wait_for;

/// A Redis with a password. With TLS it keeps its plain port too, for the test's own commands.
pub struct GuardedRedis {
    pub server: Redis,
    password: &'static str,
    tls: Option<Port>,
}

impl GuardedRedis {
    pub(super) async fn start(
        password: &'static str,
        tls: Option<&Authority>,
        more: &[&str],
    ) -> Result<Self> {
        let mut redis = Self {
            server: Redis::stopped()?,
            password,
            tls: tls.map(|_| Port::reserve()).transpose()?,
        };
        let mut settings = vec![
            ("requirepass", password.to_owned()),
            ("masterauth", password.to_owned()),
            ("repl-diskless-sync-delay", "0".to_owned()),
        ];
        if let Some(authority) = tls {
            let identity = authority.identity_in(redis.server.directory())?;
            settings.extend([
                ("tls-port", redis.port().to_string()),
                ("tls-cert-file", identity.certificate),
                ("tls-key-file", identity.key),
                ("tls-ca-cert-file", authority.root()),
                ("tls-auth-clients", "no".to_owned()),
                ("tls-replication", "yes".to_owned()),
                ("tls-cluster", "yes".to_owned()),
            ]);
        }
        let settings: Vec<String> = (settings.into_iter())
            .flat_map(|(name, value)| [format!("--{name}"), value])
            .collect();
        let args = settings.iter().map(String::as_str);
        let args: Vec<&str> = args.chain(more.iter().copied()).collect();
        redis.server.set_args(&args);
        redis.server.start_again().await?;
        Ok(redis)
    }

    /// The port for services and for other nodes: the one with TLS, if there is one.
    pub fn port(&self) -> u16 {
        self.tls.as_ref().map_or(self.server.port(), Port::number)
    }

    pub async fn command<T: FromRedisValue>(&self, words: &[&str]) -> Result<T> {
        let (password, address) = (encode(self.password), self.server.address());
        Redis::command_to(&format!("redis://:{password}@{address}"), words).await
    }

    /// Changes the certificate that new connections see.
    pub async fn use_certificate_of(&self, authority: &Authority) -> Result<()> {
        let identity = authority.identity_in(self.server.directory())?;
        let reload = ["CONFIG", "SET", "tls-cert-file", &identity.certificate];
        self.command(&reload).await
    }

    /// Waits until the answer to a command holds `text`.
    pub async fn wait_to_say(&self, words: &[&str], text: &str) -> Result<()> {
        wait_for(&format!("{words:?} to say {text}"), || async {
            let answer: String = self.command(words).await.ok()?;
            answer.contains(text).then_some(())
        })
        .await
    }

    /// Waits until this replica has its primary's data.
    pub async fn wait_to_replicate(&self) -> Result<()> {
        self.wait_to_say(&["INFO", "replication"], "master_link_status:up")
            .await
    }

    /// A `redis_url` for these nodes. `layout` is empty, `+sentinel` or `+cluster`.
    pub(super) fn url_of(nodes: &[Self], layout: &str) -> String {
        let tls = nodes.iter().any(|node| node.tls.is_some());
        let scheme = if tls { "rediss" } else { "redis" };
        let host = |node: &Self| format!("127.0.0.1:{}", node.port());
        let hosts: Vec<_> = nodes.iter().map(host).collect();
        format!(
            "{scheme}{layout}://:{}@{}",
            encode(PASSWORD),
            hosts.join(",")
        )
    }
}

/// One server of each kind, each with [`PASSWORD`] and a certificate from one authority.
pub struct GuardedServers {
    redis: GuardedRedis,
    _rabbitmq: RabbitMq,
    amqps: Port,
    postgres: Postgres,
}

impl GuardedServers {
    pub async fn start(authority: &Authority) -> Result<Self> {
        let amqps = Port::reserve()?;
        let (_rabbitmq, redis, postgres) = tokio::try_join!(
            rabbitmq(authority, &amqps),
            GuardedRedis::start(PASSWORD, Some(authority), &[]),
            postgres(authority),
        )?;
        Ok(Self {
            redis,
            _rabbitmq,
            amqps,
            postgres,
        })
    }

    /// URLs that verify each server's certificate.
    pub fn stores(&self) -> Stores {
        let (password, postgres) = (encode(PASSWORD), self.postgres.address());
        Stores {
            redis_url: GuardedRedis::url_of(std::slice::from_ref(&self.redis), ""),
            amqp_url: format!("amqps://likes:{password}@{}/%2f", self.amqps.address()),
            database_url: format!(
                "postgres://likes:{password}@{postgres}/postgres?sslmode=verify-full"
            ),
        }
    }
}

async fn rabbitmq(authority: &Authority, amqps: &Port) -> Result<RabbitMq> {
    let mut server = RabbitMq::stopped()?;
    let identity = authority.identity_in(server.directory())?;
    server.set_config(&format!(
        "default_user = likes\ndefault_pass = {PASSWORD}\nlisteners.ssl.default = {}\n\
         ssl_options.certfile = {}\nssl_options.keyfile = {}\nssl_options.verify = verify_none\n\
         ssl_options.fail_if_no_peer_cert = false",
        amqps.address(),
        identity.certificate,
        identity.key,
    ));
    server.start_again().await?;
    Ok(server)
}

/// The role `likes` is no superuser, and gets in only over TLS.
async fn postgres(authority: &Authority) -> Result<Postgres> {
    let mut server = Postgres::stopped()?;
    authority.identity_in(server.directory())?;
    let rules = "host all postgres 127.0.0.1/32 trust\n\
                 hostssl all likes 127.0.0.1/32 scram-sha-256\n";
    server.set_settings(&[
        "ssl=on",
        "ssl_cert_file=../server.pem",
        "ssl_key_file=../server.key",
    ]);
    server.start_again().await?;
    fs::write(server.data_directory().join("pg_hba.conf"), rules)?;
    let role = format!(
        "CREATE ROLE likes LOGIN PASSWORD '{PASSWORD}'; \
         GRANT CREATE ON DATABASE postgres TO likes"
    );
    let mut admin = PgConnection::connect(&server.url()).await?;
    sqlx::raw_sql(AssertSqlSafe(role))
        .execute(&mut admin)
        .await?;
    // A reload would not say when the new rules hold.
    server.stop().await?;
    server.start_again().await?;
    Ok(server)
}
