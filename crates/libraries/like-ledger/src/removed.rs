//! Actions that were renamed or removed in the configuration, and whose data the ledger still holds.

use std::fmt;

use like_core::ActionName;
use like_events::IdType;
use like_runtime::Config;
use sqlx::{PgConnection, query_as};

use crate::{Ledger, LedgerError};

#[derive(Clone, Debug)]
pub struct RemovedAction {
    pub name: ActionName,
    pub ids: IdType,
    pub is_tally: bool,
}

impl fmt::Display for RemovedAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        write!(
            f,
            "the ledger holds data of {name}, which is not in the configuration and so is not \
             served. Configure it again, or copy the data to another action with \
             `likectl export {name}` and `likectl import`"
        )
    }
}

impl Ledger {
    pub async fn removed_actions(
        &self,
        config: &Config,
    ) -> Result<Vec<RemovedAction>, LedgerError> {
        self.alone(async |connection| read(connection, config).await)
            .await
    }
}

pub(crate) async fn read(
    connection: &mut PgConnection,
    config: &Config,
) -> sqlx::Result<Vec<RemovedAction>> {
    let configured: Vec<i32> = config.actions().map(|one| one.name.number()).collect();
    let query = query_as(include_str!("removed.sql")).bind(configured);
    let rows: Vec<(String, String, bool)> = query.fetch_all(connection).await?;
    let action = |(name, ids, is_tally): (String, String, bool)| {
        let mut id_types = [IdType::Int, IdType::Uuid].into_iter();
        Some(RemovedAction {
            name: ActionName::parse(&name)?,
            ids: (id_types.find(|known| known.name() == ids)).unwrap_or(IdType::Text),
            is_tally,
        })
    };
    Ok(rows.into_iter().filter_map(action).collect())
}
