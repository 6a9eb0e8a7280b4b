//! How a system is configured, and what it holds before any load.

use std::fmt;

use like_testkit::{Setup, issuer::SECRET};
use serde::Deserialize;

use crate::input::{ITEMS, Ids, Stock};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum System {
    Product,
    Table,
    Textbook,
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// How the stock gets into a system.
#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Fill {
    /// Through its API, which leaves every item of the product resident.
    Api,
    /// Straight into its stores, which leaves every item of the product cold.
    Stores,
    /// Through the product's API, and straight into a baseline's stores.
    Resident,
    /// There is no stock. The users whose lists are read send their likes through the API.
    Lists,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Action {
    Like,
    RankedLike,
    View,
    ViewOnce,
    /// A like and a dislike in one group.
    Vote,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Layout {
    pub stock: Stock,
    pub fill: Fill,
    /// The rows of the business table.
    pub posts: u32,
    pub ids: Ids,
    pub action: Action,
    /// Whether the product also takes JWTs, and serves the remark routes.
    pub end_users: bool,
    pub partitions: u16,
    /// The number of like-api processes.
    pub instances: usize,
    /// Settings of Postgres, which apply from when a ledger is filled straight into it.
    pub postgres: Vec<String>,
}

/// An empty product with default settings.
impl Default for Layout {
    fn default() -> Self {
        Self {
            stock: Stock::EMPTY,
            fill: Fill::Stores,
            posts: ITEMS,
            ids: Ids::Int,
            action: Action::Like,
            end_users: false,
            partitions: 1,
            instances: 1,
            postgres: Vec::new(),
        }
    }
}

impl Layout {
    /// The product with these likes in its ledger, and none of them in Redis.
    pub fn with_ledger(stock: Stock) -> Self {
        Self {
            stock,
            ..Self::default()
        }
    }

    /// Every action is counted in `posts.like_count`, and every system has the same table.
    pub(super) fn apply(&self, setup: Setup) -> Setup {
        let column =
            |name| format!("column = {{ table = '$APP.posts', key = 'id', count = '{name}' }}");
        let (name, mut action) = match self.action {
            Action::Like => ("like", String::new()),
            Action::RankedLike => ("like", "rankings = true".into()),
            Action::View => ("view", "type = 'tally'".into()),
            Action::ViewOnce => ("view", "type = 'tally'\nonce_per = '2h'".into()),
            Action::Vote => ("like", "group = 'vote'".into()),
        };
        let (mut sections, mut dislikes) = (String::new(), "");
        if self.action == Action::Vote {
            let column = column("dislike_count");
            sections = format!("[kinds.post.actions.dislike]\n{action}\n{column}\n");
            dislikes = ", dislike_count bigint NOT NULL DEFAULT 0";
        }
        if self.end_users {
            action += "\nend_users = 'public'";
            sections += &format!("[jwt]\nsecret = '{SECRET}'\n");
        }
        if self.end_users && name == "like" {
            sections += "[remark]\nkinds = ['post']";
        }
        let (ids, column) = (self.ids.setting(), column("like_count"));
        let kinds = format!(
            "[kinds.post]\nids = '{ids}'\n[kinds.post.actions.{name}]\n{action}\n{column}\n{sections}"
        );
        let (id_of, id, posts) = (self.ids.sql_function(), self.ids.sql_type(), self.posts);
        let tables = format!(
            "{id_of};
             CREATE TABLE posts (id {id} PRIMARY KEY, like_count bigint NOT NULL DEFAULT 0{dislikes});
             INSERT INTO posts (id) SELECT id_of(generate_series(1, {posts}))"
        );
        let setup = setup.setting(&format!("user_ids = '{ids}'"));
        let setup = setup.partitions(self.partitions).apis(self.instances);
        setup.kinds(&kinds).tables(&tables)
    }
}
