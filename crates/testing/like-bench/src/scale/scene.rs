//! The product on servers of its own, with a model that follows every load sent to it.

use std::time::Duration;

use anyhow::Result;
use like_testkit::{Api, Servers};
use like_wire::Status;

use crate::column::Column;
use crate::load::{
    BATCH, Batches, History, ITEMS, Load, PAGE, Pace, Request, Running, Traffic, send_batches,
};
use crate::model::Model;
use crate::seeding::seed;
use crate::stock::Stock;
use crate::storage::redis_memory;
use crate::system::{Deployment, status};

/// Likes and feed pages in equal numbers, over all items.
pub const MIXED: Traffic = Traffic {
    ranks: (1, ITEMS),
    pages: 0.5,
};

pub struct Scene {
    // Before the servers, so that the services end first.
    pub product: Deployment,
    pub servers: Servers,
    pub stock: Stock,
    model: Model,
    seed: u64,
}

impl Scene {
    /// Returns with `stock` in the ledger and the column, and every item cold.
    pub async fn start(stock: Stock) -> Result<Self> {
        let mut servers = Servers::start().await?;
        let mut product = Deployment::product(&servers).await;
        if stock != Stock::EMPTY {
            seed(&mut servers, &mut product, stock).await?;
        }
        product.site.api(0).settle().await;
        Ok(Self {
            product,
            servers,
            stock,
            model: Model::new(stock),
            seed: 0,
        })
    }

    /// Starts the services afresh on an empty Redis with this `maxmemory`; "0" is no limit.
    pub async fn restart(&mut self, maxmemory: &str) -> Result<()> {
        self.product.site.stop().await;
        self.servers.redis.set_args(&["--maxmemory", maxmemory]);
        self.servers.redis.wipe().await?;
        self.product.site.start().await;
        Ok(())
    }

    /// A caller of the instance that takes the load.
    pub fn api(&self) -> Api {
        let endpoint = &self.product.endpoint;
        Api::new(
            format!("http://{}", endpoint.address),
            Some(&endpoint.token),
        )
    }

    pub async fn status(&self) -> Result<Status> {
        status(&self.api()).await
    }

    /// A figure from Redis's `INFO memory`, in its MB of 2^20 bytes.
    pub async fn redis_memory(&self, field: &str) -> Result<u64> {
        Ok(redis_memory(&self.servers.redis, field).await? >> 20)
    }

    fn load(&self, connections: usize, duration: Duration) -> Load {
        Load {
            allow_refusals: true,
            ..Load::new(self.product.endpoint.clone(), connections, duration)
        }
    }

    /// A stream that no earlier load has had.
    pub fn requests(&mut self, traffic: Traffic) -> impl Iterator<Item = Request> + Send + use<> {
        self.seed += 1;
        traffic.requests(self.stock, self.seed)
    }

    pub fn send(&mut self, traffic: Traffic, connections: usize, duration: Duration) -> Running {
        let requests = self.requests(traffic);
        self.load(connections, duration).start(requests)
    }

    pub async fn send_batches(
        &mut self,
        likes: Traffic,
        pace: Pace,
        duration: Duration,
    ) -> Result<Batches> {
        let likes = self.requests(likes);
        send_batches(&self.product.endpoint, BATCH, pace, duration, likes).await
    }

    /// Sends each request once, for half a minute at most, and keeps every reply.
    pub async fn send_each(&self, requests: Vec<Request>) -> Result<History> {
        let load = Load {
            sample_every: 1,
            ..self.load(requests.len().min(64), Duration::from_secs(30))
        };
        load.run(requests.into_iter()).await
    }

    /// Checks the replies of loads that ran side by side, and then the column.
    pub async fn check(&mut self, histories: &[&History]) -> Result<()> {
        self.model.note(histories);
        for history in histories {
            self.model.check_replies(history)?;
        }
        self.api().settle().await;
        // A like that stayed in doubt could hide the loss of another.
        let in_doubt = self.model.in_doubt().into_iter().map(Request::Like);
        let again = self.send_each(in_doubt.collect()).await?;
        self.model.note(&[&again]);
        self.model.check_replies(&again)?;
        self.api().settle().await;
        Column(&self.product.site.database).check(&self.model).await
    }

    /// Reads the count of every item.
    pub async fn read_back(&self) -> Result<()> {
        let items: Vec<u32> = (1..=ITEMS).collect();
        let page = |items: &[u32]| Request::Page {
            items: items.to_vec(),
            user: Stock::liker(items[0], 0),
        };
        let history = self
            .send_each(items.chunks(PAGE).map(page).collect())
            .await?;
        self.model.check_replies(&history)?;
        let (read, in_doubt) = (history.samples.len() * PAGE, self.model.in_doubt().len());
        anyhow::ensure!(
            read == items.len(),
            "only {read} items could be read back: {:?}",
            history.first_refusal
        );
        println!(
            "- right: the sampled replies, every row of the column, and a read of every item \
             ({in_doubt} refused likes left in doubt)"
        );
        Ok(())
    }
}
