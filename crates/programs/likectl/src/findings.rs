//! Follows the pages of a verification or a repair, and adds them up.

use std::{
    fmt,
    time::{Duration, Instant},
};

use anyhow::Result;
use like_client::{
    Client, Error,
    wire::{AuditPage, Difference},
};
use serde::Serialize;

use crate::{console::progress, target::explain};

/// How long one page is retried, for example while a new epoch opens.
const RETRY_LIMIT: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_millis(250);
const LISTED: usize = 1000;
const PRINTED: usize = 20;

#[derive(Default, Serialize)]
pub struct Findings {
    pub compared: u64,
    pub changing: u64,
    /// How many differences there are. Only the first are listed.
    pub different: u64,
    pub mended: u64,
    /// Differences in which the ledger's count is the lower.
    pub too_high: u64,
    pub differences: Vec<Difference>,
    pub problems: Vec<String>,
    pub notes: Vec<String>,
}

impl Findings {
    /// Calls `page` with each cursor in turn, and adds up the results.
    pub async fn gather(
        &mut self,
        client: &Client,
        page: impl AsyncFn(Option<String>) -> Result<AuditPage, Error>,
    ) -> Result<()> {
        let progress = progress("starting");
        let (mut cursor, mut since) = (None, Instant::now());
        loop {
            let mut page = match page(cursor.clone()).await {
                Ok(page) => page,
                Err(error) if error.is_transient() && since.elapsed() < RETRY_LIMIT => {
                    progress.set_message(format!("waiting: {error}"));
                    tokio::time::sleep(RETRY).await;
                    continue;
                }
                Err(error) => return Err(explain(client, error)),
            };
            (cursor, since) = (page.next.take(), Instant::now());
            progress.set_message(format!(
                "step {}; {} compared, {} different",
                page.step, self.compared, self.different
            ));
            self.add(page);
            if cursor.is_none() {
                return Ok(());
            }
        }
    }

    fn add(&mut self, page: AuditPage) {
        self.compared += page.compared;
        self.changing += page.changing;
        for one in &page.differences {
            self.different += 1;
            self.mended += u64::from(one.mended);
            self.too_high += u64::from(one.found > one.expected);
        }
        self.differences.extend(page.differences);
        self.differences.truncate(LISTED);
        self.problems.extend(page.problems);
        self.problems.dedup();
        self.problems.truncate(LISTED);
        self.notes.extend(page.notes);
    }

    /// Whether every difference has been repaired, and there is no problem.
    pub fn is_clean(&self) -> bool {
        self.mended == self.different && self.problems.is_empty()
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for one in self.differences.iter().take(PRINTED) {
            let state = if one.mended { "mended" } else { "differs" };
            let (action, item) = (&one.action, one.item.as_str());
            writeln!(f, "{state}: {action} {item:?}: {}", one.detail)?;
        }
        if self.different > PRINTED as u64 {
            let more = self.different - PRINTED as u64;
            writeln!(f, "and {more} more; --json lists the first {LISTED}")?;
        }
        (self.problems.iter()).try_for_each(|problem| writeln!(f, "problem: {problem}"))?;
        (self.notes.iter()).try_for_each(|note| writeln!(f, "note: {note}"))?;
        write!(
            f,
            "{} counts, sets and rows compared: {} different",
            self.compared, self.different
        )?;
        if self.mended > 0 {
            write!(f, ", {} mended", self.mended)?;
        }
        if self.changing > 0 {
            write!(f, "; {} left out while they change", self.changing)?;
        }
        writeln!(f, ".")?;
        if self.mended < self.different {
            writeln!(f, "Run `likectl repair` to mend what differs.")?;
        }
        Ok(())
    }
}
