//! Starts one of the three systems on empty stores, and removes every trace of it afterwards.

use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result};
use clap::ValueEnum;
use like_testkit::{
    Api, Installation, POSTS, Port, Process, Servers, Setup, Signal, built_program, encode, toggle,
};
use like_wire::Status;
use tokio::sync::watch;

use crate::baseline::{self, Tuning};
use crate::column::Column;
use crate::load::{Edge, Endpoint, ITEMS, Ids, Load};
use crate::stock::Stock;
use crate::workload::Workload;

/// How long an erasure of users waits on purpose, after [`Deployment::shorten_margin`].
pub const ERASURE_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum System {
    Product,
    Table,
    Textbook,
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Product => "product",
            Self::Table => "table",
            Self::Textbook => "textbook",
        })
    }
}

pub struct Deployment {
    baselines: Vec<(&'static str, Process)>,
    _port: Option<Port>,
    /// For a baseline, only the table, the key and a place for logs.
    pub site: Installation,
    pub endpoint: Endpoint,
    ids: Ids,
}

impl Deployment {
    /// Returns once the system is ready and at rest, holding the workload's stock.
    pub async fn start(servers: &Servers, system: System, workload: &Workload) -> Result<Self> {
        let stock = workload.stock;
        let deployment = match system {
            System::Product => {
                let product = Self::product(servers).await;
                let likes = stock.edges().map(|edge| (edge, "like"));
                write_through_api(&product.site.api(0), likes).await;
                product
            }
            System::Table => {
                let mut table = Self::table(servers, Ids::Int, ITEMS, stock).await?;
                table.serve_table(workload.table).await?;
                table
            }
            System::Textbook => {
                let mut textbook = Self::baseline(servers, Ids::Int, ITEMS, stock).await?;
                baseline::stock_textbook(&servers.redis.url(), stock).await?;
                textbook.serve("textbook", workload.textbook).await?;
                textbook.spawn("textbook-consumer", workload.textbook)?;
                textbook
            }
        };
        deployment.tidy(stock).await;
        Ok(deployment)
    }

    /// One instance of each service, with default settings, holding no likes.
    pub async fn product(servers: &Servers) -> Self {
        Self::product_of(servers, POSTS, &Column::table()).await
    }

    /// The same with other kinds, and their business tables.
    pub async fn product_of(servers: &Servers, kinds: &str, tables: &str) -> Self {
        let setup = Installation::on(servers.stores());
        Self::product_from(setup.kinds(kinds).tables(tables), Ids::Int).await
    }

    /// The product as `setup` has it, which must be with these ids.
    pub async fn product_from(setup: Setup, ids: Ids) -> Self {
        let site = setup.start().await;
        Self {
            ids,
            baselines: Vec::new(),
            _port: None,
            endpoint: Endpoint {
                address: site.apis[0].address(),
                token: site.token.clone(),
            },
            site,
        }
    }

    /// Restarts like-api with [`ERASURE_WAIT`] as its `failover_margin`, so that an erasure of users
    /// is timed by its work.
    pub async fn shorten_margin(&mut self) {
        let margin = format!("{}s", ERASURE_WAIT.as_secs());
        for api in &mut self.site.apis {
            api.stop().await;
            api.env("LIKES_FAILOVER_MARGIN", &margin);
        }
        self.site.start().await;
    }

    /// The tables of the table baseline, which does not serve yet.
    pub async fn table(servers: &Servers, ids: Ids, posts: u32, stock: Stock) -> Result<Self> {
        let table = Self::baseline(servers, ids, posts, stock).await?;
        baseline::stock_table(&table.site.database, ids, stock).await?;
        Ok(table)
    }

    /// Starts the table baseline's process, in place of any that runs.
    pub async fn serve_table(&mut self, tuning: Tuning) -> Result<()> {
        self.baselines.clear();
        self.serve("table", tuning).await
    }

    async fn baseline(servers: &Servers, ids: Ids, posts: u32, stock: Stock) -> Result<Self> {
        let setup = Installation::on(servers.stores()).tables(&Column::table_of(ids, posts));
        let site = setup.apis(0).consumers(0).prepare().await;
        Column(&site.database).fill(stock).await?;
        let port = Port::reserve()?;
        Ok(Self {
            baselines: Vec::new(),
            endpoint: Endpoint {
                address: port.address(),
                token: site.token.clone(),
            },
            _port: Some(port),
            ids,
            site,
        })
    }

    fn spawn(&mut self, program: &'static str, tuning: Tuning) -> Result<&mut Process> {
        let mut stores = self.site.stores.clone();
        let schema = format!("-c search_path={}_app", self.site.namespace);
        stores.database_url += &format!("?options={}", encode(schema));
        let mut command = built_program("like-bench")?;
        command
            .args(["baseline", program, "--ids", self.ids.name()])
            .args(tuning.to_string().split(' '))
            .envs(stores.variables("LIKES_"))
            .env("LIKES_LISTEN", self.endpoint.address.to_string())
            .env("LIKES_TOKEN", &self.endpoint.token);
        let log = self.site.directory().join(format!("{program}.log"));
        let process = Process::logged(&mut command, &log, Signal::SIGKILL)?;
        Ok(&mut self.baselines.push_mut((program, process)).1)
    }

    async fn serve(&mut self, program: &'static str, tuning: Tuning) -> Result<()> {
        let api = Api::new(format!("http://{}", self.endpoint.address), None);
        let process = self.spawn(program, tuning)?;
        let ready = process.wait_until(program, || api.is_ok("/readyz")).await;
        ready.inspect_err(|_| self.print_logs())
    }

    /// Starts the product afresh on an empty Redis, so that every item is cold.
    pub async fn start_cold(&mut self, servers: &Servers) -> Result<()> {
        self.site.stop().await;
        servers.redis.command::<()>(&["FLUSHALL", "SYNC"]).await?;
        self.site.start().await;
        Ok(())
    }

    /// A load with the system's ids, spread over all its instances.
    pub fn load(&self, connections: usize, duration: Duration) -> Load {
        let instances: Vec<_> = self.site.apis.iter().map(|api| api.address()).collect();
        Load {
            ids: self.ids,
            balancer: (instances.len() > 1).then(|| watch::channel(instances).1),
            ..Load::new(self.endpoint.clone(), connections, duration)
        }
    }

    /// Leaves Postgres no work from the set-up that it would otherwise do during the run.
    pub async fn tidy(&self, stock: Stock) {
        // Empty tables stay unanalysed, as they are in a new installation.
        let tables = if stock == Stock::EMPTY { "posts" } else { "" };
        self.site.sql(&format!("VACUUM ANALYZE {tables}")).await;
        self.site.sql("CHECKPOINT").await;
    }

    /// The names and ids of the system's own processes.
    pub fn processes(&self) -> Vec<(&'static str, u32)> {
        let apis = self.site.apis.iter().map(|api| ("like-api", api.pid()));
        let consumers = (self.site.consumers.iter()).map(|one| ("counter-consumer", one.pid()));
        let baselines = self.baselines.iter().map(|(name, one)| (*name, one.pid()));
        apis.chain(consumers).chain(baselines).collect()
    }

    /// Prints the end of each process's log.
    pub fn print_logs(&self) {
        let entries = fs::read_dir(self.site.directory()).into_iter().flatten();
        for path in entries.flatten().map(|entry| entry.path()) {
            if path.extension().is_some_and(|extension| extension == "log") {
                let log = fs::read_to_string(&path).unwrap_or_default();
                eprintln!("---- {} ----", path.display());
                for line in log.lines().skip(log.lines().count().saturating_sub(20)) {
                    eprintln!("{line}");
                }
            }
        }
    }

    pub async fn remove(mut self, servers: &Servers) -> Result<()> {
        self.baselines.clear();
        self.site.stop().await;
        let namespace = &self.site.namespace;
        let drop_schemas = format!("DROP SCHEMA IF EXISTS {namespace}, {namespace}_app CASCADE");
        self.site.sql(&drop_schemas).await;
        self.site.database.close().await;
        servers.redis.command::<()>(&["FLUSHALL", "SYNC"]).await?;

        let broker =
            lapin::Connection::connect(&servers.rabbitmq.url(), Default::default()).await?;
        let channel = broker.create_channel().await?;
        for queue in [format!("{namespace}.ledger"), baseline::QUEUE.into()] {
            channel
                .queue_delete(queue.into(), Default::default())
                .await?;
        }
        Ok(broker.close(200, "".into()).await?)
    }
}

pub async fn status(api: &Api) -> Result<Status> {
    Ok(serde_json::from_value(api.status().await)?)
}

/// The series of how many queries have looked up cold or partial items.
pub const LOOKUPS: &str = "likes_batch_size_count{queue=\"lookup\"}";

/// The value of one series of the first instance's metrics.
pub async fn counter(site: &Installation, series: &str) -> Result<u64> {
    let metrics = site.api(0).get("/metrics").await.text;
    let value = metrics.lines().find_map(|line| line.strip_prefix(series));
    Ok(value
        .with_context(|| format!("no {series}"))?
        .trim()
        .parse()?)
}

/// Turns rankings on by this edit of the configuration, and waits until the past is counted.
pub fn rank(site: &Installation, from: &str, to: &str) -> Result<()> {
    site.edit_config(from, to);
    let migrate = site.likectl(&["migrate"]).output()?;
    anyhow::ensure!(migrate.status.success(), "likectl migrate: {migrate:?}");
    Ok(())
}

/// An item that is written from its first like on is resident, however large.
pub async fn write_through_api(api: &Api, edges: impl Iterator<Item = (Edge, &str)>) {
    let write =
        |(edge, action): (Edge, _)| toggle(&format!("post.{action}"), edge.item, edge.user, true);
    api.write_all(edges.map(write)).await;
    api.settle().await;
}
