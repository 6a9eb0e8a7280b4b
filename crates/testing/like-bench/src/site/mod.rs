//! One of the three systems, running on empty stores, with a model that follows every load sent
//! to it.

mod checks;
mod fill;
mod layout;

use std::net::SocketAddr;
use std::time::Duration;
use std::{env, fs, process::Command};

use anyhow::{Context, Result};
use like_testkit::{Api, Installation, Port, Process, Redis, Servers, Signal};
use tokio::sync::watch;

use crate::baseline::{self, Settings, Tuning};
use crate::input::{Requests, Stock, Traffic};
use crate::load::{Load, OnRefusal};
use crate::model::Model;
use crate::usage::{self, ByProgram, PEAK_RSS};
pub use fill::without_indexes;
pub use layout::{Action, Fill, Layout, System};

pub struct Site {
    baselines: Vec<(&'static str, Process)>,
    baseline_port: Port,
    tuning: Option<Tuning>,
    /// For a baseline, this has only the table, the key and a place for logs.
    pub app: Installation,
    pub system: System,
    pub layout: Layout,
    pub model: Model,
    /// The instances that take new connections.
    pub rotation: watch::Sender<Vec<SocketAddr>>,
    /// The configuration file as it was at the start.
    pub config: String,
    /// The seed of the last stream of requests.
    pub seed: u64,
    stores: Vec<(&'static str, u32)>,
    is_removed: bool,
}

impl Site {
    /// Returns once the system is at rest and holds the layout's stock. A baseline gets `tuning`.
    pub async fn start(
        servers: &mut Servers,
        system: System,
        layout: &Layout,
        tuning: Tuning,
    ) -> Result<Self> {
        let mut setup = layout.apply(Installation::on(servers.stores()));
        if system != System::Product {
            setup = setup.apis(0).consumers(0);
        }
        let (app, port) = (setup.start().await, Port::reserve()?);
        let addresses = match system {
            System::Product => app.apis.iter().map(|api| api.address()).collect(),
            _ => vec![port.address()],
        };
        let mut site = Self {
            baselines: Vec::new(),
            baseline_port: port,
            tuning: None,
            config: fs::read_to_string(app.config_path())?,
            app,
            system,
            layout: layout.clone(),
            model: Model::new(Stock::EMPTY, layout.posts, layout.ids),
            rotation: watch::Sender::new(addresses),
            seed: 0,
            stores: Vec::new(),
            is_removed: false,
        };
        site.fill(servers, tuning).await?;
        let pids = [
            servers.redis.pid(),
            servers.rabbitmq.pid(),
            servers.postgres.pid(),
        ];
        let names = ["Redis", "RabbitMQ", "Postgres"].into_iter();
        site.stores = names.zip(pids.into_iter().flatten()).collect();
        Ok(site)
    }

    pub async fn product(servers: &mut Servers, layout: &Layout) -> Result<Self> {
        Self::start(servers, System::Product, layout, Tuning::default()).await
    }

    /// Starts a baseline's processes, unless they already run with these settings.
    pub async fn serve_baseline(&mut self, tuning: Tuning) -> Result<()> {
        let programs: &[&'static str] = match self.system {
            _ if self.tuning == Some(tuning) => return Ok(()),
            System::Product => return Ok(()),
            System::Table => &["table"],
            System::Textbook => &["textbook", "textbook-consumer"],
        };
        self.baselines = Vec::new();
        self.tuning = Some(tuning);
        let (api, stores) = (self.api(), &self.app.stores);
        for &program in programs {
            let settings = serde_json::to_string(&Settings {
                program: program.into(),
                listen: self.baseline_port.address(),
                key: self.app.token.clone(),
                database_url: self.app.finding_tables(&stores.database_url),
                redis_url: stores.redis_url.clone(),
                amqp_url: stores.amqp_url.clone(),
                ids: self.layout.ids,
                tuning,
            })?;
            let mut command = Command::new(env::current_exe()?);
            command.arg("baseline").env("LIKES_BASELINE", settings);
            let log = self.app.directory().join(format!("{program}.log"));
            let mut process = Process::logged(&mut command, &log, Signal::SIGKILL)?;
            process.wait_until(program, || api.is_ok("/readyz")).await?;
            self.baselines.push((program, process));
        }
        Ok(())
    }

    /// Restarts each like-api with this configuration file.
    pub async fn restart_apis(&mut self, config: String) -> Result<()> {
        fs::write(self.app.config_path(), config)?;
        for api in &mut self.app.apis {
            api.stop().await;
        }
        self.app.start().await;
        Ok(())
    }

    /// Restarts each like-api with one more top-level setting than it had at the start.
    pub async fn restart_with(&mut self, setting: &str) -> Result<()> {
        let config = format!("{setting}\n{}", self.config);
        self.restart_apis(config).await
    }

    /// Starts the product afresh on an empty Redis, so that every item is cold.
    pub async fn restart_cold(&mut self) -> Result<()> {
        self.app.stop().await;
        redis::<()>(&self.app, "FLUSHALL SYNC").await?;
        self.app.start().await;
        Ok(())
    }

    /// A caller of the first instance in rotation.
    pub fn api(&self) -> Api {
        let address = self.rotation.borrow()[0];
        match self.app.apis.iter().find(|api| api.address() == address) {
            Some(instance) => instance.api(),
            None => Api::new(format!("http://{address}"), Some(&self.app.token)),
        }
    }

    /// A closed loop over all instances in rotation, which goes on after a refusal.
    pub fn load(&self, connections: usize, duration: Duration) -> Load {
        Load {
            addresses: self.rotation.subscribe(),
            connections_opened: 0.into(),
            ids: self.layout.ids,
            key: self.app.token.clone(),
            tokens: Default::default(),
            connections,
            rate: None,
            duration,
            on_refusal: OnRefusal::Continue,
            sample_every: 32,
        }
    }

    /// An open loop on up to 256 connections, which sends a refused request again.
    pub fn steady_load(&self, rate: f64, duration: Duration) -> Load {
        Load {
            rate: Some(rate),
            on_refusal: OnRefusal::Retry,
            ..self.load(256, duration)
        }
    }

    /// A stream that no earlier load has had.
    pub fn requests(&mut self, traffic: Traffic) -> Requests {
        self.seed += 1;
        traffic.requests(self.layout.stock, self.seed)
    }

    fn processes(&self) -> impl Iterator<Item = (&'static str, u32)> {
        let apis = self.app.apis.iter().map(|api| ("like-api", api.pid()));
        let consumers = (self.app.consumers.iter()).map(|one| ("counter-consumer", one.pid()));
        let baselines = self.baselines.iter().map(|(name, one)| (*name, one.pid()));
        apis.chain(consumers).chain(baselines)
    }

    /// The seconds of CPU that the system and its stores have used, less an earlier reading.
    pub fn cpu_since(&self, earlier: &ByProgram) -> ByProgram {
        let all = Vec::from_iter(self.processes().chain(self.stores.clone()));
        usage::cpu_since(&all, earlier)
    }

    /// The most memory that any one process of each of the system's programs has held, in MB.
    pub fn peak_memory(&self) -> ByProgram {
        let mut peaks = ByProgram::new();
        for (name, pid) in self.processes() {
            let peak = peaks.entry(name).or_default();
            *peak = usage::megabytes(pid, PEAK_RSS).max(*peak);
        }
        peaks
    }

    /// The value of one series of the first instance's metrics.
    pub async fn metric(&self, series: &str) -> Result<u64> {
        let metrics = self.api().get("/metrics").await.text;
        let value = metrics.lines().find_map(|line| line.strip_prefix(series));
        Ok(value.context(format!("no {series}"))?.trim().parse()?)
    }

    /// Stops the system and removes every trace of it from the stores.
    pub async fn remove(mut self) -> Result<()> {
        self.baselines.clear();
        self.app.stop().await;
        let (app, name) = (&self.app, &self.app.namespace);
        let drop_schemas = format!("DROP SCHEMA IF EXISTS {name}, {name}_app CASCADE");
        app.sql(&drop_schemas).await;
        app.database.close().await;
        redis::<()>(&self.app, "FLUSHALL SYNC").await?;
        let broker = lapin::Connection::connect(&app.stores.amqp_url, Default::default()).await?;
        let channel = broker.create_channel().await?;
        for queue in [format!("{name}.ledger").into(), baseline::QUEUE.into()] {
            channel.queue_delete(queue, Default::default()).await?;
        }
        self.is_removed = true;
        Ok(broker.close(200, "".into()).await?)
    }
}

/// A site that was not removed has failed, so the end of each of its logs is printed.
impl Drop for Site {
    fn drop(&mut self) {
        let entries = fs::read_dir(self.app.directory()).into_iter().flatten();
        for path in entries.flatten().map(|entry| entry.path()) {
            if !self.is_removed && path.extension() == Some("log".as_ref()) {
                let log = fs::read_to_string(&path).unwrap_or_default();
                let lines = Vec::from_iter(log.lines());
                let tail = lines[lines.len().saturating_sub(20)..].join("\n");
                eprintln!("---- {} ----\n{tail}", path.display());
            }
        }
    }
}

/// Sends the installation's Redis one command, whose words are separated by spaces.
pub async fn redis<T: redis::FromRedisValue>(app: &Installation, command: &str) -> Result<T> {
    Redis::command_to(&app.stores.redis_url, &Vec::from_iter(command.split(' '))).await
}

/// A figure from Redis's `INFO memory`, in bytes.
pub async fn redis_memory(app: &Installation, field: &str) -> Result<f64> {
    let info: redis::InfoDict = redis(app, "INFO memory").await?;
    info.get(field).context("Redis hides its memory")
}

/// A key of the first partition's epoch, such as its `outbox`.
pub async fn redis_key(app: &Installation, name: &str) -> String {
    let epoch = &app.api(0).status().await["partitions"][0]["epoch"];
    format!("{}:{{0}}:{epoch}:{name}", app.namespace)
}
