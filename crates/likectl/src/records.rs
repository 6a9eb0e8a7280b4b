//! The ledger as import, diff and export reach it: directly, with the configuration to read it by.

use anyhow::{Context, Result, ensure};
use like_files::Subject;
use like_ledger::{Inspection, Ledger};
use like_runtime::{Config, config::Action};

use crate::{console::WrongCall, target::Target};

pub struct Records {
    pub config: Config,
    pub ledger: Ledger,
}

impl Records {
    pub async fn open(target: &Target) -> Result<Self> {
        let config = target.config()?;
        let ledger = Ledger::new(&config, 2)?;
        ensure!(
            inspect(&ledger, &config).await?.pending_migrations == 0,
            "the ledger is not set up yet: start the services, or run `likectl migrate`"
        );
        Ok(Self { config, ledger })
    }

    pub fn action(&self, name: &str) -> Result<&Action> {
        let names = || self.config.actions().map(|action| action.name.as_str());
        let found = self.config.actions().find(|a| a.name.as_str() == name);
        let known = names().collect::<Vec<_>>().join(", ");
        Ok(found.ok_or_else(|| WrongCall(format!("{name:?} is none of the actions: {known}")))?)
    }

    pub fn subjects(&self) -> Vec<Subject> {
        self.config.actions().map(subject).collect()
    }
}

/// Fails if the configuration would misread what the ledger holds.
pub async fn inspect(ledger: &Ledger, config: &Config) -> Result<Inspection> {
    let found = ledger.inspect(config).await;
    let mut found = found.context("check Postgres and database_url")?;
    match found.conflicts.is_empty() {
        true => Ok(found),
        false => Err(found.conflicts.remove(0).into()),
    }
}

pub fn subject(action: &Action) -> Subject {
    Subject {
        action: action.name.clone(),
        ids: action.ids,
        tally: action.is_tally(),
        refuses_self: !action.allow_self(),
    }
}
