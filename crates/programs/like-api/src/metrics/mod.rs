//! What `/metrics` shows: what this process has done, and the status as gauges.
//!
//! Every label's values come from the code or the configuration, never from a request.

mod requests;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use actix_web::web::Bytes;
use like_admin::{Admin, gauges};
use like_runtime::{Config, telemetry::metrics::Page};
use like_wire::Status;
use parking_lot::Mutex;
use tokio::time::timeout;

pub use requests::{Labels, count_request, count_unavailable};

/// Scrapes ask the stores for the status at most this often, and one at a time.
const ASK_EVERY: Duration = Duration::from_secs(2);
/// A scrape waits no longer for a silent store. The next one shows what was found.
const WAIT: Duration = Duration::from_secs(1);

pub struct Scrapes {
    page: Page,
    /// The last status, and when it came.
    last: Arc<Mutex<Option<(Instant, Status)>>>,
    /// Held while the stores are asked.
    asking: Arc<tokio::sync::Mutex<()>>,
}

impl Scrapes {
    pub fn new() -> Self {
        Self {
            page: Page::new("like-api"),
            last: Arc::default(),
            asking: Arc::default(),
        }
    }

    pub async fn text(&self, admin: &Arc<Admin>, config: &Config) -> Bytes {
        let is_fresh = |(at, _): &(Instant, Status)| at.elapsed() < ASK_EVERY;
        if let Ok(turn) = self.asking.clone().try_lock_owned()
            && !self.last.lock().as_ref().is_some_and(is_fresh)
        {
            let (admin, last) = (admin.clone(), self.last.clone());
            tokio::spawn(async move {
                let status = admin.status().await;
                *last.lock() = Some((Instant::now(), status));
                drop(turn);
            });
        }
        drop(timeout(WAIT, self.asking.lock()).await);
        self.page.text(|| match &*self.last.lock() {
            Some((at, status)) => gauges::of(status, at.elapsed(), config),
            None => Vec::new(),
        })
    }
}
