//! Fills large partial sets in chunks, while they are read and written. The smallest goes first.

use std::{collections::BTreeMap, time::Duration};

use like_core::Item;
use like_redis::{Contents, Loader, Session, StoreError, Turn};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{SMALL, eviction};
use crate::{metrics::METRICS, serving::Serving};

/// A set that finds no place here is added again by a later lookup.
const MOST_WAITING: usize = 2048;
/// After so many pages in a row that an eviction has overtaken, the set is left as it is.
const STALE_PAGES: u32 = 10;
/// How long a set that was left so is not tried again.
const REST: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Fill {
    pub count: i64,
    /// It is worth loading even if the items in use do not fit.
    pub when_crowded: bool,
}

#[derive(Default)]
pub struct Waiting {
    sets: Mutex<BTreeMap<Item, Fill>>,
    added: Notify,
}

impl Waiting {
    pub fn add(&self, item: &Item, fill: Fill) {
        let mut sets = self.sets.lock();
        let has_room = sets.len() < MOST_WAITING;
        match sets.get_mut(item) {
            Some(known) => *known = fill,
            None if has_room => drop(sets.insert(item.clone(), fill)),
            None => {}
        }
        self.added.notify_one();
    }

    fn take_smallest(&self) -> Option<(Item, Fill)> {
        let mut sets = self.sets.lock();
        let item = sets.iter().min_by_key(|(_, fill)| fill.count)?.0.clone();
        sets.remove_entry(&item)
    }
}

pub async fn fill(serving: &Serving, waiting: &Waiting) -> Result<(), StoreError> {
    let mut resting = BTreeMap::<Item, Instant>::new();
    loop {
        waiting.added.notified().await;
        while let Some((item, fill)) = waiting.take_smallest() {
            let usual = eviction::usual_length(serving.instance.config.user_ids);
            resting.retain(|_, since| since.elapsed() < REST);
            if resting.contains_key(&item) || !is_wanted(serving, fill, usual) {
                continue;
            }
            let _turn = serving.instance.lanes.fill_turn.acquire().await;
            let mut session = serving.store.session().await?;
            if let Turn::Ours(loader) = session.begin_load(&item, serving.position()).await? {
                let started = Instant::now();
                if copy(serving, &item, fill, &mut session, &loader).await? {
                    METRICS.large.sets.inc();
                    (METRICS.large.seconds).observe(started.elapsed().as_secs_f64());
                } else {
                    resting.insert(item, Instant::now());
                }
                session.end_load(loader).await?;
            }
        }
    }
}

fn is_wanted(serving: &Serving, fill: Fill, id_length: usize) -> bool {
    (fill.when_crowded || !serving.is_crowded())
        && !eviction::is_too_large(fill.count, id_length, serving.memory_limit())
}

/// False if it does not make the set whole. The lookups go on then.
async fn copy(
    serving: &Serving,
    item: &Item,
    fill: Fill,
    session: &mut Session,
    loader: &Loader,
) -> Result<bool, StoreError> {
    let (mut after, mut stale) = (String::new(), 0);
    'pages: while stale < STALE_PAGES {
        let lanes = &serving.instance.lanes;
        let page =
            lanes.read_page(|size| lanes.large.members(serving.partition, item, &after, size));
        let page = page.await.ok().map(|(page, _)| page);
        let Some(page) = page.filter(|page| page.epoch == serving.epoch) else {
            break;
        };
        let members: Vec<&str> = page.members.iter().collect();
        if members.is_empty() || !is_wanted(serving, fill, page.members.mean_length()) {
            break;
        }
        session.keep_turn(loader).await?;
        for lines in members.chunks(SMALL as usize) {
            let chunk = Contents {
                item,
                count: None,
                is_tally: false,
                lines,
            };
            match session.load(page.position, &[chunk]).await {
                Ok(Some(0)) => return Ok(true),
                Ok(Some(_)) => (after, stale) = (lines[lines.len() - 1].into(), 0),
                Err(StoreError::Stale) => {
                    stale += 1;
                    continue 'pages;
                }
                // It has been evicted, or does not fit.
                Ok(None) | Err(StoreError::OutOfMemory) => break 'pages,
                Err(error) => return Err(error),
            }
        }
    }
    Ok(false)
}
