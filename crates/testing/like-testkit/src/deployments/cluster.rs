//! A Redis Cluster of three primaries, the first with a replica.

use anyhow::Result;

use super::{Authority, GuardedRedis, PASSWORD};
use crate::port::Port;

const SLOTS: [[&str; 2]; 3] = [["0", "5460"], ["5461", "10922"], ["10923", "16383"]];

pub struct Cluster {
    /// The three primaries, then the replica.
    pub nodes: Vec<GuardedRedis>,
    _buses: Vec<Port>,
}

impl Cluster {
    /// Returns once every slot is served and a failover is possible.
    pub async fn start(tls: Option<&Authority>) -> Result<Self> {
        let (mut nodes, mut buses) = (Vec::<GuardedRedis>::new(), Vec::new());
        for number in 0..=SLOTS.len() {
            let bus = buses.push_mut(Port::reserve()?).to_string();
            let args = format!(
                "--cluster-enabled yes --cluster-port {bus} --cluster-node-timeout 2000 \
                 --cluster-replica-validity-factor 0 --repl-ping-replica-period 1"
            );
            let args: Vec<&str> = args.split(' ').collect();
            let node = GuardedRedis::start(PASSWORD, tls, &args).await?;
            let epoch = (number + 1).to_string();
            node.command::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &epoch])
                .await?;
            if let Some([first, last]) = SLOTS.get(number) {
                node.command::<()>(&["CLUSTER", "ADDSLOTSRANGE", first, last])
                    .await?;
            }
            let port = node.port().to_string();
            for earlier in &nodes {
                let meet = ["CLUSTER", "MEET", "127.0.0.1", &port, &bus];
                earlier.command::<()>(&meet).await?;
            }
            nodes.push(node);
        }
        for node in &nodes {
            node.wait_to_say(&["CLUSTER", "INFO"], "cluster_state:ok")
                .await?;
        }
        let (primary, replica) = (id(&nodes[0]).await?, &nodes[SLOTS.len()]);
        replica
            .command::<()>(&["CLUSTER", "REPLICATE", &primary])
            .await?;
        replica.wait_to_replicate().await?;
        for node in &nodes {
            node.wait_to_say(&["CLUSTER", "NODES"], &format!("slave {primary}"))
                .await?;
        }
        Ok(Self {
            nodes,
            _buses: buses,
        })
    }

    pub fn url(&self) -> String {
        GuardedRedis::url_of(&self.nodes, "+cluster")
    }

    /// Starts to move the slot of `key` between two primaries that have no TLS.
    pub async fn migrate(&self, key: &str, from: usize, to: usize) -> Result<Migration<'_>> {
        let (from, to) = (&self.nodes[from], &self.nodes[to]);
        let slot: u16 = from.command(&["CLUSTER", "KEYSLOT", key]).await?;
        let slot = slot.to_string();
        let migration = Migration { from, to, slot };
        migration.set_slot(to, "IMPORTING", from).await?;
        migration.set_slot(from, "MIGRATING", to).await?;
        Ok(migration)
    }
}

async fn id(node: &GuardedRedis) -> Result<String> {
    node.command(&["CLUSTER", "MYID"]).await
}

/// The steps of `redis-cli --cluster reshard`, one key at a time.
pub struct Migration<'a> {
    from: &'a GuardedRedis,
    to: &'a GuardedRedis,
    slot: String,
}

impl Migration<'_> {
    /// Moves a key. With none left it hands the slot over, and returns false.
    pub async fn step(&self) -> Result<bool> {
        let list = ["CLUSTER", "GETKEYSINSLOT", &self.slot, "1"];
        let Some(key) = self.from.command::<Vec<String>>(&list).await?.pop() else {
            self.set_slot(self.to, "NODE", self.to).await?;
            self.set_slot(self.from, "NODE", self.to).await?;
            return Ok(false);
        };
        let port = self.to.port().to_string();
        let target = ["MIGRATE", "127.0.0.1", &port, &key, "0", "60000"];
        let migrate = [&target[..], &["AUTH", PASSWORD]].concat();
        self.from.command::<()>(&migrate).await?;
        Ok(true)
    }

    async fn set_slot(&self, on: &GuardedRedis, state: &str, other: &GuardedRedis) -> Result<()> {
        on.command(&["CLUSTER", "SETSLOT", &self.slot, state, &id(other).await?])
            .await
    }
}
