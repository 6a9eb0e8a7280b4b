//! How many edges a user has.
//!
//! A counter for every user would cost each like a row update. So a user's edges are counted in the
//! index, and only one who is found to have over [`COUNTED`] is **promoted** to a row in `totals`,
//! which is kept up from then on.

mod upkeep;

use like_core::ActionName;
use like_events::Id;
use sqlx::{query, query_as};
use uuid::Uuid;

pub(crate) use upkeep::{Promoted, forget};

use crate::{
    LedgerError, Reader, Side,
    apply::lock_partitions,
    batches::Batches,
    calls::{array, lines},
    database::{BULK, PROMPT},
    ids::numbers,
};

const COUNTED: i64 = 1000;

/// A user, and the numbers of some actions.
type Asked = (Id, Vec<i32>);
/// With whether a row keeps it. If none does, it is counted only to just past [`COUNTED`].
type Total = (i64, bool);
pub(crate) type Totals = Batches<(), Asked, Vec<Total>>;

impl Reader {
    /// The user's total for each action, in order.
    pub async fn totals(&self, user: &Id, actions: &[ActionName]) -> Result<Vec<i64>, LedgerError> {
        let reader = self.clone();
        let query = move |asked| reader.clone().counted(asked);
        let asked = (user.clone(), numbers(actions));
        let rows = self.shared.totals.ask((), asked, query).await?;
        let mut totals = Vec::new();
        for (action, (total, kept)) in actions.iter().zip(rows) {
            totals.push(match kept || total <= COUNTED {
                true => total,
                false => self.promoted_total(user, action).await?,
            });
        }
        Ok(totals)
    }

    async fn counted(self, asked: Vec<Asked>) -> Result<Vec<Vec<Total>>, LedgerError> {
        let (actions, users): (Vec<i32>, Vec<&str>) = (asked.iter())
            .flat_map(|(user, actions)| actions.iter().map(|action| (*action, user.as_str())))
            .unzip();
        let (actions, users) = (array(actions.iter()), lines(users.into_iter()));
        let call = format!("user_totals({actions}, {users}, {})", COUNTED + 1);
        let mut rows: Vec<(i64, i64, bool)> = self.call(&call).await?;
        rows.sort_unstable();
        let mut totals = rows.into_iter().map(|(_, total, kept)| (total, kept));
        let of_user = |(_, actions): &Asked| totals.by_ref().take(actions.len()).collect();
        Ok(asked.iter().map(of_user).collect())
    }

    /// A count that outlasts its request goes on, so that a later request finds it done.
    async fn promoted_total(&self, user: &Id, action: &ActionName) -> Result<i64, LedgerError> {
        let (reader, user, action) = (self.clone(), user.clone(), action.clone());
        let total = async {
            let turn = self.promoting.clone().lock_owned().await;
            let promote = tokio::spawn(async move {
                let (_turn, promote) = (turn, reader.promote(user, action));
                reader.ledger.database.within(BULK, promote).await
            });
            promote.await.ok()
        };
        let total = tokio::time::timeout(PROMPT, total).await;
        total.ok().flatten().ok_or(LedgerError::Timeout)?
    }

    /// Makes the row with the ledger locked, and counts with it free. Every change from the first
    /// step on is in `delta`, so the count less `delta` is the same at any later moment.
    async fn promote(&self, user: Id, action: ActionName) -> Result<i64, LedgerError> {
        let mut transaction = self.ledger.begin().await?;
        lock_partitions(&mut transaction).await?;
        let insert = query(include_str!("promote.sql")).bind(user.as_str());
        let insert = insert.bind(action.number());
        insert.execute(&mut *transaction).await?;
        transaction.commit().await?;

        let mut transaction = self.begin().await?;
        let patience = query("SET LOCAL statement_timeout = '25s'");
        patience.execute(&mut *transaction).await?;
        let row = "SELECT token, base, delta FROM totals WHERE (user_id, action) = ($1, $2)";
        let row = query_as(row).bind(user.as_str()).bind(action.number());
        let row: Option<(Uuid, Option<i64>, i64)> = row.fetch_optional(&mut *transaction).await?;
        let total = match row {
            Some((_, Some(base), delta)) => base + delta,
            _ => {
                let side = Side::ItemsOf(user.clone(), action.clone());
                side.size(&mut transaction, i64::MAX).await?
            }
        };
        transaction.commit().await?;

        if let Some((token, None, delta)) = row {
            let update =
                "UPDATE totals SET base = $4 WHERE (user_id, action, token) = ($1, $2, $3)";
            let update = query(update).bind(user.as_str()).bind(action.number());
            let update = update.bind(token).bind(total - delta);
            self.ledger
                .alone(async |to| update.execute(to).await)
                .await?;
        }
        Ok(total)
    }
}
