//! Reads everything that the ledger holds, from one snapshot.

use like_core::{ActionName, Version};
use like_events::Id;
use sqlx::query;

use super::ItemStore;
use crate::{
    Result, Transaction,
    database::cursor::{LONG_RUNNING, declare, fetch},
    values::stored_id,
};

const SNAPSHOT: &str = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY";

pub struct Export(Transaction);

/// An edge with its time or, if there is no user, a tally with its total.
pub struct ExportedRow {
    pub item: Id,
    pub user: Option<Id>,
    pub value: i64,
    pub suspended: bool,
}

impl ItemStore {
    /// Fails unless the snapshot has each partition's writes up to `heads`. A standby may lack them.
    pub async fn export(&self, heads: &[Version]) -> Result<Export> {
        let mut tx = self.0.begin(&format!("{SNAPSHOT}; {LONG_RUNNING}")).await?;
        let require = query("SELECT require_positions($1)").bind(heads);
        require.execute(tx.sql()).await?;
        Ok(Export(tx))
    }
}

impl Export {
    /// Starts reading an action. The previous one must have been read to its end.
    pub async fn open(
        &mut self,
        action: &ActionName,
        is_tally: bool,
        user: Option<&Id>,
    ) -> Result<()> {
        let cursor = |sql| declare(sql).bind(action.number());
        let open = match user {
            Some(user) => cursor(include_str!("export_user.sql")).bind(user.as_str()),
            None if is_tally => cursor(include_str!("export_totals.sql")),
            None => cursor(include_str!("export_edges.sql")),
        };
        Ok(open.execute(self.0.sql()).await.map(drop)?)
    }

    pub async fn read(&mut self) -> Result<Option<Vec<ExportedRow>>> {
        let row = |(item, user, value, suspended): (String, Option<String>, i64, bool)| {
            Ok(ExportedRow {
                item: stored_id(&item)?,
                user: user.as_deref().map(stored_id).transpose()?,
                value,
                suspended,
            })
        };
        let rows = fetch(&mut self.0).await?;
        (rows.map(|rows| rows.into_iter().map(row).collect())).transpose()
    }

    /// Whether the ledger holds any edge of a suspended user.
    pub async fn has_suspended(&mut self) -> Result<bool> {
        let any = query("SELECT FROM suspended_edges LIMIT 1");
        Ok(any.fetch_optional(self.0.sql()).await?.is_some())
    }
}
