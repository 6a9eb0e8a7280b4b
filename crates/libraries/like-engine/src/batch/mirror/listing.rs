//! Makes the filter of a large set from the ledger, since listing it would hold up Redis, which may
//! not even have all of it.
//!
//! The mirror notes who joins the set after some version. Everyone else in it is in any ledger that
//! has reached that version, so the pages need not be of one moment.

use std::time::Duration;

use foldhash::quality::RandomState;
use like_core::{Item, Version};
use tokio::time::{Instant, sleep};

use super::filter::{Filter, Print};
use crate::serving::Serving;

const CATCH_UP: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);

pub struct Listing {
    pub(super) item: Item,
    /// Tells it from an earlier listing of the item, which the mirror has stopped waiting for.
    pub(super) number: u64,
    pub(super) since: Version,
    pub(super) size: usize,
    pub(super) hasher: RandomState,
    /// Once it holds every member that the ledger has.
    pub(super) filter: Option<Filter>,
}

impl Listing {
    pub async fn make(mut self, serving: &Serving) -> Self {
        self.filter = self.read(serving).await;
        self
    }

    /// `None` if the ledger is away or behind.
    async fn read(&self, serving: &Serving) -> Option<Filter> {
        let give_up = Instant::now() + CATCH_UP;
        while serving.position() < self.since && Instant::now() < give_up {
            sleep(POLL).await;
        }
        let lanes = &serving.instance.lanes;
        let _turn = lanes.filter_turn.acquire().await;
        let (mut filter, mut after) = (Filter::new(self.size), String::new());
        while !serving.instance.gate.is_away() {
            let read = |size| (lanes.large).members(serving.partition, &self.item, &after, size);
            let (page, size) = lanes.read_page(read).await.ok()?;
            if page.epoch != serving.epoch || page.position < self.since {
                break;
            }
            let mut members = 0;
            for user in page.members.iter() {
                filter.add(Print::of(user, &self.hasher));
                members += 1;
            }
            if members < size {
                return Some(filter);
            }
            after = page.members.last()?.into();
        }
        None
    }
}
