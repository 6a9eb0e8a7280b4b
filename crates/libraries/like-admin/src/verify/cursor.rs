//! How far a phase has come in its list of items, and in the edges of one large item.

use like_core::{ActionName, Item, Version};
use like_events::Id;
use like_ledger::{AuditStore, EdgeScan, LedgerError, ScannedItem};
use serde::{Deserialize, Serialize};

/// Callers hold this as JSON and may pass it to another version, so its names must not change.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Cursor {
    /// Where the listing continues. It is `None` before the listing starts and after it ends.
    pub after: Option<String>,
    /// The epoch whose keys are being listed.
    pub epoch: Version,
    /// The items that have been listed but not yet compared, in order.
    pub queue: Vec<Item>,
    /// What earlier pages read of the first item in the queue.
    begun: Option<Begun>,
    /// How many rows so far hold a count, and how many of them a take-over would set to zero.
    #[serde(default)]
    pub non_zero_rows: u64,
    #[serde(default)]
    pub zeroed_rows: u64,
}

#[derive(Debug, Serialize, Deserialize)]
struct Begun {
    last_user: String,
    edges: i64,
    version: Version,
}

/// What one page read of an item.
#[derive(Debug)]
pub struct Part {
    pub item: Item,
    pub counted: ScannedItem,
    pub extent: Extent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// The next page has more of it.
    More,
    /// The last of several pages. It has their total of edges, unless the item changed meanwhile.
    Rest(Option<i64>),
}

impl Part {
    /// How many edges the item has, if that is known.
    pub fn edges(&self) -> Option<i64> {
        match self.extent {
            Extent::Whole => Some(self.counted.edges),
            Extent::More => None,
            Extent::Rest(edges) => edges,
        }
    }
}

impl Cursor {
    pub fn is_over(&self) -> bool {
        self.after.is_none() && self.queue.is_empty()
    }

    pub fn is_within(&self, actions: &[ActionName]) -> bool {
        self.queue.iter().all(|item| actions.contains(&item.action))
    }

    /// Skips the remaining edges of an item that has been read in part.
    pub fn skip_rest(&mut self) {
        if self.begun.take().is_some() && !self.queue.is_empty() {
            self.queue.remove(0);
        }
    }

    /// Reads up to `limit` edges from the front of the queue, and says at which position.
    pub async fn read(
        &mut self,
        store: &AuditStore,
        limit: i64,
        partition: Option<u16>,
    ) -> Result<(EdgeScan, Vec<Part>), LedgerError> {
        let Some(run) = self.queue.chunk_by(|a, b| a.action == b.action).next() else {
            return Ok(Default::default());
        };
        let ids: Vec<Id> = run.iter().map(|item| item.id.clone()).collect();
        let after = self.begun.as_ref().map_or("", |begun| &begun.last_user);
        let mut scan = (store.scan_edges(&run[0].action, &ids, after, limit, partition)).await?;
        let parts = self.advance(std::mem::take(&mut scan.items), limit);
        Ok((scan, parts))
    }

    /// An item that does not fit within the limit is left for the next page. Only the first item of
    /// a page is ever read in parts.
    fn advance(&mut self, counted: Vec<ScannedItem>, mut room: i64) -> Vec<Part> {
        let mut parts = Vec::new();
        for (item, counted) in self.queue.iter().cloned().zip(counted) {
            room -= counted.edges;
            if room == 0 && !parts.is_empty() {
                break;
            }
            let begun = self.begun.take();
            let before = begun.as_ref().map_or(0, |begun| begun.edges);
            let edges = before.saturating_add(counted.edges);
            let extent = match begun {
                _ if room == 0 => {
                    self.begun = Some(Begun {
                        last_user: counted.last_user.clone(),
                        edges,
                        version: begun.map_or(counted.version, |begun| begun.version),
                    });
                    Extent::More
                }
                Some(begun) => Extent::Rest((begun.version == counted.version).then_some(edges)),
                None => Extent::Whole,
            };
            parts.push(Part {
                item,
                counted,
                extent,
            });
            if extent == Extent::More {
                return parts;
            }
        }
        self.queue.drain(..parts.len());
        parts
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    /// Reads items of these sizes, and returns what each was found to have.
    fn read_all(sizes: &[i64], limit: i64, mut version: impl FnMut() -> i64) -> Vec<Option<i64>> {
        let item = |index: usize| Item {
            action: ActionName::new("post", "like"),
            id: index.to_string().parse().unwrap(),
        };
        let mut cursor = Cursor {
            queue: (0..sizes.len()).map(item).collect(),
            ..Default::default()
        };
        let mut found = Vec::new();
        while !cursor.is_over() {
            let mut skip = (cursor.begun.as_ref()).map_or(0, |b| b.last_user.parse().unwrap());
            let (mut room, version) = (limit, version());
            let count = |size: &i64| {
                let (from, edges) = (skip, (size - skip).min(room));
                (skip, room) = (0, room - edges);
                ScannedItem {
                    version,
                    edges,
                    last_user: (from + edges).to_string(),
                    ..Default::default()
                }
            };
            let parts = cursor.advance(sizes[found.len()..].iter().map(count).collect(), limit);
            let ended = parts.iter().filter(|part| part.extent != Extent::More);
            found.extend(ended.map(Part::edges));
        }
        found
    }

    #[test]
    fn pages_add_up_to_every_items_edges_unless_it_changed_between_them() {
        let mut random = StdRng::seed_from_u64(4);
        for _ in 0..300 {
            let sizes: Vec<i64> = (0..8).map(|_| random.random_range(0..12)).collect();
            let limit = random.random_range(1..15);
            let all: Vec<_> = sizes.iter().copied().map(Some).collect();
            assert_eq!(read_all(&sizes, limit, || 1), all);

            let mut versions = 0..;
            let small = all.iter().map(|size| size.filter(|size| *size < limit));
            assert_eq!(
                read_all(&sizes, limit, || versions.next().unwrap()),
                small.collect::<Vec<_>>()
            );
        }
    }
}
