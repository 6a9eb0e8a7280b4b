//! Checks each count column, and that the ledger hides none of the application's tables.

use anyhow::{Context, Result};
use futures_util::future::join_all;
use like_ledger::{ColumnSource, HiddenTables, Inspection, Ledger, LedgerError, Owner, SinkSpec};
use like_runtime::Config;

use super::{Check, Found, State, faults_or, named};

pub(super) async fn all(
    config: &Config,
    specs: &[SinkSpec],
    ledger: Option<&Inspection>,
) -> Vec<Check> {
    // The columns are checked at once, so each may need a connection.
    let sources = match ColumnSource::all(config, specs.len().max(1) as u32) {
        Ok(sources) => sources,
        Err(error) => return named("columns", Err(error.into())),
    };
    let with_column = specs.iter().filter(|spec| spec.as_column().is_some());
    let columns = with_column.filter_map(|spec| {
        let owner = ledger.map_or(Owner::Undecided, |ledger| ledger.owner(spec));
        let found = column(sources.get(&spec.action)?, spec, owner);
        Some(async { named(&spec.name(), found.await) })
    });
    let columns = join_all(columns).await.into_iter().flatten();
    let search_path = match ledger {
        Some(_) => named("search_path", search_path(config).await),
        None => Vec::new(),
    };
    search_path.into_iter().chain(columns).collect()
}

async fn column(source: &ColumnSource, spec: &SinkSpec, owner: Owner) -> Result<Found> {
    let column = match source.find().await {
        Err(error @ LedgerError::Column(_)) => Err(error).context("correct the setting or table"),
        found => found.context("check the column's server and database_url"),
    }?;
    let checked = column.check().await?;
    let target = &spec.target;
    let trial = match checked.write_tried {
        true => "a trial write worked and was rolled back",
        false => "it has no free row for a trial write",
    };
    let mut found = match owner {
        _ if !checked.faults.is_empty() => faults_or(checked.faults, String::new()),
        Owner::Service => vec![(State::Ok, format!("{target} is the service's; {trial}"))],
        Owner::Undecided if !source.holds_counts().await? => {
            let good = format!("{target} holds no counts, so it will be the service's; {trial}");
            vec![(State::Ok, good)]
        }
        _ => vec![(State::Note, spec.not_ours())],
    };
    if !checked.triggers.is_empty() {
        let note = format!(
            "each change of a count fires these triggers: {}. To exempt the column, see \
             \"Triggers\" in docs/columns.md",
            checked.triggers.join(", ")
        );
        found.push((State::Note, note));
    }
    Ok(found)
}

async fn search_path(config: &Config) -> Result<Found> {
    let Some(HiddenTables { role, tables }) =
        Ledger::new(config, 1)?.schema.hidden_tables().await?
    else {
        return Ok(Found::new());
    };
    let (state, effect) = match tables.is_empty() {
        true => (State::Note, "its new tables are created there".into()),
        false => (State::Failed, format!("it hides {}", tables.join(", "))),
    };
    let detail = format!(
        "the ledger's schema {} comes early in the search_path of the role {role}, so for an \
         application that uses this role, {effect}. Leave it out with ALTER ROLE \"{role}\" SET \
         search_path = public, or give the service a role of another name",
        config.namespace
    );
    Ok(vec![(state, detail)])
}
