//! The time from a like to its column, by probes that are sent among the load.
//!
//! Each probe likes an item of its own. On a shared item, the write that is due for an earlier like
//! would carry the later one's count too, and the delay would look shorter than it is.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use like_testkit::Installation;
use tokio::time::sleep;

use crate::histogram::Histogram;
use crate::load::{Edge, ITEMS, Liked, Pace, send_likes};
use crate::system::Deployment;

/// In step with neither the polls nor the product's timers.
const INTERVAL: Duration = Duration::from_millis(47);
const POLL: Duration = Duration::from_millis(20);
/// A full backlog drains in less.
const LOST: Duration = Duration::from_secs(600);

pub struct Probes {
    count: u32,
}

impl Probes {
    /// Adds the rows for this long a time of probing.
    pub async fn prepare(site: &Installation, duration: Duration) -> Self {
        let count = duration.div_duration_f64(INTERVAL) as u32;
        let ids = format!("{ITEMS} + generate_series(1, {count})");
        site.sql(&format!("INSERT INTO posts (id) SELECT {ids}"))
            .await;
        Self { count }
    }

    pub fn sent(&self) -> impl Iterator<Item = Edge> {
        (ITEMS + 1..=ITEMS + self.count).map(|item| Edge { item, user: 1 })
    }

    /// Gives `note` each delay as it ends, and returns them all.
    pub async fn send(
        &self,
        product: &Deployment,
        mut note: impl FnMut(Duration),
    ) -> Result<Histogram> {
        let waiting = RefCell::new(HashMap::<i64, Instant>::new());
        let acknowledged = |liked: Liked| {
            (waiting.borrow_mut()).insert(liked.edge.item.into(), liked.due);
        };
        let pace = Pace::Open(1.0 / INTERVAL.as_secs_f64());
        let ample = INTERVAL * self.count + LOST;
        let send = send_likes(&product.endpoint, pace, ample, self.sent(), acknowledged);
        let poll = async {
            let mut delays = Histogram::default();
            while delays.count() < self.count.into() {
                sleep(POLL).await;
                let items: Vec<i64> = waiting.borrow().keys().copied().collect();
                let liked = "SELECT id FROM posts WHERE id = ANY($1) AND like_count > 0";
                let liked = sqlx::query_scalar::<_, i64>(liked).bind(items);
                let liked = liked.fetch_all(&product.site.database).await?;
                let mut waiting = waiting.borrow_mut();
                for due in liked.iter().filter_map(|item| waiting.remove(item)) {
                    delays.add(due.elapsed());
                    note(due.elapsed());
                }
                let is_lost = waiting.values().any(|due| due.elapsed() > LOST);
                ensure!(!is_lost, "a like is not in its column after {LOST:?}");
            }
            Ok(delays)
        };
        Ok(tokio::try_join!(send, poll)?.1)
    }
}

impl fmt::Display for Probes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Every {INTERVAL:?} a probe likes a new item, whose row is then read every {POLL:?}. \
             So the delay to the column is overstated by up to that, and one query."
        )
    }
}
