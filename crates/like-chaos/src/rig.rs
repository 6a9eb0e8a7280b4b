//! Private servers and two instances of each service, with a proxy on every link between them.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use lapin::{Channel, Connection, ConnectionProperties};
use like_testkit::{
    Installation, POSTS, Postgres, Proxy, RabbitMq, Redis, Servers, Service, Stores, wait_for,
};
use parking_lot::Mutex;

use crate::{
    fault::Part,
    history::{ITEMS, PARTITIONS},
    stories,
};

/// Services are numbered with the two like-api first.
pub const APIS: [usize; 2] = [0, 1];
const CONSUMERS: [usize; 2] = [2, 3];

pub struct Link {
    pub service: usize,
    pub store: Part,
    pub proxy: Proxy,
}

pub struct Rig {
    pub likes: Installation,
    pub links: Vec<Link>,
    pub servers: Servers,
    pub has_stories: bool,
    /// The logs of primaries that were replaced.
    pub earlier_redis_logs: String,
}

impl Rig {
    pub async fn start(has_stories: bool) -> Result<Self> {
        // Frequent checkpoints keep the recovery after a kill short.
        let postgres = Postgres::start_with(&["checkpoint_timeout=30s"]);
        let (redis, rabbitmq, postgres) =
            tokio::try_join!(Redis::start(), RabbitMq::start(), postgres)?;
        let servers = Servers {
            redis,
            rabbitmq,
            postgres,
        };
        let more_kinds = has_stories.then(stories::kinds).unwrap_or_default();
        let mut likes = Installation::on(servers.stores())
            .partitions(PARTITIONS.try_into()?)
            .setting(r#"idle_after = "1s""#)
            .kinds(&format!("{POSTS}{more_kinds}"))
            .tables(&format!(
                "CREATE TABLE posts (id bigint PRIMARY KEY, like_count bigint NOT NULL DEFAULT 0);
                 INSERT INTO posts (id) SELECT generate_series(0, {ITEMS} - 1); {}",
                stories::table()
            ))
            .apis(0)
            .consumers(0)
            .prepare()
            .await;

        let mut links = Vec::new();
        for service in APIS.into_iter().chain(CONSUMERS) {
            let mut link = async |store, url: String| {
                let proxy = Proxy::to(&url).await?;
                anyhow::Ok(
                    links
                        .push_mut(Link {
                            service,
                            store,
                            proxy,
                        })
                        .proxy
                        .url(),
                )
            };
            let stores = Stores {
                redis_url: link(Part::Redis, servers.redis.url()).await?,
                amqp_url: link(Part::RabbitMq, servers.rabbitmq.url()).await?,
                database_url: link(Part::Postgres, servers.postgres.url()).await?,
            };
            if APIS.contains(&service) {
                likes.add_api(&stores);
            } else {
                likes.add_consumer(&stores);
            }
        }
        likes.start().await;
        Ok(Self {
            likes,
            links,
            servers,
            has_stories,
            earlier_redis_logs: String::new(),
        })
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
        let connection = Connection::connect(
            &self.servers.rabbitmq.url(),
            ConnectionProperties::default(),
        )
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
                status
                    .ok()
                    .filter(|status| status.settled && status.healthy && status.running_jobs == 0)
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
                self.earlier_redis_logs.clone() + &self.servers.redis.log(),
            ),
            ("rabbitmq".to_owned(), self.servers.rabbitmq.log()),
            ("postgres".to_owned(), self.servers.postgres.log()),
        ];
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
