//! What an installation is made of.

use std::fs;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};

use super::Installation;
use crate::servers::Stores;
use crate::wait::PATIENCE;

/// The default kinds: `post`, whose likes are counted in `posts.like_count`.
pub const POSTS: &str = r#"
[kinds.post]
ids = "int"

[kinds.post.actions.like]
column = { table = "$APP.posts", key = "id", count = "like_count" }
"#;

const POSTS_TABLE: &str = "
    CREATE TABLE posts (id bigint PRIMARY KEY, like_count bigint NOT NULL DEFAULT 0);
    INSERT INTO posts (id) SELECT generate_series(1, 100);
";

/// By default: one partition, one instance of each service, [`POSTS`], and posts 1 to 100.
#[must_use]
pub struct Setup {
    stores: Stores,
    business_url: Option<String>,
    settings: String,
    kinds: String,
    tables: String,
    apis: usize,
    consumers: usize,
}

impl Setup {
    pub(super) fn new(stores: Stores) -> Self {
        Self {
            stores,
            business_url: None,
            settings: String::new(),
            kinds: POSTS.to_owned(),
            tables: POSTS_TABLE.to_owned(),
            apis: 1,
            consumers: 1,
        }
    }

    /// Adds a top-level line to the configuration: `user_ids = "text"`.
    pub fn setting(mut self, line: &str) -> Self {
        self.settings += &format!("{line}\n");
        self
    }

    pub fn partitions(self, partitions: u16) -> Self {
        self.setting(&format!("partitions = {partitions}"))
    }

    /// Replaces [`POSTS`] with these TOML tables, which may add keys too. `$APP` stands for the
    /// schema of the business tables.
    pub fn kinds(self, toml: &str) -> Self {
        Self {
            kinds: toml.to_owned(),
            ..self
        }
    }

    /// Replaces the `posts` table with what this SQL creates. If it is empty, Postgres need not
    /// be up.
    pub fn tables(self, sql: &str) -> Self {
        Self {
            tables: sql.to_owned(),
            ..self
        }
    }

    /// Puts the business tables in another database. A column there needs its `database_url`.
    pub fn business_database(self, url: &str) -> Self {
        Self {
            business_url: Some(url.to_owned()),
            ..self
        }
    }

    pub fn apis(self, apis: usize) -> Self {
        Self { apis, ..self }
    }

    pub fn consumers(self, consumers: usize) -> Self {
        Self { consumers, ..self }
    }

    /// Makes the installation and waits until every instance is ready.
    pub async fn start(self) -> Installation {
        let mut installation = self.prepare().await;
        installation.start().await;
        installation
    }

    /// Makes the configuration, the tables and the instances, and starts none of them.
    pub async fn prepare(self) -> Installation {
        let namespace = format!("t{:012x}", rand::random::<u64>() >> 16);
        let token = uuid::Uuid::new_v4().simple().to_string();
        let schema = format!("{namespace}_app");
        let config = format!(
            "namespace = \"{namespace}\"\n{}\n\
             [keys.test]\ntoken = \"{token}\"\nscopes = [\"read\", \"write\", \"admin\"]\n{}",
            self.settings,
            self.kinds.replace("$APP", &schema),
        );
        let business_url = self
            .business_url
            .as_ref()
            .unwrap_or(&self.stores.database_url);
        let options: PgConnectOptions = business_url.parse().unwrap();
        let database = PgPoolOptions::new()
            .acquire_timeout(PATIENCE)
            .connect_lazy_with(options.options([("search_path", &schema)]));

        let mut installation = Installation {
            apis: Vec::new(),
            consumers: Vec::new(),
            namespace,
            token,
            stores: self.stores,
            database,
            directory: tempfile::Builder::new().prefix("likes-").tempdir().unwrap(),
        };
        fs::write(installation.config_path(), config).unwrap();
        if !self.tables.is_empty() {
            installation
                .sql(&format!("CREATE SCHEMA {schema}; {}", self.tables))
                .await;
        }
        let stores = installation.stores.clone();
        for _ in 0..self.apis {
            installation.add_api(&stores);
        }
        for _ in 0..self.consumers {
            installation.add_consumer(&stores);
        }
        installation
    }
}
