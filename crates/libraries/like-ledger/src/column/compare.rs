//! Compares a column's rows with the ledger's counts while both are being written.
//!
//! A mark goes only after its row is written. So if an item has no mark at one reading of the
//! ledger and the same count and version at a later one, its row must hold that count in between.
//! The caller therefore reads the rows, compares them, reads the suspects' rows again, and confirms.

use foldhash::HashMap;
use like_events::Id;
use sqlx::query_scalar;

use super::Rows;
use crate::{Ledger, LedgerError, Owed, Sink, ids::texts};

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
    pub owed: Owed,
}

#[derive(Debug, Default)]
pub struct Confirmation {
    pub wrong: Vec<WrongRow>,
    /// Suspects about which nothing can be said, because a change to them is under way.
    pub changing: u64,
}

#[derive(Debug)]
pub struct WrongRow {
    pub id: Id,
    pub found: f64,
    pub owed: Owed,
}

impl WrongRow {
    pub fn would_fall(&self) -> bool {
        self.found > self.owed.count as f64
    }
}

impl ComparedRows {
    pub fn suspect_ids(&self) -> Vec<Id> {
        self.suspects.iter().map(|row| row.id.clone()).collect()
    }
}

impl Ledger {
    pub async fn compare_rows(
        &self,
        sink: &Sink,
        rows: &Rows,
    ) -> Result<ComparedRows, LedgerError> {
        let differing = query_scalar(include_str!("differing.sql")).bind(sink.action);
        let differing = differing.bind(texts(&rows.ids)).bind(&rows.counts);
        let places: Vec<i64> = self.alone(async |to| differing.fetch_one(to).await).await?;
        let id_at = |place: &i64| rows.ids[*place as usize - 1].clone();
        let mut ids: Vec<Id> = places.iter().map(id_at).collect();
        ids.dedup();
        let owed = match ids.is_empty() {
            true => Vec::new(),
            false => self.owed(sink, &ids).await?,
        };
        let suspects = ids.into_iter().zip(owed);
        Ok(ComparedRows {
            equal: (rows.ids.len() - places.len()) as u64,
            non_zero: rows.counts.iter().filter(|count| **count != 0.0).count() as u64,
            suspects: suspects.map(|(id, owed)| Suspect { id, owed }).collect(),
        })
    }

    /// Finds the suspects that are wrong, given what [`super::CountColumn::counts_of`] has read of
    /// their rows since they were compared.
    pub async fn confirm_rows(
        &self,
        sink: &Sink,
        compared: &ComparedRows,
        rows: &HashMap<usize, Vec<f64>>,
    ) -> Result<Confirmation, LedgerError> {
        let owed_now = self.owed(sink, &compared.suspect_ids()).await?;
        let mut confirmation = Confirmation::default();
        for (place, (suspect, owed)) in compared.suspects.iter().zip(owed_now).enumerate() {
            let before = &suspect.owed;
            let rests =
                !before.pending && (before.count, before.version) == (owed.count, owed.version);
            let Some(counts) = rows.get(&place).filter(|_| rests) else {
                confirmation.changing += 1;
                continue;
            };
            if let Some(&found) = counts.iter().find(|count| **count != owed.count as f64) {
                let id = suspect.id.clone();
                confirmation.wrong.push(WrongRow { id, found, owed });
            }
        }
        Ok(confirmation)
    }
}
