//! Answers a read as of one instant: from Redis, and from the ledger for what Redis does not hold.

use like_core::{Item, Version};
use like_events::Id;
use like_redis::Reading;

use super::{Serving, join};
use crate::{
    batch::{Found, ReadJob},
    metrics::METRICS,
    residency::{Lookup, Purpose},
    unavailable::Unavailable,
};

/// What the ledger had of some of a read's items, each in its place.
struct Stored {
    position: Version,
    readings: Vec<Option<Reading>>,
}

impl Serving {
    pub async fn read(
        &self,
        items: Vec<Item>,
        user: Option<Id>,
    ) -> Result<Vec<Reading>, Unavailable> {
        let found = self.read_redis(items, &user).await?;
        match found.readings.iter().map(|held| held.reading()).collect() {
            Some(readings) => Ok(readings),
            None => Box::pin(self.read_the_rest(found, user)).await,
        }
    }

    async fn read_redis(&self, items: Vec<Item>, user: &Option<Id>) -> Result<Found, Unavailable> {
        let job = |reply| ReadJob {
            items,
            user: user.clone(),
            ends: Vec::new(),
            reply,
        };
        join(&self.reads, job).await
    }

    async fn read_the_rest(
        &self,
        mut found: Found,
        user: Option<Id>,
    ) -> Result<Vec<Reading>, Unavailable> {
        loop {
            let (stored, last_change) = self.read_ledger(&found, &user).await?;
            // With later writes in it, a user might show in two sets of a group, or in none. Redis
            // has those writes too, and all that it still does not hold is as the ledger had it.
            if last_change > found.head {
                found = self.read_redis(found.items, &user).await?;
            }
            if let Some(readings) = combine(&found, &stored) {
                return Ok(readings);
            }
        }
    }

    /// Also returns the version of the last change to any of those items.
    async fn read_ledger(
        &self,
        found: &Found,
        user: &Option<Id>,
    ) -> Result<(Stored, Version), Unavailable> {
        let open = || (0..found.items.len()).filter(|&at| found.readings[at].reading().is_none());
        let edges: Vec<_> = open()
            .map(|at| (found.items[at].clone(), user.clone()))
            .collect();
        METRICS.cold_reads.inc_by(edges.len() as u64);
        let lookup = |reply| Lookup {
            edges,
            tallies: Vec::new(),
            purpose: Purpose::Read,
            reply,
        };
        let looked = join(&self.lookups, lookup).await?;
        if looked.position < found.floor {
            return Err(Unavailable::Ledger);
        }
        let (mut readings, mut last_change) = (vec![None; found.items.len()], 0);
        for (at, finding) in open().zip(looked.findings) {
            readings[at] = Some(finding.reading);
            last_change = last_change.max(finding.version);
        }
        let position = looked.position;
        Ok((Stored { position, readings }, last_change))
    }
}

/// `None` if the two do not make a whole answer.
fn combine(found: &Found, stored: &Stored) -> Option<Vec<Reading>> {
    let pairs = found.readings.iter().zip(&stored.readings);
    let readings = pairs.map(|(held, reading)| {
        held.reading().or_else(|| {
            let Reading { count, active } = reading.filter(|_| stored.position >= found.floor)?;
            let count = held.count().unwrap_or(count);
            Some(Reading { count, active })
        })
    });
    readings.collect()
}
