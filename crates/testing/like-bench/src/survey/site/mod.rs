//! One system as a part lays it out, with a model that follows every load sent to it.

mod timing;

use std::iter::repeat_with;
use std::time::Duration;

use anyhow::{Result, ensure};
use like_testkit::{PATIENCE, Servers};

use super::callers::Issuer;
use super::layout::{Contents, Layout};
use super::streams::{self, FULL_BATCH, READERS};
use super::timeline::Timeline;
use crate::baseline::{LIST_INDEXES, Tuning};
use crate::column::Column;
use crate::load::{Draws, Edge, ITEMS, Load, Request};
use crate::model::Model;
use crate::stock::Stock;
use crate::system::{Deployment, System};
use crate::workload::LIKES;
pub use timing::Timed;

pub struct Site<'a> {
    pub deployment: Deployment,
    servers: &'a Servers,
    system: System,
    duration: Duration,
    stock: Stock,
    model: Model,
    timeline: Option<Timeline>,
    /// The line of `[jwt]` that names the issuer.
    trusted: String,
    /// That of the table's process, once it runs.
    tuning: Option<Tuning>,
    is_warm: bool,
    seed: u64,
}

impl<'a> Site<'a> {
    /// Fills a new deployment as the layout says.
    pub async fn start(
        deployment: Deployment,
        servers: &'a Servers,
        system: System,
        layout: Layout,
        duration: Duration,
    ) -> Result<Self> {
        let stock = match layout.contents {
            Contents::Written(stock) | Contents::Seeded(stock) => stock,
            Contents::Lists => Stock::EMPTY,
        };
        let mut site = Self {
            deployment,
            servers,
            system,
            duration,
            stock,
            model: Model::new(layout.seeded()),
            timeline: None,
            trusted: Issuer::secret_setting(),
            tuning: None,
            is_warm: false,
            seed: 0,
        };
        site.model.ids = layout.ids;
        let filled = site.fill(layout.contents).await;
        filled.inspect_err(|_| site.deployment.print_logs())?;
        Ok(site)
    }

    async fn fill(&mut self, contents: Contents) -> Result<()> {
        let is_table = self.system == System::Table;
        if is_table {
            self.tune(LIKES.table).await?;
        }
        match contents {
            Contents::Seeded(_) => {}
            Contents::Written(stock) => {
                self.like_all(stock.edges().collect()).await?;
                self.read_all().await?;
            }
            Contents::Lists => {
                if is_table {
                    self.deployment.site.sql(LIST_INDEXES).await;
                }
                let mut draws = self.draws();
                draws.users = READERS;
                let likes = repeat_with(|| draws.edge()).take(100 * READERS as usize);
                self.like_all(likes.collect()).await?;
                self.deployment.site.sql("VACUUM ANALYZE").await;
                self.timeline = Some(Timeline::read(&self.deployment, self.system).await?);
            }
        }
        self.deployment.tidy(self.stock).await;
        Ok(())
    }

    /// Serves the table with these settings. A new connection to Postgres is slow at first, which
    /// would show in so short a run.
    pub async fn tune(&mut self, tuning: Tuning) -> Result<()> {
        if self.tuning.replace(tuning) == Some(tuning) {
            return Ok(());
        }
        self.deployment.serve_table(tuning).await?;
        self.read_pages(1_000).await
    }

    /// Reads nearly every item, so that no row is charged for filling like-api's mirror.
    async fn read_all(&mut self) -> Result<()> {
        self.read_pages(20_000).await
    }

    async fn read_pages(&mut self, number: usize) -> Result<()> {
        let pages = streams::pages(self.draws().uniform()).take(number);
        self.send_each(pages.collect(), 64).await
    }

    fn draws(&mut self) -> Draws {
        self.seed += 1;
        Draws::new((1, ITEMS), self.stock, self.seed)
    }

    fn load(&self, connections: usize, duration: Duration) -> Load {
        Load {
            allow_refusals: true,
            ..self.deployment.load(connections, duration)
        }
    }

    /// Sends each request once, outside any timing.
    async fn send_each(&mut self, requests: Vec<Request>, connections: usize) -> Result<()> {
        let load = self.load(connections, PATIENCE * 10);
        let history = load.run(requests.into_iter()).await?;
        self.model.note(&[&history]);
        self.model.check_replies(&history)
    }

    async fn like_all(&mut self, edges: Vec<Edge>) -> Result<()> {
        self.model.begin_round(true);
        let batch = |edges: &[Edge]| Request::Batch(edges.into());
        self.send_each(edges.chunks(FULL_BATCH).map(batch).collect(), 2)
            .await?;
        self.settle(Request::Like).await
    }

    /// Sends the writes that are in doubt again, and checks the column once the system is at rest.
    async fn settle(&mut self, again: fn(Edge) -> Request) -> Result<()> {
        for tries in 0.. {
            let in_doubt = self.model.in_doubt();
            if in_doubt.is_empty() {
                break;
            }
            ensure!(tries < 20, "{} writes are always refused", in_doubt.len());
            self.send_each(in_doubt.into_iter().map(again).collect(), 64)
                .await?;
        }
        if self.system == System::Product {
            self.deployment.site.api(0).settle().await;
        }
        let column = Column(&self.deployment.site.database);
        column.check(&self.model).await
    }
}
