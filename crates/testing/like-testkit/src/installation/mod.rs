//! The like service as a user sets it up: a namespace, a configuration file, a key, business
//! tables and some instances of each service.

mod service;
mod setup;
mod subscriber;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sqlx::{AssertSqlSafe, PgPool};
use tempfile::TempDir;

pub use self::service::Service;
pub use self::setup::{POSTS, Setup};
pub use self::subscriber::{Event, Subscriber};
use crate::api::{Api, encode};
use crate::programs::built_program;
use crate::servers::{Redis, Stores};

pub struct Installation {
    // The instances come first, so that a failing test can still print their logs.
    pub apis: Vec<Service>,
    pub consumers: Vec<Service>,
    /// Also the ledger's schema. The business tables are in `<namespace>_app`.
    pub namespace: String,
    /// A key with every scope.
    pub token: String,
    pub stores: Stores,
    /// The application's own connections: they find its tables without a schema.
    pub database: PgPool,
    directory: TempDir,
}

impl Installation {
    /// Begins an installation on the shared servers.
    pub fn shared() -> Setup {
        Self::on(Stores::shared())
    }

    /// Begins an installation on these stores.
    pub fn on(stores: Stores) -> Setup {
        Setup::new(stores)
    }

    /// Holds the configuration and the logs, and any file that a test needs.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn config_path(&self) -> PathBuf {
        self.directory().join("likes.toml")
    }

    /// Replaces text in the configuration file, for instances that start from now on.
    pub fn edit_config(&self, from: &str, to: &str) {
        let config = fs::read_to_string(self.config_path()).unwrap();
        assert!(config.contains(from), "no {from:?} in:\n{config}");
        fs::write(self.config_path(), config.replace(from, to)).unwrap();
    }

    /// Adds a like-api that reaches the stores by these URLs. It is not started.
    pub fn add_api(&mut self, stores: &Stores) -> &mut Service {
        let service = self.service("like-api", "LIKES_LISTEN", self.apis.len(), stores);
        self.apis.push_mut(service)
    }

    /// Adds a counter-consumer that reaches the stores by these URLs. It is not started.
    pub fn add_consumer(&mut self, stores: &Stores) -> &mut Service {
        let number = self.consumers.len();
        let service = self.service("counter-consumer", "LIKES_CONSUMER_LISTEN", number, stores);
        self.consumers.push_mut(service)
    }

    fn service(
        &self,
        program: &'static str,
        listen: &str,
        number: usize,
        stores: &Stores,
    ) -> Service {
        let log = self.directory().join(format!("{program}-{number}.log"));
        let mut service = Service::new(program, listen, log, &self.token);
        service.env("LIKES_CONFIG", self.config_path().to_string_lossy());
        // No load balancer stands before these.
        service.env("LIKES_DRAIN", "0s");
        for (name, url) in stores.variables("LIKES_") {
            service.env(name, url);
        }
        service
    }

    /// A command for `likectl`, set up for this installation and its first like-api.
    pub fn likectl(&self, args: &[&str]) -> Command {
        let mut command = built_program("likectl").unwrap();
        command
            .args(args)
            .env("LIKES_CONFIG", self.config_path())
            .env("LIKES_TOKEN", &self.token)
            .envs(self.apis.first().map(|api| ("LIKES_URL", api.url())))
            .envs(self.stores.variables("LIKES_"));
        command
    }

    pub fn services(&mut self) -> impl Iterator<Item = &mut Service> {
        self.apis.iter_mut().chain(&mut self.consumers)
    }

    /// Starts every instance that is not running, and waits until all are ready.
    pub async fn start(&mut self) {
        for service in self.services() {
            if !service.is_running() {
                service.spawn();
            }
        }
        // A like-api waits for counter-consumer, so the latter's failure is the one to report.
        for service in self.consumers.iter_mut().chain(&mut self.apis) {
            service.ready().await;
        }
    }

    /// Stops every running instance with SIGTERM, and expects each to end well.
    pub async fn stop(&mut self) {
        for service in self.services() {
            if service.is_running() {
                let status = service.stop().await;
                assert!(status.success(), "a graceful stop ended with {status}");
            }
        }
    }

    /// A caller of the like-api with this number.
    pub fn api(&self, number: usize) -> Api {
        self.apis[number].api()
    }

    /// Collects the events that match `pattern`, such as `#`, from now on.
    pub async fn subscribe(&self, pattern: &str) -> Subscriber {
        let exchange = format!("{}.events", self.namespace);
        Subscriber::start(&self.stores.amqp_url, &exchange, pattern).await
    }

    /// A database URL by which the business tables need no schema.
    pub fn finding_tables(&self, database_url: &str) -> String {
        let options = format!("-c search_path={}_app", self.namespace);
        format!("{database_url}?options={}", encode(options))
    }

    /// How many rows of one of the ledger's tables meet a condition.
    pub async fn ledger_rows(&self, table: &str, condition: &str) -> i64 {
        let query = format!(
            "SELECT count(*) FROM {}.{table} WHERE {condition}",
            self.namespace
        );
        self.number(&query).await.unwrap()
    }

    /// Runs statements as the application.
    pub async fn sql(&self, statements: &str) {
        let outcome = sqlx::raw_sql(AssertSqlSafe(statements))
            .execute(&self.database)
            .await;
        outcome.unwrap_or_else(|error| panic!("{statements}: {error}"));
    }

    /// Has the ledger's items listed again, after some were put there past the service.
    pub async fn drop_rosters(&self) {
        let drop =
            "for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end";
        let words = ["EVAL", drop, "0", &format!("{}:*:roster", self.namespace)];
        let dropped = Redis::command_to::<()>(&self.stores.redis_url, &words).await;
        dropped.expect("Redis answers");
    }

    /// The one integer that `query` selects. None for NULL or no row.
    pub async fn number(&self, query: &str) -> Option<i64> {
        let scalar = sqlx::query_scalar(AssertSqlSafe(format!("SELECT ({query})::bigint")));
        let outcome = scalar.fetch_one(&self.database).await;
        outcome.unwrap_or_else(|error| panic!("{query}: {error}"))
    }

    /// A post's `like_count` in the business table.
    pub async fn post_count(&self, id: i64) -> Option<i64> {
        self.number(&format!("SELECT like_count FROM posts WHERE id = {id}"))
            .await
    }
}
