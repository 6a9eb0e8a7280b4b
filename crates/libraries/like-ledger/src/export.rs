//! Everything that the ledger holds, as of one moment.

use like_core::{ActionName, Version};
use like_events::Id;
use sqlx::query;

use crate::{
    Ledger, LedgerError,
    cursor::{UNHURRIED, declare, fetch},
    database::Transaction,
    ids::stored_id,
};

const ONE_MOMENT: &str = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY";
const EDGES: &str = "SELECT item, user_id, (extract(epoch FROM at) * 1000000)::bigint, false \
    FROM edges WHERE action = $1 ORDER BY item, user_id";
const TOTALS: &str = "SELECT item, NULL::text, count, false \
    FROM counts WHERE action = $1 AND count > 0 ORDER BY item";
const OF_USER: &str = include_str!("export_user.sql");

pub struct Export(Transaction);

/// An edge with its time, or without a user a tally with its total.
pub struct Held {
    pub item: Id,
    pub user: Option<Id>,
    pub value: i64,
    pub suspended: bool,
}

impl Ledger {
    /// Fails unless that moment has each partition's writes through `heads`, as a standby may not.
    pub async fn export(&self, heads: &[Version]) -> Result<Export, LedgerError> {
        let settings = format!("{ONE_MOMENT}; {}; {UNHURRIED}", self.settings);
        let mut transaction = self.database.begin(&settings).await?;
        let require = query("SELECT require_positions($1)").bind(heads);
        require.execute(&mut *transaction).await?;
        Ok(Export(transaction))
    }
}

impl Export {
    /// Starts on an action. The one before must have been read to its end.
    pub async fn open(
        &mut self,
        action: &ActionName,
        is_tally: bool,
        user: Option<&Id>,
    ) -> Result<(), LedgerError> {
        let number = action.number();
        let open = match user {
            Some(user) => query(declare(OF_USER)).bind(number).bind(user.as_str()),
            None if is_tally => query(declare(TOTALS)).bind(number),
            None => query(declare(EDGES)).bind(number),
        };
        open.execute(&mut *self.0).await?;
        Ok(())
    }

    pub async fn read(&mut self) -> Result<Option<Vec<Held>>, LedgerError> {
        let rows = fetch::<(String, Option<String>, i64, bool)>(&mut self.0).await?;
        let held = |(item, user, value, suspended): (String, Option<String>, _, _)| {
            Ok(Held {
                item: stored_id(&item)?,
                user: user.as_deref().map(stored_id).transpose()?,
                value,
                suspended,
            })
        };
        rows.map(|rows| rows.into_iter().map(held).collect())
            .transpose()
    }

    /// Whether any edge is held for a suspended user.
    pub async fn has_suspended(&mut self) -> Result<bool, LedgerError> {
        let any = query("SELECT FROM suspended_edges LIMIT 1");
        Ok(any.fetch_optional(&mut *self.0).await?.is_some())
    }
}
