//! The ledger's own list of actions. Jobs and caps go by it, since during a rollout each process
//! knows only the actions of its own configuration.

use std::collections::BTreeMap;

use like_core::{ActionName, Entry};
use like_runtime::Config;
use sea_orm::{ConnectionTrait, DatabaseTransaction, DbBackend, Statement};
use sqlx::{PgConnection, query, query_scalar};

use crate::{Ledger, LedgerError, ids::numbers};

const RENEW_CAPS: &str =
    "UPDATE actions SET capped_until = now() + interval '10 min' WHERE id = ANY ($1)";

/// Records which of the configuration's actions are tallies, and which have a cap.
pub(crate) async fn describe(
    transaction: &DatabaseTransaction,
    config: &Config,
) -> Result<(), LedgerError> {
    let tallies = config.actions().filter(|action| action.is_tally());
    let capped = config.actions().filter(|a| a.max_per_user.is_some());
    let mark_tallies = "UPDATE actions SET tally = true WHERE id = ANY ($1) AND NOT tally";
    for (sql, ids) in [
        (
            mark_tallies,
            Vec::from_iter(tallies.map(|a| a.name.number())),
        ),
        (RENEW_CAPS, Vec::from_iter(capped.map(|a| a.name.number()))),
    ] {
        let statement = Statement::from_sql_and_values(DbBackend::Postgres, sql, [ids.into()]);
        transaction.execute_raw(statement).await?;
    }
    Ok(())
}

/// Lists the actions of these writes, in case a failover has lost their rows: no edge is ever stored
/// under an action that jobs would overlook. Returns the numbers of the actions that have a cap.
pub(crate) async fn list_written<'a>(
    connection: &mut PgConnection,
    entries: impl Iterator<Item = &'a Entry>,
) -> sqlx::Result<Vec<i32>> {
    let mut written = BTreeMap::new();
    for Entry { write, .. } in entries {
        written.insert(&write.item.action, !write.is_toggle());
    }
    if written.is_empty() {
        return Ok(Vec::new());
    }
    query_scalar(include_str!("list_written.sql"))
        .bind(Vec::from_iter(written.keys().map(|name| name.number())))
        .bind(Vec::from_iter(written.keys().map(|name| name.as_str())))
        .bind(Vec::from_iter(written.into_values()))
        .fetch_all(connection)
        .await
}

impl Ledger {
    /// Every action of a kind that any process has been configured with.
    pub async fn actions_of(&self, kind: &str) -> Result<Vec<ActionName>, LedgerError> {
        let read = query_scalar("SELECT name FROM actions WHERE split_part(name, '.', 1) = $1");
        let read = read.bind(kind);
        let names: Vec<String> = self.alone(async |to| read.fetch_all(to).await).await?;
        Ok(Vec::from_iter(
            names.iter().filter_map(|name| ActionName::parse(name)),
        ))
    }

    /// Has counter-consumer note, for ten more minutes, who adds to this configuration's capped
    /// actions.
    pub async fn renew_caps(&self) -> Result<(), LedgerError> {
        let renew = query(RENEW_CAPS).bind(numbers(&self.capped));
        self.alone(async |to| renew.execute(to).await.map(drop))
            .await
    }
}
