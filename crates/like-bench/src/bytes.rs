//! The bytes that a like takes in Redis and in the ledger, for each type of id.

use anyhow::{Result, ensure};
use clap::Args;
use like_testkit::{Installation, Servers, toggle};
use rand::distr::{Alphanumeric, SampleString};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::load::ITEMS;
use crate::markdown::{grouped, row, table};
use crate::stock::Stock;
use crate::storage::{self, Relations, redis_memory};

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// About how many likes are sent for each type of id
    #[arg(long, default_value_t = 200_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1000..=10_000_000))]
    likes: u32,
}

struct Ids {
    about: &'static str,
    /// What the configuration calls them.
    setting: &'static str,
    /// The id of the item or user with this number.
    spell: fn(u32) -> String,
}

fn random(number: u32) -> SmallRng {
    SmallRng::seed_from_u64(number.into())
}

const IDS: [Ids; 4] = [
    Ids {
        about: "int, up to 7 digits",
        setting: "int",
        spell: |number| number.to_string(),
    },
    Ids {
        about: "int, 19 digits",
        setting: "int",
        spell: |number| random(number).random_range(1 << 60..i64::MAX).to_string(),
    },
    Ids {
        about: "uuid",
        setting: "uuid",
        spell: |number| format!("{:032x}", random(number).random::<u128>()),
    },
    Ids {
        about: "text, 24 bytes",
        setting: "text",
        spell: |number| Alphanumeric.sample_string(&mut random(number), 24),
    },
];

pub async fn run(Options { likes }: Options) -> Result<()> {
    let mut servers = Servers::start().await?;
    println!(
        "\n## Bytes a like\n\nLikes arrive in random order, 1,000 to a batch. Redis's figures are \
         what it frees when the keys are deleted, and the ledger's what it has grown by. The outbox \
         keeps a like for about a minute."
    );
    let items = |likes_to_an_item: u32| (likes / likes_to_an_item).min(ITEMS);
    // The second shows what an item costs.
    for stock in [Stock::over(items(100), likes), Stock::over(items(10), 1)] {
        let [likes, items] = [stock.size(), stock.items].map(|count| grouped(count.into()));
        let title = format!("{likes} likes of {items} items");
        table(&[&title, "Redis, sets", "Outbox", "Ledger", "By relation"]);
        for ids in &IDS {
            measure(&servers, ids, stock).await?;
        }
    }
    servers.stop().await
}

async fn measure(servers: &Servers, ids: &Ids, stock: Stock) -> Result<()> {
    let setting = ids.setting;
    let kinds = format!("[kinds.post]\nids = '{setting}'\n[kinds.post.actions.like]");
    let setup = Installation::on(servers.stores()).kinds(&kinds);
    let setup = setup.setting(&format!("user_ids = '{setting}'"));
    let mut site = setup.start().await;
    let empty = Relations::of(&site).await?;
    like(&site, ids, stock).await?;
    let outbox = storage::outbox(&site).await?;
    site.stop().await;

    let likes = stock.size();
    let mut cells = vec![ids.about.to_owned()];
    for command in [["DEL", &outbox], ["FLUSHALL", "SYNC"]] {
        let before = redis_memory(&servers.redis, "used_memory").await? as f64;
        let reply: redis::Value = servers.redis.command(&command).await?;
        ensure!(reply != redis::Value::Int(0), "Redis has no {outbox}");
        let freed = before - redis_memory(&servers.redis, "used_memory").await? as f64;
        cells.insert(1, format!("{:.1}", freed / f64::from(likes)));
    }
    let ledger = Relations::of(&site).await?.since(&empty);
    cells.extend(ledger.for_each(likes.into()));
    row(&cells);
    Ok(())
}

/// Returns once Redis and the ledger both hold all of `stock`.
async fn like(site: &Installation, ids: &Ids, stock: Stock) -> Result<()> {
    let api = site.api(0);
    let writes = stock.shuffled().into_iter().map(|edge| {
        let [item, user] = [edge.item, edge.user].map(ids.spell);
        toggle("post.like", item, user, true)
    });
    api.write_all(writes).await;
    api.settle().await;
    let ledger = &site.namespace;
    let edges = format!("SELECT count(*) FROM {ledger}.edges");
    let counted = format!("SELECT sum(count) FROM {ledger}.counts");
    let resident = storage::status(site).await?.partitions[0].resident_items;
    let found = [
        site.number(&edges).await,
        site.number(&counted).await,
        Some(resident),
    ];
    let expected = [stock.size(), stock.size(), stock.items].map(|count| Some(count.into()));
    ensure!(
        found == expected,
        "the edges, the counts and the resident items are {found:?}, not {expected:?}"
    );
    Ok(())
}
