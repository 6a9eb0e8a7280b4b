mod partitions;

use std::fmt;

use anyhow::{Context, Result};
use like_ledger::Ledger;
use serde::Serialize;

use crate::{
    console::{Console, progress},
    ledger::inspect,
    target::Target,
};

#[derive(Serialize)]
struct Report {
    migrations_applied: usize,
    partitions: u16,
    /// Set if the number has changed.
    partitions_before: Option<usize>,
    notes: Vec<String>,
}

pub async fn run(target: &Target, console: &Console) -> Result<bool> {
    let config = target.config()?;
    let ledger = Ledger::new(&config, 1)?;
    let found = inspect(&ledger, &config).await?;
    let mut report = Report {
        migrations_applied: found.pending_migrations,
        partitions: config.partitions,
        partitions_before: None,
        notes: Vec::new(),
    };
    if found.other_partitions.is_some() {
        let (before, notes) = partitions::change(&config, &ledger).await?;
        (report.partitions_before, report.notes) = (Some(before), notes);
    } else {
        let _progress = progress("migrating");
        let prepared = ledger.schema.prepare(&config).await;
        prepared.context("the ledger is unchanged; `likectl check` may say more")?;
    }
    for action in ledger.schema.unwanted_rankings(&config).await? {
        let name = &action.name;
        let loss = match action.is_tally() {
            true => "A tally's windows cannot be rebuilt.",
            false => "Turning them on again rebuilds them.",
        };
        console.confirm(&format!(
            "{name} no longer has `rankings = true`, so its rankings will be dropped. {loss}"
        ))?;
        let _progress = progress("dropping rankings");
        ledger.schema.drop_rankings(name).await?;
        report.notes.push(format!("dropped the rankings of {name}"));
    }
    console.report(&report)?;
    Ok(true)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let applied = self.migrations_applied;
        writeln!(f, "The ledger is up to date: {applied} migrations applied.")?;
        if let Some(before) = self.partitions_before {
            writeln!(
                f,
                "It has {} partitions in place of {before}. Start the services with the new value.",
                self.partitions
            )?;
        }
        (self.notes.iter()).try_for_each(|note| writeln!(f, "note: {note}"))
    }
}
