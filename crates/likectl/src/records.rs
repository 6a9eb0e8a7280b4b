//! The ledger as import, diff and export reach it: directly, with the configuration to read it by.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use like_client::{Client, wire::Status};
use like_files::Subject;
use like_ledger::Ledger;
use like_runtime::{Config, config::Action};
use tokio::time::{Instant, sleep};

use crate::{
    audit::{reachable, refuse_loss},
    console::{WrongCall, progress},
    target::Target,
};

const POLL: Duration = Duration::from_millis(50);
/// How long the ledger may stand still while it is waited for.
const STALL: Duration = Duration::from_secs(30);

pub struct Records {
    pub config: Config,
    pub ledger: Ledger,
}

impl Records {
    pub async fn open(target: &Target) -> Result<Self> {
        let config = target.config()?;
        let ledger = Ledger::new(&config, 2)?;
        let found = ledger.inspect(&config).await;
        let found = found.context("check Postgres and database_url")?;
        if let Some(conflict) = found.conflicts.into_iter().next() {
            return Err(conflict.into());
        }
        ensure!(
            found.pending_migrations == 0,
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

pub fn subject(action: &Action) -> Subject {
    Subject {
        action: action.name.clone(),
        ids: action.ids,
        tally: action.is_tally(),
        refuses_self: !action.allow_self(),
    }
}

/// Waits until the ledger has every write that has been accepted by now.
pub async fn catch_up(client: &Client) -> Result<()> {
    let _progress = progress("waiting for the ledger");
    let (mut status, mut moved) = (reachable(client).await?, Instant::now());
    // A partition that is between epochs has no head yet.
    let mut heads = vec![None; status.partitions.len()];
    let mut has_reached = |status: &Status| {
        let mut reached = true;
        for (partition, head) in status.partitions.iter().zip(&mut heads) {
            *head = head.or(partition.head);
            reached &= head.is_some() && partition.position >= *head;
        }
        reached
    };
    while !has_reached(&status) {
        refuse_loss(&status)?;
        if moved.elapsed() > STALL {
            bail!("the ledger is behind and does not move; `likectl status` says why");
        }
        sleep(POLL).await;
        let applied = std::mem::replace(&mut status, reachable(client).await?).applied;
        if status.applied > applied {
            moved = Instant::now();
        }
    }
    Ok(())
}

/// In microseconds since 1970.
pub fn now() -> i64 {
    microseconds(SystemTime::now())
}

pub fn microseconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_micros() as i64)
}
