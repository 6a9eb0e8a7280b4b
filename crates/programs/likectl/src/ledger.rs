//! The direct connection to the ledger that import, diff and export use.

use anyhow::{Context, Result, ensure};
use like_files::Subject;
use like_ledger::{Inspection, Ledger, RemovedAction};
use like_runtime::{Config, config::Action};

use crate::{console::UsageError, target::Target};

pub struct OpenLedger {
    pub config: Config,
    pub ledger: Ledger,
    removed: Vec<RemovedAction>,
}

impl OpenLedger {
    pub async fn open(target: &Target) -> Result<Self> {
        let config = target.config()?;
        let ledger = Ledger::new(&config, 2)?;
        let inspection = inspect(&ledger, &config).await?;
        ensure!(
            inspection.pending_migrations == 0,
            "the ledger is not set up yet: start the services, or run `likectl migrate`"
        );
        Ok(Self {
            config,
            ledger,
            removed: inspection.removed_actions,
        })
    }

    pub fn action(&self, name: &str) -> Result<&Action> {
        let names = || self.config.actions().map(|action| action.name.as_str());
        let found = self.config.actions().find(|a| a.name.as_str() == name);
        Ok(found.ok_or_else(|| unknown_action(name, names()))?)
    }

    pub fn subjects(&self) -> Vec<Subject> {
        self.config.actions().map(subject).collect()
    }

    /// The configured actions, and then the removed ones whose data the ledger still holds.
    pub fn stored_subjects(&self) -> Vec<Subject> {
        let removed = self.removed.iter().map(|action| Subject {
            action: action.name.clone(),
            ids: action.ids,
            tally: action.is_tally,
            refuses_self: false,
        });
        self.subjects().into_iter().chain(removed).collect()
    }
}

pub fn unknown_action<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> UsageError {
    let known = known.collect::<Vec<_>>().join(", ");
    UsageError(format!("{name:?} is none of the actions: {known}"))
}

/// Fails if the configuration would misread what the ledger holds.
pub async fn inspect(ledger: &Ledger, config: &Config) -> Result<Inspection> {
    let found = ledger.schema.inspect(config).await;
    let mut found = found.context("check Postgres and database_url")?;
    match found.conflicts.is_empty() {
        true => Ok(found),
        false => Err(found.conflicts.remove(0).into()),
    }
}

fn subject(action: &Action) -> Subject {
    Subject {
        action: action.name.clone(),
        ids: action.ids,
        tally: action.is_tally(),
        refuses_self: !action.allow_self(),
    }
}
