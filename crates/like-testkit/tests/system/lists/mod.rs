//! Lists, follows, totals and rankings.

mod follows;
mod pages;
mod plans;
mod rankings;
mod requests;
mod totals;

use chrono::DateTime;
use like_testkit::{Api, Installation, Setup};
use serde_json::{Value, json};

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

/// A write for a batch, to an action such as `post.like`.
fn toggle(action: &str, item: i64, user: i64, active: bool) -> Value {
    let (kind, action) = action.split_once('.').unwrap();
    json!({ "kind": kind, "item": item, "action": action, "user": user, "active": active })
}

/// The same write with its own time, in seconds since 1970.
fn dated(mut write: Value, seconds: i64) -> Value {
    write["at"] = json!(DateTime::from_timestamp(seconds, 0).unwrap());
    write
}

async fn send(api: &Api, writes: impl IntoIterator<Item = Value>) {
    for batch in Vec::from_iter(writes).chunks(1000) {
        let reply = api.batch(batch).await;
        assert!(!reply.text.contains("error"), "{}", reply.text);
        reply.ok();
    }
}

fn id(entry: &Value) -> i64 {
    let id = entry.get("user").unwrap_or(&entry["item"]);
    id.as_str().unwrap().parse().unwrap()
}

fn ids(page: &Value) -> Vec<i64> {
    page["entries"].as_array().unwrap().iter().map(id).collect()
}

/// The ids on each page of a list, whose path has a query. `between` runs between two pages.
async fn pages_with(api: &Api, path: &str, mut between: impl AsyncFnMut(&[i64])) -> Vec<Vec<i64>> {
    let (mut pages, mut next) = (Vec::new(), path.to_owned());
    loop {
        let page = api.get(&next).await.ok();
        pages.push(ids(&page));
        let Some(cursor) = page["next"].as_str() else {
            assert_eq!(page.get("next"), Some(&Value::Null));
            return pages;
        };
        next = format!("{path}&cursor={cursor}");
        between(&ids(&page)).await;
    }
}

async fn pages(api: &Api, path: &str) -> Vec<Vec<i64>> {
    pages_with(api, path, async |_| ()).await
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
