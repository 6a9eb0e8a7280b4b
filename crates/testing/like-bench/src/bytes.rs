//! The bytes that a like takes in Redis and in the ledger, for each type of id.

use anyhow::{Result, ensure};
use clap::Args;
use like_testkit::{Installation, Servers, toggle};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::load::{ITEMS, Ids};
use crate::markdown::{grouped, row, table};
use crate::stock::Stock;
use crate::storage::{self, Relations, redis_memory};
use crate::system::status;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// About how many likes are sent for each type of id
    #[arg(long, default_value_t = 200_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1000..=10_000_000))]
    likes: u32,
}

struct Spelling {
    about: &'static str,
    ids: Ids,
    /// The id of the item or user with this number.
    spell: fn(Ids, u32) -> String,
}

const SPELLINGS: [Spelling; 4] = [
    usual("int, up to 7 digits", Ids::Int),
    Spelling {
        about: "int, 19 digits",
        ids: Ids::Int,
        spell: |_, number| {
            let mut random = SmallRng::seed_from_u64(number.into());
            random.random_range(1 << 60..i64::MAX).to_string()
        },
    },
    usual("uuid", Ids::Uuid),
    usual("text, 27 bytes", Ids::Text),
];

const fn usual(about: &'static str, ids: Ids) -> Spelling {
    let spell = Ids::spell;
    Spelling { about, ids, spell }
}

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
        for spelling in &SPELLINGS {
            measure(&servers, spelling, stock).await?;
        }
    }
    servers.stop().await
}

async fn measure(servers: &Servers, spelling: &Spelling, stock: Stock) -> Result<()> {
    let setting = spelling.ids.name();
    let kinds = format!("[kinds.post]\nids = '{setting}'\n[kinds.post.actions.like]");
    let setup = Installation::on(servers.stores()).kinds(&kinds);
    let setup = setup.setting(&format!("user_ids = '{setting}'"));
    let mut site = setup.start().await;
    let empty = Relations::of(&site).await?;
    like(&site, spelling, stock).await?;
    let outbox = storage::key(&site, "outbox").await?;
    let roster = storage::key(&site, "roster").await?;
    site.stop().await;
    // It is made large before any item needs it, so it is no cost of these likes.
    servers.redis.command::<()>(&["DEL", &roster]).await?;

    let likes = stock.size();
    let mut cells = vec![spelling.about.to_owned()];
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
async fn like(site: &Installation, spelling: &Spelling, stock: Stock) -> Result<()> {
    let api = site.api(0);
    let writes = stock.shuffled().into_iter().map(|edge| {
        let [item, user] = [edge.item, edge.user].map(|id| (spelling.spell)(spelling.ids, id));
        toggle("post.like", item, user, true)
    });
    api.write_all(writes).await;
    api.settle().await;
    let ledger = &site.namespace;
    let edges = format!("SELECT count(*) FROM {ledger}.edges");
    let counted = format!("SELECT sum(count) FROM {ledger}.counts");
    let resident = status(&api).await?.partitions[0].resident_items;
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
