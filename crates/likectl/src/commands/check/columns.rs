//! Checks each count column in the application's tables.

use anyhow::{Context, Result};
use futures_util::future::join_all;
use like_ledger::{CountColumn, Database, Inspection, LedgerError, SinkSpec};
use like_runtime::{Config, config::Column};

use super::{Check, Found, State, faults_or, named};

pub(super) async fn all(
    config: &Config,
    specs: &[SinkSpec],
    ledger: Option<&Inspection>,
) -> Vec<Check> {
    let columns = specs.iter().filter_map(|spec| {
        let ours = ledger.and_then(|ledger| ledger.is_ours(spec));
        let found = column(config, spec, spec.column.as_ref()?, ours);
        Some(async { named(&spec.name(), found.await) })
    });
    join_all(columns).await.into_iter().flatten().collect()
}

async fn column(
    config: &Config,
    spec: &SinkSpec,
    settings: &Column,
    ours: Option<bool>,
) -> Result<Found> {
    let database = Database::of(settings, config, 1)?;
    let column = match CountColumn::find(&database, settings, spec.ids).await {
        Err(error @ LedgerError::Column(_)) => Err(error).context("correct the setting or table"),
        found => found.context("check the column's server and database_url"),
    }?;
    let faults = column.faults().await?;
    let target = &spec.target;
    Ok(match ours {
        _ if !faults.is_empty() => faults_or(faults, String::new()),
        Some(true) => vec![(State::Ok, format!("{target} is the service's"))],
        None if !column.holds_counts().await? => {
            let good = format!("{target} holds no counts, so it will be the service's");
            vec![(State::Ok, good)]
        }
        _ => vec![(State::Note, spec.not_ours())],
    })
}
