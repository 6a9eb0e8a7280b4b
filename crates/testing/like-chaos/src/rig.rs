//! Private servers and two instances of each service, with a proxy on every link between them.

use std::{fs, path::PathBuf, slice};

use anyhow::{Context, Result, bail, ensure};
use lapin::{Channel, Connection, ConnectionProperties};
use like_testkit::{
    BrokerCluster, Installation, POSTS, Postgres, Proxy, RabbitMq, Redis, Service, Stores,
    Subscriber, wait_for,
};
use parking_lot::Mutex;

use crate::{
    fault::{Fault, Part},
    history::{ITEMS, PARTITIONS},
    large_sets, schema,
};

/// Services are numbered with the two like-api first.
pub const APIS: [usize; 2] = [0, 1];
pub const CONSUMERS: [usize; 2] = [2, 3];

pub struct Link {
    pub service: usize,
    pub store: Part,
    /// Which node of a RabbitMQ cluster it leads to.
    pub node: usize,
    pub proxy: Proxy,
}

enum Broker {
    Single(Box<RabbitMq>),
    Cluster(BrokerCluster),
}

impl Broker {
    async fn start(as_cluster: bool) -> Result<Self> {
        Ok(match as_cluster {
            true => Self::Cluster(BrokerCluster::start().await?),
            false => Self::Single(Box::new(RabbitMq::start().await?)),
        })
    }

    fn nodes(&self) -> &[RabbitMq] {
        match self {
            Self::Single(server) => slice::from_ref(&**server),
            Self::Cluster(cluster) => &cluster.nodes,
        }
    }
}

pub struct Rig {
    pub likes: Installation,
    pub links: Vec<Link>,
    pub redis: Redis,
    pub postgres: Postgres,
    broker: Broker,
    pub has_stories: bool,
    /// The logs of primaries that were replaced.
    pub earlier_redis_logs: String,
}

impl Rig {
    pub async fn start(has_stories: bool, has_cluster: bool) -> Result<Self> {
        // Frequent checkpoints keep the recovery after a kill short.
        let postgres = Postgres::start_with(&["checkpoint_timeout=30s"]);
        let (redis, broker, postgres) =
            tokio::try_join!(Redis::start(), Broker::start(has_cluster), postgres)?;
        let stores = Stores {
            redis_url: redis.url(),
            amqp_url: broker.nodes()[0].url(),
            database_url: postgres.url(),
        };
        let more_kinds = has_stories.then(schema::story_kind).unwrap_or_default();
        let likes = Installation::on(stores)
            .partitions(PARTITIONS.try_into()?)
            .setting(r#"idle_after = "1s""#)
            .setting(&format!("failover_margin = '{:?}'", Fault::MARGIN))
            .kinds(&format!("{POSTS}{}{more_kinds}", schema::NOTE_KIND))
            .tables(&format!(
                "CREATE TABLE posts (id bigint PRIMARY KEY, like_count bigint NOT NULL DEFAULT 0);
                 INSERT INTO posts (id) SELECT generate_series(0, {ITEMS} - 1); {}",
                schema::story_table()
            ))
            .apis(0)
            .consumers(0)
            .prepare()
            .await;
        let mut rig = Self {
            likes,
            links: Vec::new(),
            redis,
            postgres,
            broker,
            has_stories,
            earlier_redis_logs: String::new(),
        };
        for service in APIS.into_iter().chain(CONSUMERS) {
            rig.add_service(service).await?;
        }
        rig.likes.start().await;
        if has_stories {
            // The column must be the service's before it holds any count.
            rig.settle().await?;
            large_sets::stock(&rig.likes).await;
        }
        Ok(rig)
    }

    async fn add_service(&mut self, service: usize) -> Result<()> {
        let mut link = async |store, node, url: String| {
            let proxy = Proxy::to(&url).await?;
            let reached_by = (proxy.url(), proxy.address());
            self.links.push(Link {
                service,
                store,
                node,
                proxy,
            });
            anyhow::Ok(reached_by)
        };
        let mut hosts = Vec::new();
        for (node, server) in self.broker.nodes().iter().enumerate() {
            hosts.push(link(Part::RabbitMq, node, server.url()).await?.1);
        }
        let stores = Stores {
            redis_url: link(Part::Redis, 0, self.redis.url()).await?.0,
            amqp_url: BrokerCluster::url_of(hosts),
            database_url: link(Part::Postgres, 0, self.postgres.url()).await?.0,
        };
        if APIS.contains(&service) {
            self.likes.add_api(&stores);
        } else {
            self.likes.add_consumer(&stores);
        }
        Ok(())
    }

    /// The broker, or the first node of its cluster.
    pub fn rabbitmq(&mut self) -> &mut RabbitMq {
        match &mut self.broker {
            Broker::Single(server) => server,
            Broker::Cluster(cluster) => &mut cluster.nodes[0],
        }
    }

    pub fn cluster(&mut self) -> Result<&mut BrokerCluster> {
        match &mut self.broker {
            Broker::Single(_) => bail!("this run has no RabbitMQ cluster"),
            Broker::Cluster(cluster) => Ok(cluster),
        }
    }

    pub fn ledger_queue(&self) -> String {
        format!("{}.ledger", self.likes.namespace)
    }

    /// Collects every event. In a cluster its queue is replicated, as the manual advises.
    pub async fn subscribe(&self) -> Subscriber {
        let exchange = format!("{}.events", self.likes.namespace);
        match self.broker {
            Broker::Single(_) => self.likes.subscribe("#").await,
            Broker::Cluster(_) => {
                Subscriber::start_replicated(&self.likes.stores.amqp_url, &exchange, "#").await
            }
        }
    }

    pub fn service(&mut self, number: usize) -> &mut Service {
        self.likes
            .services()
            .nth(number)
            .expect("there are four services")
    }

    /// The proxies between a service and a store. `None` stands for all of them.
    pub fn proxies(
        &mut self,
        service: Option<usize>,
        store: Option<Part>,
    ) -> impl Iterator<Item = &mut Proxy> {
        let chosen = move |link: &&mut Link| {
            service.is_none_or(|service| service == link.service)
                && store.is_none_or(|store| store == link.store)
        };
        self.links
            .iter_mut()
            .filter(chosen)
            .map(|link| &mut link.proxy)
    }

    /// Every service's proxy to one node of the RabbitMQ cluster.
    pub fn proxies_to_node(&mut self, node: usize) -> impl Iterator<Item = &mut Proxy> {
        self.links
            .iter_mut()
            .filter(move |link| (link.store, link.node) == (Part::RabbitMq, node))
            .map(|link| &mut link.proxy)
    }

    /// The number of the service that plays this part now. It needs traffic.
    pub async fn find(&self, part: Part) -> Result<usize> {
        if part == Part::Consumer {
            return self.active_consumer().await;
        }
        let partitions = self.likes.api(0).client().status().await?.partitions;
        let leases = partitions
            .iter()
            .filter(|partition| partition.relayed_here)
            .count();
        let first_relays = 2 * leases > PARTITIONS;
        Ok(usize::from(first_relays != (part == Part::Relay)))
    }

    /// The consumer to which the broker is sending more than heartbeats and confirms.
    pub async fn active_consumer(&self) -> Result<usize> {
        const DELIVERIES: u64 = 10_000;
        let received = |service| {
            let links = self
                .links
                .iter()
                .filter(|link| (link.service, link.store) == (service, Part::RabbitMq));
            links
                .map(|link| link.proxy.bytes_from_server())
                .sum::<u64>()
        };
        let before = CONSUMERS.map(|service| (service, received(service)));
        wait_for("deliveries to a consumer", || async {
            let active = before
                .iter()
                .find(|&&(service, before)| received(service) > before + DELIVERIES);
            active.map(|&(service, _)| service)
        })
        .await
    }

    /// A channel straight to the broker. It lasts as long as the connection.
    pub async fn channel(&self) -> Result<(Connection, Channel)> {
        let connection =
            Connection::connect(&self.likes.stores.amqp_url, ConnectionProperties::default())
                .await?;
        let channel = connection.create_channel().await?;
        Ok((connection, channel))
    }

    /// Waits until nothing is left to do, and expects every service to run.
    pub async fn settle(&mut self) -> Result<()> {
        let last = Mutex::new(String::new());
        for api in APIS.map(|number| self.likes.api(number)) {
            let calm = || async {
                let status = api.client().status().await;
                *last.lock() = format!("{status:?}");
                status.ok().filter(|status| {
                    let has_sent_events = status.partitions.iter().all(|p| p.events_lag == Some(0));
                    status.settled && status.healthy && status.running_jobs == 0 && has_sent_events
                })
            };
            if let Err(error) = wait_for("a settled and healthy status", calm).await {
                bail!("{error}: {}", last.lock());
            }
        }
        ensure!(
            self.likes.services().all(Service::is_running),
            "a service ended by itself"
        );
        Ok(())
    }

    /// Copies every log to a directory that stays.
    pub fn keep_logs(&self) -> Result<PathBuf> {
        let directory = like_testkit::lasting_directory("likes-chaos-")?;
        let mut logs = vec![
            (
                "redis".to_owned(),
                self.earlier_redis_logs.clone() + &self.redis.log(),
            ),
            ("postgres".to_owned(), self.postgres.log()),
        ];
        for (number, node) in self.broker.nodes().iter().enumerate() {
            logs.push((format!("rabbitmq-{number}"), node.log()));
        }
        for (name, services) in [
            ("like-api", &self.likes.apis),
            ("counter-consumer", &self.likes.consumers),
        ] {
            logs.extend(
                (0..)
                    .zip(services)
                    .map(|(number, service)| (format!("{name}-{number}"), service.log())),
            );
        }
        for (name, log) in logs {
            fs::write(directory.join(format!("{name}.log")), log).context("cannot keep a log")?;
        }
        Ok(directory)
    }
}
