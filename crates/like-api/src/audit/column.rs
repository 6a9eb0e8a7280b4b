//! A column's rows against the ledger's counts.
//!
//! A mark goes only after its row is written. So if an item has no mark at one reading of the
//! ledger and the same count and version at a later one, its row must hold that count in between.

use foldhash::HashMap;
use like_events::Id;
use like_ledger::{CountColumn, Database, LedgerError, Owed, Sink, SinkSpec};
use like_log::{ActionName, Item};
use like_wire::{AuditPage, Place};

use super::{Audit, Halt, ITEMS, Walk, difference};

/// A row that did not hold its item's count when it was first read.
struct Suspect {
    item: Item,
    owed: Owed,
}

impl Audit<'_> {
    pub(super) async fn column(
        &self,
        action: &ActionName,
        walk: &mut Walk,
        page: &mut AuditPage,
    ) -> Result<(), Halt> {
        let instance = &self.likes.instance;
        let spec = self.column_of(action).ok_or(Halt::Cursor)?;
        let settings = spec.column.as_ref().ok_or(Halt::Cursor)?;
        let after = walk.after.take();
        let Some(sink) = self.our_sink(spec, page).await? else {
            return Ok(());
        };
        let database = Database::of(settings, &instance.config, 1).map_err(LedgerError::from)?;
        let read = async || {
            let column = CountColumn::find(&database, settings, spec.ids).await?;
            column.rows_after(after.as_deref(), ITEMS).await
        };
        // One column that cannot be read does not keep the others from being compared.
        let unread = |page: &mut AuditPage, error: LedgerError| {
            let problem = format!("{}: {error}. Run `likectl check`", spec.name());
            page.problems.push(problem);
            Ok(())
        };

        let rows = match read().await {
            Ok(rows) => rows,
            Err(error) => return unread(page, error),
        };
        walk.after = rows.get(ITEMS - 1).map(|(key, _)| key.clone());
        let mut suspects = self.suspects(spec, &sink, rows, page).await?;
        if suspects.is_empty() {
            return Ok(());
        }
        let mut rows: HashMap<String, Vec<f64>> = HashMap::default();
        match read().await {
            Ok(again) => (again.into_iter()).for_each(|(k, n)| rows.entry(k).or_default().push(n)),
            Err(error) => return unread(page, error),
        }
        suspects.dedup_by(|a, b| a.item == b.item);
        let ids: Vec<Id> = suspects.iter().map(|one| one.item.id.clone()).collect();
        let owed_later = instance.ledger.owed(&sink, &ids).await?;

        let mut wrong = Vec::new();
        for (Suspect { item, owed }, later) in suspects.iter().zip(owed_later) {
            let rests = !owed.pending && (owed.count, owed.version) == (later.count, later.version);
            let Some(found) = rows.get(item.id.as_str()).filter(|_| rests) else {
                page.changing += 1;
                continue;
            };
            page.compared += 1;
            let Some(found) = found.iter().find(|found| **found != owed.count as f64) else {
                continue;
            };
            let mut detail = format!(
                "{} is {found}, but the ledger has {}",
                spec.target, owed.count
            );
            if let Some(refusal) = &later.refusal {
                detail +=
                    &format!("; the row refuses it ({refusal}): widen the column or drop the rule");
            }
            let mut difference = difference(item, Place::Column, *found as i64, owed.count, detail);
            difference.mended = self.repair && later.refusal.is_none();
            page.differences.push(difference);
            wrong.push(item);
        }
        // Only the sink writes a row, under the row's lock, so an older count cannot land last.
        if self.repair && !wrong.is_empty() {
            instance.ledger.remember(&wrong).await?;
        }
        Ok(())
    }

    /// The column's sink, taken over if that was asked for. `None` if it is not ours to compare.
    async fn our_sink(&self, spec: &SinkSpec, page: &mut AuditPage) -> Result<Option<Sink>, Halt> {
        let ledger = &self.likes.instance.ledger;
        let mut sink = ledger.sink(spec).await?;
        if self.take_over.as_ref() == Some(&spec.action) {
            // counter-consumer may decide the other way between the two calls, but only once.
            while self.repair && sink.ours != Some(true) {
                ledger.set_owner(&sink, true).await?;
                sink = ledger.sink(spec).await?;
                let note = format!("{}: {} is taken over", spec.name(), spec.target);
                page.notes.extend((sink.ours == Some(true)).then_some(note));
            }
            return Ok(Some(sink));
        }
        let why = match sink.ours {
            Some(true) => return Ok(Some(sink)),
            Some(false) => spec.not_ours(),
            None => "counter-consumer has not looked at the column yet".into(),
        };
        (page.notes).push(format!("{} is not compared: {why}", spec.name()));
        Ok(None)
    }

    async fn suspects(
        &self,
        spec: &SinkSpec,
        sink: &Sink,
        rows: Vec<(String, f64)>,
        page: &mut AuditPage,
    ) -> Result<Vec<Suspect>, Halt> {
        let (mut ids, mut counts, mut strangers) = (Vec::new(), Vec::new(), Vec::new());
        for (key, count) in rows {
            match spec.ids.parse(&key) {
                Ok(id) if id.as_str() == key => {
                    ids.push(id);
                    counts.push(count);
                }
                _ => strangers.extend((count != 0.0).then_some(key)),
            }
        }
        if let Some(key) = strangers.first() {
            page.problems.push(format!(
                "{}: {} rows, such as {key:?}, hold a count under a key that is not an id as the \
                 service spells it, so they are never written. Change their keys or clear them",
                spec.name(),
                strangers.len()
            ));
        }
        let owed = self.likes.instance.ledger.owed(sink, &ids).await?;
        let mut suspects = Vec::new();
        for ((id, count), owed) in ids.into_iter().zip(counts).zip(owed) {
            if count == owed.count as f64 {
                page.compared += 1;
                continue;
            }
            let action = spec.action.clone();
            let item = Item { action, id };
            suspects.push(Suspect { item, owed });
        }
        Ok(suspects)
    }
}
