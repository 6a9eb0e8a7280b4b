//! A client that keeps one note after another, and reads its own total and list in between.
//!
//! It alone writes as its user, and it repeats each write until that is acknowledged. So each read
//! has one right answer, on either instance, even while the ledger has gone back in time.

use anyhow::{Result, ensure};
use like_wire::{ItemEntry, ListPage, Totals};
use rand::{Rng, rngs::StdRng};
use reqwest::Method;

use crate::caller::Caller;

/// Far from the ids of all other users.
const FIRST_USER: u64 = 2_000_000_000;
/// It often reads for a second or more with no write, which would make the reads wait for the
/// ledger and so hide a stale one.
const MOST_READS_PER_WRITE: u32 = 30;

pub struct Client {
    callers: [Caller; 2],
    pub random: StdRng,
    user: u64,
    /// Notes 1 to this are acknowledged.
    kept: i64,
    reads_left: u32,
}

impl Client {
    pub fn new(callers: [Caller; 2], random: StdRng, number: u64) -> Self {
        Self {
            callers,
            random,
            user: FIRST_USER + number,
            kept: 0,
            reads_left: 0,
        }
    }

    /// Sends one request, and returns whether it was answered.
    pub async fn step(&mut self) -> bool {
        let caller = self.callers[self.random.random_range(0..2)].clone();
        if self.reads_left == 0 {
            return self.write(&caller).await;
        }
        self.reads_left -= 1;
        let (user, kept, asks_total) = (self.user, self.kept, self.random.random());
        let path = match asks_total {
            true => format!("/v1/users/{user}"),
            false => format!("/v1/users/{user}/note/keep?limit=1"),
        };
        let take_in = |status, body: &[u8]| {
            ensure!(status == 200, "status {status} for {path}");
            let shown = if asks_total { total } else { newest }(body)?;
            ensure!(shown == Some(kept), "{path} does not show note {kept}");
            Ok(())
        };
        let request = caller.api.request(Method::GET, &path);
        let answered = caller.exchange(request, take_in).await.answer().is_some();
        caller.recorder.note_list(caller.instance, answered);
        answered
    }

    async fn write(&mut self, caller: &Caller) -> bool {
        let path = format!("/v1/items/note/{}/keep/{}", self.kept + 1, self.user);
        let answered = caller.put(&path).await;
        if answered {
            self.kept += 1;
            self.reads_left = self.random.random_range(1..=MOST_READS_PER_WRITE);
        }
        answered
    }
}

fn total(body: &[u8]) -> Result<Option<i64>> {
    let Totals { counts } = serde_json::from_slice(body)?;
    let notes = counts.get("note");
    Ok(notes.and_then(|actions| actions.get("keep").copied()))
}

fn newest(body: &[u8]) -> Result<Option<i64>> {
    let page: ListPage<ItemEntry> = serde_json::from_slice(body)?;
    let newest = page.entries.first();
    Ok(newest.and_then(|entry| entry.item.as_str().parse().ok()))
}
