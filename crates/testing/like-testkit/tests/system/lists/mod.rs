//! Lists, follows, totals and rankings.

mod follows;
mod pages;
mod plans;
mod rankings;
mod requests;
mod totals;

use chrono::DateTime;
use like_client::{Listing, Write};
use like_testkit::{Api, Installation, Reply, Setup, toggle};
use serde_json::Value;

use crate::toggles;

const KINDS: &str = r#"
    [kinds.post.actions.like]
    rankings = true
    [kinds.post.actions.save]
    [kinds.post.actions.view]
    type = "tally"
    rankings = true
    [kinds.user.actions.follow]
"#;

fn setup() -> Setup {
    Installation::shared().partitions(3).kinds(KINDS)
}

/// The same write with its own time, in seconds since 1970.
fn dated(write: Write, seconds: i64) -> Write {
    toggles::dated(write, DateTime::from_timestamp(seconds, 0).unwrap())
}

/// A list of an action such as `post.like`.
#[derive(Clone, Copy, Debug)]
pub enum List<'a> {
    UsersOf(&'a str, i64),
    ItemsOf(&'a str, i64),
}

impl List<'_> {
    async fn page(self, api: &Api, listing: &Listing) -> Reply {
        match self {
            Self::UsersOf(action, item) => api.users_of(action, item, listing).await,
            Self::ItemsOf(action, user) => api.items_of(action, user, listing).await,
        }
    }

    /// The entries of each page. `between` runs between two pages, with the ids of the first.
    pub async fn pages(
        self,
        api: &Api,
        listing: &Listing,
        mut between: impl AsyncFnMut(&[i64]),
    ) -> Vec<Vec<Value>> {
        let (mut pages, mut listing) = (Vec::new(), listing.clone());
        loop {
            let page = self.page(api, &listing).await.ok();
            pages.push(page["entries"].as_array().unwrap().clone());
            let Some(cursor) = page["next"].as_str() else {
                return pages;
            };
            listing = listing.cursor(cursor);
            between(&ids(&page)).await;
        }
    }

    /// The ids on each page.
    async fn ids(self, api: &Api, listing: &Listing) -> Vec<Vec<i64>> {
        let pages = self.pages(api, listing, async |_| ()).await;
        (pages.iter().map(|page| page.iter().map(id).collect())).collect()
    }
}

fn id(entry: &Value) -> i64 {
    let id = entry.get("user").unwrap_or(&entry["item"]);
    id.as_str().unwrap().parse().unwrap()
}

fn ids(page: &Value) -> Vec<i64> {
    page["entries"].as_array().unwrap().iter().map(id).collect()
}

/// Writes edges straight into the ledger. `rows` selects the item, the user and the age in seconds.
async fn plant(likes: &Installation, action: &str, rows: &str) {
    let ledger = &likes.namespace;
    let insert = format!(
        "INSERT INTO {ledger}.edges (action, item, user_id, at) \
         SELECT actions.id, item, who, now() - age * interval '1 s' \
         FROM {ledger}.actions, ({rows}) AS planted (item, who, age) WHERE name = '{action}'"
    );
    likes.sql(&insert).await;
}
