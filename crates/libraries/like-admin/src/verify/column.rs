//! Compares a column's rows with the ledger's counts, and takes a column over.

use like_core::{ActionName, Item};
use like_ledger::{ColumnPage, ColumnSource, CountColumn, LedgerError, Owner, SinkSpec, WrongRow};
use like_wire::Place;

use super::page::{ITEMS, Page, VerifyError, difference};

impl<'a> Page<'a> {
    pub async fn compare_column(&mut self, action: &ActionName) -> Result<(), VerifyError> {
        let (spec, source) = self.column_of(action)?;
        let after = self.cursor.after.take();
        let is_taking_over = self.options.take_over.as_ref() == Some(action);
        let mut sink = self.ledger.sinks.find(spec).await?;
        if sink.owner() != Owner::Service && !is_taking_over {
            let why = match sink.owner() {
                Owner::Application => spec.not_ours(),
                _ => "counter-consumer has not looked at the column yet".into(),
            };
            (self.report.notes).push(format!("{} is not compared: {why}", spec.name()));
            return Ok(());
        }
        let Some(column) = self.readable(spec, source.find().await) else {
            return Ok(());
        };
        if is_taking_over && self.options.repair {
            if self.ledger.sinks.is_unconfigured(&sink).await? {
                let why = "no counter-consumer has this column. Restart them with this \
                           configuration first";
                self.refuse_take_over(spec, why);
                return Ok(());
            }
            // counter-consumer may give the column to the application meanwhile, but only once.
            while sink.owner() != Owner::Service {
                self.ledger.sinks.set_owner(&sink, Owner::Service).await?;
                sink = self.ledger.sinks.find(spec).await?;
                let note = format!("{}: {} is taken over", spec.name(), spec.target);
                (self.report.notes).extend((sink.owner() == Owner::Service).then_some(note));
            }
        }

        let Some(rows) = self.read_rows(spec, &column, after).await else {
            return Ok(());
        };
        if let Some(key) = rows.invalid_keys.first() {
            self.report.problems.push(format!(
                "{}: {} rows, such as {key:?}, hold a count under a key that is not an id as the \
                 service spells it, so they are never written. Change their keys or clear them",
                spec.name(),
                rows.invalid_keys.len()
            ));
        }
        let compared = self.ledger.audit.compare_rows(&sink, &rows).await?;
        self.report.compared += compared.equal;
        if compared.suspects.is_empty() {
            return Ok(());
        }
        let again = column.counts_of(&compared.suspect_ids()).await;
        let Some(again) = self.readable(spec, again) else {
            return Ok(());
        };
        let confirmed = self
            .ledger
            .audit
            .confirm_rows(&sink, &compared, &again)
            .await?;
        self.report.changing += confirmed.changing;
        self.report.compared += compared.suspects.len() as u64 - confirmed.changing;
        let wrong = confirmed.wrong.into_iter();
        let wrong = Vec::from_iter(wrong.map(|row| self.report_row(spec, row)));
        // Only the sink writes a row, under the row's lock, so an older count cannot land last.
        if self.options.repair && !wrong.is_empty() {
            self.ledger
                .audit
                .mark_dirty(&Vec::from_iter(&wrong))
                .await?;
        }
        Ok(())
    }

    /// Refuses a take-over that would set most of the non-zero rows to zero. That is how a column
    /// looks when its likes were never imported.
    pub async fn check_take_over(&mut self, action: &ActionName) -> Result<(), VerifyError> {
        let (spec, source) = self.column_of(action)?;
        let after = self.cursor.after.take();
        let Some(column) = self.readable(spec, source.find().await) else {
            return Ok(());
        };
        let Some(rows) = self.read_rows(spec, &column, after).await else {
            return Ok(());
        };
        let sink = self.ledger.sinks.find(spec).await?;
        let compared = self.ledger.audit.compare_rows(&sink, &rows).await?;
        let zeroed = compared
            .suspects
            .iter()
            .filter(|row| row.expected.count == 0);
        let zeroed = self
            .cursor
            .zeroed_rows
            .saturating_add(zeroed.count() as u64);
        let non_zero = self.cursor.non_zero_rows.saturating_add(compared.non_zero);
        (self.cursor.zeroed_rows, self.cursor.non_zero_rows) = (zeroed, non_zero);
        if rows.next.is_none() && zeroed > non_zero / 2 {
            let why = format!(
                "{zeroed} of its {non_zero} non-zero rows would fall to zero. Import its likes \
                 first. If those counts are to go, add --allow-zeroing (`allow_zeroing` over HTTP)"
            );
            self.refuse_take_over(spec, &why);
        }
        Ok(())
    }

    fn column_of(&self, action: &ActionName) -> Result<(&'a SinkSpec, ColumnSource), VerifyError> {
        let mut sinks = self.engine.sinks.iter();
        let spec = sinks.find(|spec| spec.action == *action && spec.as_column().is_some());
        let mut sources = ColumnSource::all(&self.engine.config, 1).map_err(LedgerError::from)?;
        spec.zip(sources.remove(action)).ok_or(VerifyError::Cursor)
    }

    /// Reads the next rows, and moves the cursor past them.
    async fn read_rows(
        &mut self,
        spec: &SinkSpec,
        column: &CountColumn,
        after: Option<String>,
    ) -> Option<ColumnPage> {
        let rows = self.readable(spec, column.rows_after(after.as_deref(), ITEMS).await)?;
        self.cursor.after.clone_from(&rows.next);
        Some(rows)
    }

    /// Reports an error as a problem, so that the other columns are still compared.
    fn readable<T>(&mut self, spec: &SinkSpec, read: Result<T, LedgerError>) -> Option<T> {
        if let Err(error) = &read {
            let problem = format!("{}: {error}. Run `likectl check`", spec.name());
            self.report.problems.push(problem);
        }
        read.ok()
    }

    fn refuse_take_over(&mut self, spec: &SinkSpec, why: &str) {
        let (name, target) = (spec.name(), &spec.target);
        let problem = format!("{name}: {target} is not taken over, because {why}");
        self.report.problems.push(problem);
    }

    /// Reports a wrong row as a difference, and returns its item.
    fn report_row(&mut self, spec: &SinkSpec, row: WrongRow) -> Item {
        let (found, count, refusal) = (row.found, row.expected.count, row.expected.refusal);
        let mut detail = format!("{} is {found}, but the ledger has {count}", spec.target);
        if let Some(why) = &refusal {
            detail += &format!("; the row refuses it ({why}): widen the column or drop the rule");
        }
        let action = spec.action.clone();
        let item = Item { action, id: row.id };
        let mut difference = difference(&item, Place::Column, found as i64, count, detail);
        difference.mended = self.options.repair && refusal.is_none();
        self.report.differences.push(difference);
        item
    }
}
