//! How many edges a user has.
//!
//! A counter for every user would add a row update to every like. So a user's edges are counted in
//! the index on each read. A user who turns out to have more than [`MAX_COUNTED`] is promoted: they
//! get a row in `totals`, which the writer updates from then on.

use like_core::ActionName;
use like_events::Id;
use sea_orm::prelude::*;
use sqlx::{query, raw_sql};

use super::{ListReader, Side, batches::Batches};
use crate::{
    LedgerError, Result,
    database::{BULK, SHORT},
    entities::user_total,
    partitions::lock_partitions,
    values::{array, lines, numbers},
};

const MAX_COUNTED: i64 = 1000;

/// A user, and the numbers of some actions.
type Request = (Id, Vec<i32>);
/// A total, and whether it is stored. If it is not, counting stopped just past [`MAX_COUNTED`].
type Total = (i64, bool);
pub(super) type Totals = Batches<(), Request, Vec<Total>>;

impl ListReader {
    /// The user's total for each action, in order.
    pub async fn totals(&self, user: &Id, actions: &[ActionName]) -> Result<Vec<i64>> {
        let reader = self.clone();
        let query = move |asked| reader.clone().counted(asked);
        let asked = (user.clone(), numbers(actions));
        let rows = self.shared.totals.ask((), asked, query).await?;
        let mut totals = Vec::new();
        for (action, (total, is_stored)) in actions.iter().zip(rows) {
            totals.push(match is_stored || total <= MAX_COUNTED {
                true => total,
                false => self.promoted_total(user, action).await?,
            });
        }
        Ok(totals)
    }

    async fn counted(self, asked: Vec<Request>) -> Result<Vec<Vec<Total>>> {
        let (actions, users): (Vec<i32>, Vec<&str>) = (asked.iter())
            .flat_map(|(user, actions)| actions.iter().map(|action| (*action, user.as_str())))
            .unzip();
        let (actions, users) = (array(actions.iter()), lines(users.into_iter()));
        let call = format!("user_totals({actions}, {users}, {})", MAX_COUNTED + 1);
        let mut rows: Vec<(i64, i64, bool)> = self.call(&call).await?;
        rows.sort_unstable();
        let mut totals = rows
            .into_iter()
            .map(|(_, total, is_stored)| (total, is_stored));
        let of_user = |(_, actions): &Request| totals.by_ref().take(actions.len()).collect();
        Ok(asked.iter().map(of_user).collect())
    }

    /// If the request times out, the promotion continues, so that a later request finds it done.
    async fn promoted_total(&self, user: &Id, action: &ActionName) -> Result<i64> {
        let (reader, user, action) = (self.clone(), user.clone(), action.clone());
        let total = async {
            let turn = self.promoting.clone().lock_owned().await;
            let promote = tokio::spawn(async move {
                let (_turn, promote) = (turn, reader.promote(user, action));
                reader.pool.within(BULK, promote).await
            });
            promote.await.ok()
        };
        let total = tokio::time::timeout(SHORT, total).await;
        total.ok().flatten().ok_or(LedgerError::Timeout)?
    }

    /// Creates the row with the partitions locked, and then counts without the lock. Every later change
    /// is in `delta`, so the count minus `delta` is the same in every later snapshot.
    async fn promote(&self, user: Id, action: ActionName) -> Result<i64> {
        let mut tx = self.pool.begin("").await?;
        lock_partitions(&mut tx).await?;
        let insert = query(include_str!("promote.sql")).bind(user.as_str());
        insert.bind(action.number()).execute(tx.sql()).await?;
        tx.commit().await?;

        let mut tx = self.begin().await?;
        let longer = raw_sql("SET LOCAL statement_timeout = '25s'");
        longer.execute(tx.sql()).await?;
        let row = user_total::Entity::find_by_id((user.to_string(), action.number()));
        let row = row.one(&tx).await?;
        if let Some(total) = row.as_ref().and_then(|row| Some(row.base? + row.delta)) {
            return tx.commit().await.map(|()| total);
        }
        let total = Side::ItemsOf(user, action).size(&mut tx, i64::MAX).await?;
        tx.commit().await?;

        if let Some(row) = row {
            let update = user_total::Entity::update_many()
                .col_expr(user_total::Column::Base, (total - row.delta).into())
                .filter(user_total::Column::UserId.eq(row.user_id))
                .filter(user_total::Column::Action.eq(row.action))
                .filter(user_total::Column::Token.eq(row.token));
            let update = (self.pool).in_transaction(async |tx| Ok(update.exec(tx).await?));
            update.await?;
        }
        Ok(total)
    }
}
