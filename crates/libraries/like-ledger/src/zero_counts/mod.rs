//! Deletes the rows of `counts` that have been at zero for a week or more.
//!
//! Such a row keeps the version of the item's last change, which reads and loads compare with what
//! they saw a moment earlier, and it lets a repair send the zero again. A week serves both.
//!
//! An index on the count would slow down every like. So the table is scanned once a week, a few
//! blocks at a time, for zeros that are older than the positions noted after the scan before.

use like_core::{ActionName, Item, Version};
use sqlx::{PgConnection, query, query_as};

use crate::{Ledger, LedgerError};

const BLOCKS_PER_STEP: i64 = 200;

impl Ledger {
    /// Takes the next step of the scan, if one is due.
    pub async fn expire_zero_counts(&self) -> Result<(), LedgerError> {
        self.alone(expire).await
    }
}

async fn expire(connection: &mut PgConnection) -> sqlx::Result<()> {
    let due = query_as(include_str!("due.sql"));
    let due: Option<(Vec<Version>, i64, i64)> = due.fetch_optional(&mut *connection).await?;
    let Some((positions, first_block, blocks)) = due else {
        return Ok(());
    };
    let next_block = first_block + BLOCKS_PER_STEP;
    if !positions.is_empty() {
        delete_in(connection, first_block..next_block, &positions).await?;
    }
    let advance = match next_block < blocks && !positions.is_empty() {
        true => query("UPDATE zero_count_expiry SET next_block = $1").bind(next_block),
        false => query(
            "UPDATE zero_count_expiry SET next_block = 0, noted = now(), \
             positions = ARRAY(SELECT position FROM partitions ORDER BY id)",
        ),
    };
    advance.execute(connection).await.map(drop)
}

async fn delete_in(
    connection: &mut PgConnection,
    blocks: std::ops::Range<i64>,
    positions: &[Version],
) -> sqlx::Result<()> {
    let zeros = query_as(include_str!("find.sql"));
    let zeros = zeros.bind(blocks.start).bind(blocks.end);
    let zeros: Vec<(String, String, String, Version)> = zeros.fetch_all(&mut *connection).await?;
    let expired = zeros.into_iter().filter_map(|(row, action, id, version)| {
        let item = Item {
            action: ActionName::parse(&action)?,
            id: id.parse().ok()?,
        };
        let partition = item.partition(positions.len() as u16);
        (version <= positions[usize::from(partition)]).then_some((row, version))
    });
    let (rows, versions): (Vec<String>, Vec<Version>) = expired.unzip();
    let delete = query(include_str!("delete.sql")).bind(rows).bind(versions);
    delete.execute(connection).await.map(drop)
}
