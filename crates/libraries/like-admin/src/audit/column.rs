//! A column's rows against the ledger's counts, and taking a column over.

use like_core::{ActionName, Item};
use like_ledger::{ColumnSource, CountColumn, LedgerError, Sink, SinkSpec, WrongRow};
use like_wire::{AuditPage, Place};

use super::{Audit, Halt, ITEMS, Walk, difference};

/// One column that cannot be read does not keep the others from being compared.
fn readable<T>(read: Result<T, LedgerError>, spec: &SinkSpec, page: &mut AuditPage) -> Option<T> {
    let problem = |error| format!("{}: {error}. Run `likectl check`", spec.name());
    read.map_err(|error| page.problems.push(problem(error)))
        .ok()
}

impl Audit<'_> {
    pub(super) async fn column(
        &self,
        action: &ActionName,
        walk: &mut Walk,
        page: &mut AuditPage,
    ) -> Result<(), Halt> {
        let ledger = &self.likes.instance.ledger;
        let spec = self.column_of(action).ok_or(Halt::Cursor)?;
        let after = walk.after.take();
        let is_taking_over = self.take_over.as_ref() == Some(action);
        let mut sink = ledger.sink(spec).await?;
        if sink.ours != Some(true) && !is_taking_over {
            let why = match sink.ours {
                Some(_) => spec.not_ours(),
                None => "counter-consumer has not looked at the column yet".into(),
            };
            (page.notes).push(format!("{} is not compared: {why}", spec.name()));
            return Ok(());
        }
        let Some(column) = self.find_column(spec, page).await? else {
            return Ok(());
        };
        if is_taking_over && self.repair {
            if ledger.is_unconfigured(&sink).await? {
                page.problems.push(format!(
                    "{}: {} is not taken over, because no counter-consumer has this column. \
                     Restart them with this configuration first",
                    spec.name(),
                    spec.target
                ));
                return Ok(());
            }
            sink = self.take_column(spec, sink, page).await?;
        }

        let Some(rows) = readable(column.rows_after(after.as_deref(), ITEMS).await, spec, page)
        else {
            return Ok(());
        };
        walk.after.clone_from(&rows.next);
        if let Some(key) = rows.invalid_keys.first() {
            page.problems.push(format!(
                "{}: {} rows, such as {key:?}, hold a count under a key that is not an id as the \
                 service spells it, so they are never written. Change their keys or clear them",
                spec.name(),
                rows.invalid_keys.len()
            ));
        }
        let compared = ledger.compare_rows(&sink, &rows).await?;
        page.compared += compared.equal;
        if compared.suspects.is_empty() {
            return Ok(());
        }
        let Some(again) = readable(column.counts_of(&compared.suspect_ids()).await, spec, page)
        else {
            return Ok(());
        };
        let confirmed = ledger.confirm_rows(&sink, &compared, &again).await?;
        page.changing += confirmed.changing;
        page.compared += compared.suspects.len() as u64 - confirmed.changing;

        let mut wrong = Vec::new();
        for WrongRow { id, found, owed } in confirmed.wrong {
            let mut detail = format!(
                "{} is {found}, but the ledger has {}",
                spec.target, owed.count
            );
            if let Some(refusal) = &owed.refusal {
                detail +=
                    &format!("; the row refuses it ({refusal}): widen the column or drop the rule");
            }
            let action = action.clone();
            let item = Item { action, id };
            let mut difference = difference(&item, Place::Column, found as i64, owed.count, detail);
            difference.mended = self.repair && owed.refusal.is_none();
            page.differences.push(difference);
            wrong.push(item);
        }
        // Only the sink writes a row, under the row's lock, so an older count cannot land last.
        if self.repair && !wrong.is_empty() {
            ledger.remember(&Vec::from_iter(&wrong)).await?;
        }
        Ok(())
    }

    /// Counts the rows that a take-over would set to zero, and reports a problem if they are most
    /// of those that hold a count. That is how a column looks when its likes were never imported.
    pub(super) async fn check_take_over(
        &self,
        action: &ActionName,
        walk: &mut Walk,
        page: &mut AuditPage,
    ) -> Result<(), Halt> {
        let ledger = &self.likes.instance.ledger;
        let spec = self.column_of(action).ok_or(Halt::Cursor)?;
        let Some(column) = self.find_column(spec, page).await? else {
            return Ok(());
        };
        let rows = column.rows_after(walk.after.as_deref(), ITEMS).await;
        let Some(rows) = readable(rows, spec, page) else {
            return Ok(());
        };
        walk.after.clone_from(&rows.next);
        let compared = ledger
            .compare_rows(&ledger.sink(spec).await?, &rows)
            .await?;
        let zeroed = compared.suspects.iter().filter(|row| row.owed.count == 0);
        walk.zeroed_rows = walk.zeroed_rows.saturating_add(zeroed.count() as u64);
        walk.non_zero_rows = walk.non_zero_rows.saturating_add(compared.non_zero);
        if walk.after.is_none() && walk.zeroed_rows > walk.non_zero_rows / 2 {
            page.problems.push(format!(
                "{}: {} is not taken over, because {} of its {} non-zero rows would fall to zero. \
                 Import its likes first. If those counts are to go, add --allow-zeroing \
                 (`allow_zeroing` over HTTP)",
                spec.name(),
                spec.target,
                walk.zeroed_rows,
                walk.non_zero_rows
            ));
        }
        Ok(())
    }

    /// `None`, with the problem on the page, if the column cannot be used.
    async fn find_column(
        &self,
        spec: &SinkSpec,
        page: &mut AuditPage,
    ) -> Result<Option<CountColumn>, Halt> {
        let sources = ColumnSource::all(&self.likes.instance.config, 1);
        let sources = sources.map_err(LedgerError::from)?;
        let source = sources.get(&spec.action).ok_or(Halt::Cursor)?;
        Ok(readable(source.find().await, spec, page))
    }

    async fn take_column(
        &self,
        spec: &SinkSpec,
        mut sink: Sink,
        page: &mut AuditPage,
    ) -> Result<Sink, Halt> {
        let ledger = &self.likes.instance.ledger;
        // counter-consumer may decide the other way between the two calls, but only once.
        while sink.ours != Some(true) {
            ledger.set_owner(&sink, true).await?;
            sink = ledger.sink(spec).await?;
            let note = format!("{}: {} is taken over", spec.name(), spec.target);
            page.notes.extend((sink.ours == Some(true)).then_some(note));
        }
        Ok(sink)
    }
}
