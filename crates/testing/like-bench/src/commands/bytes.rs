//! The bytes that a like takes in Redis and in the ledger, for each type of id.

use anyhow::{Result, ensure};
use like_testkit::{Installation, Servers, toggle};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::input::{Edge, ITEMS, Ids, Stock};
use crate::report::table;
use crate::site::{redis_key, redis_memory};

type Spelling = fn(u32) -> String;

/// Each type of id: its title, its setting, and the id of each number.
const IDS: [(&str, &str, Spelling); 4] = [
    ("int, up to 7 digits", "int", |id| id.to_string()),
    ("int, 19 digits", "int", |id| {
        let mut rng = SmallRng::seed_from_u64(id.into());
        rng.random_range(1 << 60..i64::MAX).to_string()
    }),
    ("uuid", "uuid", |id| Ids::Uuid.spell(id).to_string()),
    ("text, 27 bytes", "text", |id| {
        Ids::Text.spell(id).to_string()
    }),
];

pub async fn run(likes: u32) -> Result<()> {
    let mut servers = Servers::start().await?;
    let items = |likes_of_each: u32| (likes / likes_of_each).min(ITEMS);
    // The second stock shows what an item costs.
    for stock in [Stock::over(items(100), likes), Stock::over(items(10), 1)] {
        let title = format!("{} likes of {} items", stock.size(), stock.items);
        table(&format!("Bytes a like: {title} | Sets | Outbox | Ledger"));
        for (title, setting, spell) in IDS {
            let bytes = measure(&servers, setting, spell, stock).await?;
            let [sets, outbox, ledger] = bytes.map(|bytes| bytes / f64::from(stock.size()));
            println!("| {title} | {sets:.1} | {outbox:.1} | {ledger:.1} |");
        }
    }
    servers.stop().await
}

/// What Redis frees when the sets and the outbox are deleted, and what the ledger has grown by.
async fn measure(servers: &Servers, ids: &str, spell: Spelling, stock: Stock) -> Result<[f64; 3]> {
    let kinds = format!("[kinds.post]\nids = '{ids}'\n[kinds.post.actions.like]");
    let setup = Installation::on(servers.stores()).kinds(&kinds);
    let mut app = setup.setting(&format!("user_ids = '{ids}'")).start().await;
    let (api, ledger, redis) = (app.api(0), app.namespace.clone(), &servers.redis);
    let size = format!(
        "SELECT sum(pg_table_size(oid)) FROM pg_class
         WHERE relnamespace = '{ledger}'::regnamespace AND relkind IN ('r', 'i')"
    );
    let empty = app.number(&size).await.unwrap_or(0);
    let like = |Edge { item, user }| toggle("post.like", spell(item), spell(user), true);
    api.write_all(stock.shuffled().into_iter().map(like)).await;
    api.settle().await;
    let counts = format!("SELECT sum(count) FROM {ledger}.counts");
    let edges = app.ledger_rows("edges", "true").await;
    let likes = i64::from(stock.size());
    let is_whole = edges == likes && app.number(&counts).await == Some(likes);
    let resident = &api.status().await["partitions"][0]["resident_items"];
    ensure!(is_whole && *resident == stock.items, "likes are missing");
    let outbox = redis_key(&app, "outbox").await;
    let filter = redis_key(&app, "roster").await;
    app.stop().await;

    let mut used = Vec::new();
    // The item filter is made large before any item needs it, so it is no cost of these likes.
    for command in [["DEL", &filter], ["DEL", &outbox], ["FLUSHALL", "SYNC"]] {
        let was_missing = redis.command::<redis::Value>(&command).await? == redis::Value::Int(0);
        ensure!(!was_missing || used.is_empty(), "Redis has no {outbox}");
        used.push(redis_memory(&app, "used_memory").await?);
    }
    let grown = app.number(&size).await.unwrap_or(0) - empty;
    Ok([used[1] - used[2], used[0] - used[1], grown as f64])
}
