//! Faults of one node of a RabbitMQ cluster.

use anyhow::Result;
use rand::Rng;
use tokio::time::sleep;

use super::{Injection, interrupt_store};
use crate::fault::{Fault, NodeFault, Part};

impl Injection<'_> {
    pub(super) async fn fail_node(&mut self, fault: NodeFault) -> Result<()> {
        let (queue, length) = (self.rig.ledger_queue(), self.length);
        let cluster = self.rig.cluster()?;
        let node = match self.random.random_bool(0.6) {
            true => cluster.leader(&queue).await?,
            false => self.random.random_range(0..cluster.nodes.len()),
        };
        let rig = self.strike();
        match fault {
            NodeFault::Killed => {
                let node = &mut rig.cluster()?.nodes[node];
                interrupt_store(node, Fault::Kill(Part::RabbitMq), length).await
            }
            NodeFault::Frozen => {
                let node = &mut rig.cluster()?.nodes[node];
                interrupt_store(node, Fault::Pause(Part::RabbitMq), length).await
            }
            NodeFault::CutFromServices => {
                rig.proxies_to_node(node).for_each(|proxy| proxy.silence());
                sleep(length).await;
                for proxy in rig.proxies_to_node(node) {
                    proxy.cut().await;
                    proxy.restore().await?;
                }
                Ok(())
            }
            NodeFault::CutFromPeers { silent } => {
                let cluster = rig.cluster()?;
                match silent {
                    true => cluster.silence_peers(node),
                    false => cluster.cut_from_peers(node).await?,
                }
                sleep(length).await;
                cluster.rejoin(node).await
            }
        }
    }
}
