//! The one configuration of all three programs.
//!
//! Secrets are read only when a program asks for them, so each needs only its own.

mod column;
mod cors;
mod jwt;
mod keys;
mod kinds;
mod list;
mod load;
pub mod postgres_url;
mod private_ca;
mod remark;
mod secret;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt::Display, num::NonZero, path::PathBuf, time::Duration};

use like_core::ActionName;
use like_events::IdType;
use secrecy::SecretString;
use serde::Deserialize;

pub use column::Column;
pub use cors::Cors;
pub use jwt::{EndUsers, Jwt, KeySource};
pub use keys::Key;
pub use kinds::{Action, FOLLOW, Kind, USER_KIND};
pub use like_core::Scope;
pub use load::ConfigArgs;
pub use private_ca::PrivateCa;
pub use remark::Remark;

const MAX_PARTITIONS: u16 = 256;
/// actix-web takes no more.
const MAX_WORKERS: usize = 512;
const MAX_KEEP_ALIVE: Duration = Duration::from_secs(24 * 3600);
const MAX_NAME_BYTES: usize = 32;

#[derive(Debug, thiserror::Error)]
#[error("{setting}: {problem}")]
pub struct ConfigError {
    setting: String,
    problem: String,
}

impl ConfigError {
    pub fn new(setting: impl Display, problem: impl Display) -> Self {
        Self {
            setting: setting.to_string(),
            problem: problem.to_string(),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub namespace: String,
    pub partitions: u16,
    pub user_ids: IdType,
    pub listen: String,
    pub consumer_listen: String,
    /// like-api's HTTP threads. The default depends on the number of cores.
    workers: Option<u16>,
    /// How long like-api goes on serving after SIGTERM.
    #[serde(with = "humantime_serde")]
    pub drain: Duration,
    /// How long like-api keeps an idle connection open.
    #[serde(with = "humantime_serde")]
    pub keep_alive: Duration,
    /// Writes that a partition may hold beyond the ledger's position.
    pub max_backlog: u32,
    /// How far a Postgres standby may be behind without a loss.
    #[serde(with = "humantime_serde")]
    pub failover_margin: Duration,
    /// How long an unused item stays in Redis.
    #[serde(with = "humantime_serde")]
    pub idle_after: Duration,
    /// The most MiB that the read cache's filters of members may take.
    pub filters_mb: u16,
    /// Whether requests are counted and `/metrics` is served.
    pub metrics: bool,
    pub kinds: BTreeMap<String, Kind>,
    pub cors: Option<Cors>,
    pub remark: Option<Remark>,
    jwt: Option<jwt::JwtSettings>,
    keys: BTreeMap<String, keys::KeySettings>,
    ca_file: Option<PathBuf>,
    redis_url: Option<SecretString>,
    redis_url_file: Option<PathBuf>,
    redis_sentinel_password: Option<SecretString>,
    redis_sentinel_password_file: Option<PathBuf>,
    amqp_url: Option<SecretString>,
    amqp_url_file: Option<PathBuf>,
    database_url: Option<SecretString>,
    database_url_file: Option<PathBuf>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            namespace: "likes".into(),
            partitions: 1,
            user_ids: IdType::Int,
            listen: "127.0.0.1:8080".into(),
            consumer_listen: "127.0.0.1:8081".into(),
            workers: None,
            drain: Duration::from_secs(5),
            keep_alive: Duration::from_secs(75),
            max_backlog: 2_000_000,
            failover_margin: Duration::from_secs(60),
            idle_after: Duration::from_secs(3600),
            filters_mb: 64,
            metrics: true,
            kinds: BTreeMap::new(),
            cors: None,
            remark: None,
            jwt: None,
            keys: BTreeMap::new(),
            ca_file: None,
            redis_url: None,
            redis_url_file: None,
            redis_sentinel_password: None,
            redis_sentinel_password_file: None,
            amqp_url: None,
            amqp_url_file: None,
            database_url: None,
            database_url_file: None,
        }
    }
}

impl Config {
    pub fn redis_url(&self) -> Result<SecretString, ConfigError> {
        secret::required("redis_url", &self.redis_url, &self.redis_url_file)
    }

    pub fn redis_sentinel_password(&self) -> Result<Option<SecretString>, ConfigError> {
        secret::optional(
            "redis_sentinel_password",
            &self.redis_sentinel_password,
            &self.redis_sentinel_password_file,
        )
    }

    pub fn amqp_url(&self) -> Result<SecretString, ConfigError> {
        secret::required("amqp_url", &self.amqp_url, &self.amqp_url_file)
    }

    pub fn database_url(&self) -> Result<SecretString, ConfigError> {
        secret::required("database_url", &self.database_url, &self.database_url_file)
    }

    pub fn workers(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        // One core is left for the broker's connection and the polls.
        (self.workers).map_or((cores - 1).clamp(1, MAX_WORKERS), usize::from)
    }

    /// Every action of every kind.
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.kinds.values().flat_map(|kind| kind.actions.values())
    }

    pub fn action(&self, name: &ActionName) -> Option<&Action> {
        self.kinds.get(name.kind())?.actions.get(name.action())
    }

    /// As [`Action::with_rivals`]. An action that is no longer configured has no group.
    pub fn with_rivals<'a>(&'a self, name: &'a ActionName) -> &'a [ActionName] {
        (self.action(name)).map_or(std::slice::from_ref(name), Action::with_rivals)
    }

    fn finish(mut self) -> Result<Self, ConfigError> {
        check_name("namespace", &self.namespace)?;
        if !(1..=MAX_PARTITIONS).contains(&self.partitions) {
            let problem = format!("must be from 1 to {MAX_PARTITIONS}");
            return Err(ConfigError::new("partitions", problem));
        }
        if !(1..=MAX_WORKERS).contains(&self.workers()) {
            let problem = format!("must be from 1 to {MAX_WORKERS}");
            return Err(ConfigError::new("workers", problem));
        }
        if !(Duration::from_secs(1)..=MAX_KEEP_ALIVE).contains(&self.keep_alive) {
            return Err(ConfigError::new("keep_alive", "must be from 1s to 24h"));
        }
        if self.max_backlog == 0 {
            return Err(ConfigError::new("max_backlog", "must be at least 1"));
        }
        if self.idle_after < Duration::from_secs(1) {
            return Err(ConfigError::new("idle_after", "must be at least 1s"));
        }
        kinds::finish(&mut self.kinds, self.user_ids)?;
        if let Some(cors) = &mut self.cors {
            cors.finish()?;
        }
        if let Some(remark) = &self.remark {
            remark.check(&self.kinds)?;
        }
        Ok(self)
    }
}

/// Names go unquoted into Redis keys, routing keys, JSON and URLs.
fn check_name(setting: &str, name: &str) -> Result<(), ConfigError> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    if name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(allowed)
        && name.len() <= MAX_NAME_BYTES
    {
        return Ok(());
    }
    Err(ConfigError::new(
        setting,
        format!(
            "{name:?} is not a valid name: use up to {MAX_NAME_BYTES} lower-case letters, digits \
             and underscores, starting with a letter"
        ),
    ))
}
