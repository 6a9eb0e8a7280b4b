//! A RabbitMQ cluster of three nodes, with a proxy on every link between them.

use anyhow::{Context, Result};

use crate::proxy::Proxy;
use crate::servers::{Membership, RabbitMq};
use crate::wait::{START_PATIENCE, wait_up_to};

const NODES: usize = 3;
/// What the manual advises for a cluster.
const CONFIG: &str = "cluster_partition_handling = pause_minority\nnet_ticktime = 15\n";

pub struct BrokerCluster {
    pub nodes: Vec<RabbitMq>,
    links: Vec<Link>,
}

/// Carries the connections that one node opens to another.
struct Link {
    ends: [usize; 2],
    proxy: Proxy,
}

impl BrokerCluster {
    pub async fn start() -> Result<Self> {
        let mut cluster = Self::start_first_node().await?;
        cluster.start_other_nodes().await?;
        Ok(cluster)
    }

    /// The other nodes have their addresses, but are neither running nor members yet.
    pub async fn start_first_node() -> Result<Self> {
        let nodes = (0..NODES).map(|_| RabbitMq::stopped());
        let mut nodes = nodes.collect::<Result<Vec<_>>>()?;
        let (mut links, cookie) = (Vec::new(), uuid::Uuid::new_v4().simple().to_string());
        for from in 0..NODES {
            let mut peers = Vec::new();
            for to in (0..NODES).filter(|&to| to != from) {
                let address = nodes[to].distribution_address();
                let proxy = Proxy::to(&format!("erlang://{address}")).await?;
                peers.push((name(to), proxy.address().port()));
                links.push(Link {
                    ends: [from, to],
                    proxy,
                });
            }
            nodes[from].set_membership(Membership {
                name: name(from),
                cookie: cookie.clone(),
                peers,
            });
            nodes[from].set_config(&config(from));
        }
        nodes[0].start_again().await?;
        Ok(Self { nodes, links })
    }

    /// Each joins the first node as it starts.
    pub async fn start_other_nodes(&mut self) -> Result<()> {
        for node in &mut self.nodes[1..] {
            node.start_again().await?;
        }
        Ok(())
    }

    /// An `amqp_url` that names every node.
    pub fn url(&self) -> String {
        Self::url_of(self.nodes.iter().map(RabbitMq::address))
    }

    /// An `amqp_url` that names these hosts, such as a proxy for each node.
    pub fn url_of(hosts: impl IntoIterator<Item = impl ToString>) -> String {
        let hosts: Vec<_> = hosts.into_iter().map(|host| host.to_string()).collect();
        format!("amqp://guest:guest@{}/%2f", hosts.join(","))
    }

    /// The nodes that have a replica of a quorum queue.
    pub async fn replicas(&self, queue: &str) -> Result<Vec<usize>> {
        self.replicas_with(queue, "").await
    }

    pub async fn leader(&self, queue: &str) -> Result<usize> {
        let leader = self.replicas_with(queue, "leader").await?.pop();
        leader.with_context(|| format!("{queue} has no leader"))
    }

    /// The replicas of a queue whose row in `quorum_status` has this text. `list_queues` would not
    /// do: it has every node connect to the tool, which only the first node's port mapper knows.
    async fn replicas_with(&self, queue: &str, text: &str) -> Result<Vec<usize>> {
        let ask = ["quorum_status", queue];
        let table = self.nodes[0].run_tool("rabbitmq-queues", &ask).await?;
        let rows: String = table.lines().filter(|row| row.contains(text)).collect();
        let is_named = |&node: &usize| rows.contains(&format!("{}@", name(node)));
        Ok((0..NODES).filter(is_named).collect())
    }

    /// Lets nothing pass between a node and its peers. Its clients still reach it.
    pub fn silence_peers(&mut self, node: usize) {
        self.links_of(node).for_each(|proxy| proxy.silence());
    }

    /// Closes a node's connections to its peers, and waits until it has therefore paused itself.
    pub async fn cut_from_peers(&mut self, node: usize) -> Result<()> {
        // Both peers go at one moment, or the nodes would see a partial partition.
        self.silence_peers(node);
        for proxy in self.links_of(node) {
            proxy.cut().await;
        }
        self.wait_until_serving(node, false).await
    }

    /// Undoes a cut or a silence, and waits until the node takes clients.
    pub async fn rejoin(&mut self, node: usize) -> Result<()> {
        for proxy in self.links_of(node) {
            proxy.restore().await?;
        }
        self.wait_until_serving(node, true).await
    }

    async fn wait_until_serving(&self, node: usize, serving: bool) -> Result<()> {
        let step = if serving { "serve" } else { "pause" };
        let what = format!("{} to {step}", name(node));
        wait_up_to(START_PATIENCE, &what, || async {
            (self.nodes[node].is_serving().await == serving).then_some(())
        })
        .await
    }

    fn links_of(&mut self, node: usize) -> impl Iterator<Item = &mut Proxy> {
        let links = self.links.iter_mut();
        links.filter_map(move |link| link.ends.contains(&node).then_some(&mut link.proxy))
    }
}

fn name(node: usize) -> String {
    format!("rabbit{node}")
}

fn config(node: usize) -> String {
    if node == 0 {
        return CONFIG.to_owned();
    }
    format!(
        "{CONFIG}cluster_formation.peer_discovery_backend = classic_config\n\
         cluster_formation.classic_config.nodes.1 = {}@localhost\n\
         cluster_formation.classic_config.nodes.2 = {}@localhost\n",
        name(0),
        name(node)
    )
}
