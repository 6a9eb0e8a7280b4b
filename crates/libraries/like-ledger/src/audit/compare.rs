//! Compares a column's rows with the ledger's counts while both are being written.
//!
//! An item stays dirty until its row has been written. So if an item is clean at one read of the
//! ledger, and has the same count and version at a later read, its row must hold that count in
//! between. The caller therefore reads rows, compares them, reads the suspects again, and confirms.

use foldhash::HashMap;
use like_core::Version;
use like_events::Id;
use sea_orm::FromQueryResult;
use sqlx::query;

use super::AuditStore;
use crate::{
    ColumnPage, Result, Sink,
    values::{all_by_name, texts},
};

/// What a sink should hold for an item.
#[derive(Clone, Debug, PartialEq, Eq, FromQueryResult)]
pub struct ExpectedCount {
    pub count: i64,
    pub version: Version,
    /// The count has not been sent to the sink yet.
    pub pending: bool,
    /// Why the item's row refused the count.
    pub refusal: Option<String>,
}

#[derive(Debug, Default)]
pub struct ComparedRows {
    /// Rows that hold the ledger's count.
    pub equal: u64,
    /// Rows that hold a count other than zero.
    pub non_zero: u64,
    pub suspects: Vec<Suspect>,
}

/// A row that did not hold its item's count when it was first read.
#[derive(Debug)]
pub struct Suspect {
    pub id: Id,
    pub expected: ExpectedCount,
}

#[derive(Debug, Default)]
pub struct Confirmation {
    pub wrong: Vec<WrongRow>,
    /// Suspects that cannot be judged, because they are being changed.
    pub changing: u64,
}

#[derive(Debug)]
pub struct WrongRow {
    pub id: Id,
    pub found: f64,
    pub expected: ExpectedCount,
}

impl WrongRow {
    pub fn would_fall(&self) -> bool {
        self.found > self.expected.count as f64
    }
}

impl ComparedRows {
    pub fn suspect_ids(&self) -> Vec<Id> {
        self.suspects.iter().map(|row| row.id.clone()).collect()
    }
}

impl AuditStore {
    async fn expected_counts(&self, sink: &Sink, items: &[Id]) -> Result<Vec<ExpectedCount>> {
        let read = query(include_str!("expected_counts.sql")).bind(sink.id);
        all_by_name(self.0.run(read.bind(texts(items))).await?)
    }

    pub async fn compare_rows(&self, sink: &Sink, rows: &ColumnPage) -> Result<ComparedRows> {
        let differing = query(include_str!("differing.sql")).bind(sink.action);
        let differing = differing.bind(texts(&rows.ids)).bind(&rows.counts);
        let (indexes,): (Vec<i64>,) = self.0.fetch_one(differing).await?;
        let id_at = |index: &i64| rows.ids[*index as usize - 1].clone();
        let mut ids: Vec<Id> = indexes.iter().map(id_at).collect();
        ids.dedup();
        let expected = match ids.is_empty() {
            true => Vec::new(),
            false => self.expected_counts(sink, &ids).await?,
        };
        let suspects = ids.into_iter().zip(expected);
        Ok(ComparedRows {
            equal: (rows.ids.len() - indexes.len()) as u64,
            non_zero: rows.counts.iter().filter(|count| **count != 0.0).count() as u64,
            suspects: suspects
                .map(|(id, expected)| Suspect { id, expected })
                .collect(),
        })
    }

    /// Finds the suspects that are really wrong. `rows` is what [`crate::CountColumn::counts_of`] has
    /// read for them since the comparison.
    pub async fn confirm_rows(
        &self,
        sink: &Sink,
        compared: &ComparedRows,
        rows: &HashMap<usize, Vec<f64>>,
    ) -> Result<Confirmation> {
        let expected_now = self.expected_counts(sink, &compared.suspect_ids()).await?;
        let mut confirmation = Confirmation::default();
        for (index, (suspect, expected)) in compared.suspects.iter().zip(expected_now).enumerate() {
            let before = &suspect.expected;
            let is_unchanged = !before.pending
                && (before.count, before.version) == (expected.count, expected.version);
            let Some(counts) = rows.get(&index).filter(|_| is_unchanged) else {
                confirmation.changing += 1;
                continue;
            };
            if let Some(&found) = counts.iter().find(|count| **count != expected.count as f64) {
                let id = suspect.id.clone();
                confirmation.wrong.push(WrongRow {
                    id,
                    found,
                    expected,
                });
            }
        }
        Ok(confirmation)
    }
}
