//! Gives a new site its likes, and warms it.

use std::io::Write;

use anyhow::Result;
use like_testkit::{Installation, Postgres, Servers};
use sqlx::{AssertSqlSafe, PgConnection, query_as, raw_sql};

use super::{Fill, Site, System};
use crate::baseline::{self, Tuning};
use crate::input::{Edge, Items, READERS, Request, Route, Stock, Traffic};
use crate::model::{Lists, Model};

/// At this level Postgres logs nothing of a table that the same transaction has truncated.
const MINIMAL_WAL: [&str; 2] = ["wal_level=minimal", "max_wal_senders=0"];
/// The metric of how many queries have looked up cold or partial items.
const LOOKUPS: &str = "likes_batch_size_count{queue=\"lookup\"}";

impl Site {
    pub(super) async fn fill(&mut self, servers: &mut Servers, tuning: Tuning) -> Result<()> {
        let (stock, ids) = (self.layout.stock, self.layout.ids);
        let seeded = match (self.layout.fill, self.system) {
            (Fill::Api, _) | (Fill::Resident, System::Product) => Stock::EMPTY,
            _ => stock,
        };
        // The product must see the column empty first, or it takes it for the application's own.
        self.settle().await?;
        match self.system {
            System::Product if seeded == Stock::EMPTY => {}
            System::Product => self.seed_ledger(&mut servers.postgres).await?,
            System::Table => self.app.sql(&baseline::create_table(ids, seeded)).await,
            System::Textbook => baseline::fill_redis(&servers.redis.url(), seeded).await?,
        }
        let counts = seeded.sql();
        let column =
            format!("UPDATE posts SET like_count = count FROM {counts} WHERE id = id_of(item)");
        self.app.sql(&column).await;
        self.model = Model::new(seeded, self.layout.posts, ids);
        self.serve_baseline(tuning).await?;
        if self.layout.fill == Fill::Lists {
            self.fill_lists().await?;
        } else if seeded != stock {
            self.like_all(stock.edges().collect()).await?;
        }
        self.vacuum(stock != Stock::EMPTY).await;
        if self.system == System::Product && seeded != Stock::EMPTY {
            servers.redis.wipe().await?;
            self.app.start().await;
        }
        self.settle().await
    }

    /// Leaves Postgres no work from the set-up that it would otherwise do during a run. While the
    /// system holds no likes its tables stay unanalysed, as they are in a new installation.
    pub async fn vacuum(&self, has_likes: bool) {
        let tables = if has_likes { "" } else { "posts" };
        self.app.sql(&format!("VACUUM ANALYZE {tables}")).await;
        self.app.sql("CHECKPOINT").await;
    }

    async fn like_all(&mut self, edges: Vec<Edge>) -> Result<()> {
        let batch = |edges| Request::new(Route::Batch, edges);
        let batches = edges.chunks(1000).map(batch).collect();
        self.send_each(batches, 2).await?;
        self.settle().await
    }

    async fn fill_lists(&mut self) -> Result<()> {
        let mut edges = format!("item, user_id FROM {}.edges", self.app.namespace);
        if self.system == System::Table {
            self.app.sql(baseline::LIST_INDEXES).await;
            edges = "post_id AS item, user_id FROM post_likes".into();
        }
        let likes = self.requests(Traffic::likes_by(1, READERS));
        let likes = likes.take(100 * READERS as usize).map(|like| like.edges[0]);
        self.like_all(likes.collect()).await?;
        self.vacuum(true).await;
        // Each system breaks ties in the order of its own type of id.
        let newest_first = query_as(AssertSqlSafe(format!(
            "SELECT edge.item::text AS i, edge.user_id::text AS u FROM (SELECT at, {edges}) AS edge
             ORDER BY at DESC, edge.item DESC, edge.user_id DESC"
        )));
        self.model.lists = Lists::new(newest_first.fetch_all(&self.app.database).await?);
        Ok(())
    }

    /// Reads this many pages of uniform items from each instance, to fill caches and pools.
    pub async fn read_pages(&mut self, count: usize) -> Result<()> {
        let mut pages = Traffic::pages(0.0);
        pages.items = Items::Uniform;
        let count = count * self.rotation.borrow().len();
        let pages = self.requests(pages).take(count).collect();
        self.send_each(pages, 64).await.map(drop)
    }

    /// Likes each of the first `items` ranks and reads `pages` pages, until the product needs its
    /// ledger for neither. That changes the count only of an item that had no like.
    pub async fn make_resident(&mut self, items: u32, pages: usize) -> Result<()> {
        let (stock, mut lookups) = (Stock { items, top: 1 }, None);
        loop {
            self.like_all(stock.edges().collect()).await?;
            self.read_pages(pages).await?;
            let before = lookups;
            if self.system == System::Product {
                lookups = Some(self.metric(LOOKUPS).await?);
            }
            if lookups == before {
                return Ok(());
            }
        }
    }

    /// Stops the product, and writes the stock straight into its ledger.
    async fn seed_ledger(&mut self, postgres: &mut Postgres) -> Result<()> {
        let stock = self.layout.stock;
        eprintln!("Writing a ledger of {} likes", stock.size());
        self.app.stop().await;
        let settings = Vec::from_iter(self.layout.postgres.iter().map(String::as_str));
        restart(postgres, &[&settings[..], &MINIMAL_WAL].concat()).await?;
        without_indexes(&self.app, async |to| write_stock(to, stock).await).await?;
        restart(postgres, &settings).await
    }
}

async fn restart(postgres: &mut Postgres, settings: &[&str]) -> Result<()> {
    postgres.stop().await?;
    postgres.set_settings(settings);
    postgres.start_again().await
}

async fn write_stock(ledger: &mut PgConnection, stock: Stock) -> Result<()> {
    let like = "SELECT id, (now() - interval '1 day')::text FROM actions WHERE name = 'post.like'";
    let (action, at): (i32, String) = query_as(like).fetch_one(&mut *ledger).await?;
    // Rows that are written frozen, which needs the TRUNCATE, leave the vacuum nothing to do.
    let counts = raw_sql(AssertSqlSafe(format!(
        "INSERT INTO counts (count, version, action, item) SELECT count, 0, {action}, item FROM {};
         TRUNCATE edges",
        stock.sql()
    )));
    counts.execute(&mut *ledger).await?;
    let copy = "COPY edges (at, action, item, user_id) FROM STDIN (FREEZE)";
    let mut copy = ledger.copy_in_raw(copy).await?;
    for edges in stock.shuffled().chunks(10_000) {
        let mut rows = Vec::new();
        for Edge { item, user } in edges {
            writeln!(rows, "{at}\t{action}\t{item}\t{user}")?;
        }
        copy.send(rows).await?;
    }
    Ok(copy.finish().await.map(drop)?)
}

/// Runs `write` without the indexes of `edges`, and builds them afterwards, which is several times
/// quicker. They come out denser than indexes that have grown.
pub async fn without_indexes(
    app: &Installation,
    write: impl AsyncFnOnce(&mut PgConnection) -> Result<()>,
) -> Result<()> {
    let (mut transaction, ledger) = (app.database.begin().await?, &app.namespace);
    let sql = |text: String| raw_sql(AssertSqlSafe(text));
    let settings = sql(format!(
        "SET LOCAL search_path = {ledger}; SET LOCAL work_mem = '1GB';
         SET LOCAL maintenance_work_mem = '1GB'"
    ));
    settings.execute(&mut *transaction).await?;
    let indexes = query_as(include_str!("indexes.sql"));
    let (drop, build) = indexes.fetch_one(&mut *transaction).await?;
    sql(drop).execute(&mut *transaction).await?;
    write(&mut transaction).await?;
    sql(build).execute(&mut *transaction).await?;
    Ok(transaction.commit().await?)
}
