//! The requests of each row.

use std::iter::repeat_with;
use std::sync::Arc;

use chrono::{SecondsFormat, Utc};

use crate::load::{Draws, Edge, ITEMS, List, PAGE, Request};
use crate::stock::Stock;

pub type Requests = Box<dyn Iterator<Item = Request> + Send>;
pub type Stream = fn(Draws) -> Requests;

/// The most writes that `/v1/batch` takes.
pub const FULL_BATCH: usize = 1000;
/// How many items a feed of the tail reads, each once.
pub const TAIL: u32 = 500_000;
/// The users whose lists are read. They have about a hundred likes each.
pub const READERS: u32 = 2_000;
/// Half of the jobs that may run at once.
const JOBS: u32 = 5_000;

pub fn each(
    mut draws: Draws,
    mut request: impl FnMut(&mut Draws) -> Request + Send + 'static,
) -> Requests {
    Box::new(repeat_with(move || request(&mut draws)))
}

pub fn mix(draws: Draws, pages: f64) -> Requests {
    Box::new(draws.mix(pages))
}

pub fn likes(draws: Draws) -> Requests {
    mix(draws, 0.0)
}

pub fn pages(draws: Draws) -> Requests {
    mix(draws, 1.0)
}

/// Their time is later than that of any write before the run.
pub fn likes_at(draws: Draws) -> Requests {
    let at: Arc<str> = Utc::now()
        .to_rfc3339_opts(SecondsFormat::Micros, true)
        .into();
    each(draws, move |draws| Request::LikeAt {
        edge: draws.edge(),
        at: at.clone(),
    })
}

/// Likes that leave the readers' own lists as they are.
pub fn likes_of_others(draws: Draws) -> Requests {
    Box::new(likes(draws).filter(|like| like.edge().is_some_and(|edge| edge.user > READERS)))
}

/// Every view counts, so to the model each has a user of its own.
pub fn views(mut draws: Draws) -> Requests {
    Box::new((1..).map(move |user| Request::View {
        edge: Edge {
            item: draws.item(),
            user,
        },
        named: false,
    }))
}

pub fn viewers(draws: Draws) -> Requests {
    each(draws, |draws| Request::View {
        edge: draws.edge(),
        named: true,
    })
}

pub fn small_batches(draws: Draws) -> Requests {
    each(draws, |draws| {
        let user = draws.user();
        let items = repeat_with(|| draws.item()).take(10);
        Request::Batch(items.map(|item| Edge { item, user }).collect())
    })
}

pub fn full_batches(draws: Draws) -> Requests {
    each(draws, |draws| {
        Request::Batch(repeat_with(|| draws.edge()).take(FULL_BATCH).collect())
    })
}

/// Drawing so many different items would cost the generator too much, so 500 pages come round.
pub fn wide_pages(mut draws: Draws) -> Requests {
    let pages: Vec<_> = repeat_with(|| draws.items(1000)).take(500).collect();
    let pages = pages.into_iter().cycle();
    Box::new(pages.map(|(items, user)| Request::Page { items, user }))
}

pub fn lookups(draws: Draws) -> Requests {
    each(draws, |draws| {
        let (items, user) = draws.items(PAGE);
        Request::Lookup { items, user }
    })
}

pub fn remark_lists(draws: Draws) -> Requests {
    each(draws, |draws| {
        let (items, user) = draws.items(PAGE);
        Request::RemarkList { items, user }
    })
}

/// One page for each user, so that every token has to be verified.
pub fn first_pages(mut draws: Draws) -> Requests {
    Box::new((1..=draws.users).map(move |user| Request::Page {
        items: draws.items(PAGE).0,
        user,
    }))
}

/// Pages of two popular items, and 18 from the tail with this number that no other page has.
pub fn tail_pages(mut draws: Draws, tail: u32) -> Requests {
    const FRESH: u32 = PAGE as u32 - 2;
    let scattered = move |place: u32| ITEMS + tail * TAIL + place * 7919 % TAIL + 1;
    Box::new((0..TAIL / FRESH).map(move |page| {
        let (mut items, _) = draws.items(2);
        items.extend((page * FRESH..).map(scattered).take(FRESH as usize));
        let user = Stock::liker(items[2], 0);
        Request::Page { items, user }
    }))
}

pub fn lists(draws: Draws, list: fn(&mut Draws) -> List) -> Requests {
    each(draws, move |draws| Request::List {
        list: list(draws),
        user: draws.user() % READERS + 1,
    })
}

/// Of items that nobody likes, so that no count changes.
pub fn erasures(_: Draws) -> Requests {
    Box::new((1..=JOBS).map(|number| Request::Erase(ITEMS + number)))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_item_of_a_tail_is_read_twice() {
        let mut seen = HashSet::new();
        let pages = |tail| tail_pages(Draws::new((1, ITEMS), Stock::EMPTY, 1), tail);
        for page in pages(0).chain(pages(1)) {
            let Request::Page { items, .. } = page else {
                panic!("{page:?} is no page");
            };
            assert_eq!(items.len(), PAGE);
            assert!(
                items[2..]
                    .iter()
                    .all(|item| *item > ITEMS && seen.insert(*item))
            );
        }
    }
}
