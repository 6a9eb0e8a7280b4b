//! Deletes the rows of `counts` that have been at zero for a week or more.
//!
//! Such a row keeps the version of the item's last change, which reads and loads compare with what
//! they saw a moment earlier. It also lets a repair send the zero again. A week is enough for both.
//!
//! An index on the count would slow down every like. So the table is scanned once a week, a few
//! blocks at a time, for zeros that are older than the positions recorded after the previous scan.

use std::ops::Range;

use like_core::Version;
use sqlx::{query, query_as};

use crate::{Result, Transaction, values::stored_item};

const BLOCKS_PER_STEP: i64 = 200;

pub(super) async fn step(tx: &mut Transaction) -> Result<()> {
    let due = query_as(include_str!("zero_scan_due.sql"));
    let due: Option<(Vec<Version>, i64, i64)> = due.fetch_optional(tx.sql()).await?;
    let Some((positions, first_block, blocks)) = due else {
        return Ok(());
    };
    let next_block = first_block + BLOCKS_PER_STEP;
    if !positions.is_empty() {
        delete_in(tx, first_block..next_block, &positions).await?;
    }
    let advance = match next_block < blocks && !positions.is_empty() {
        true => query("UPDATE zero_count_expiry SET next_block = $1").bind(next_block),
        false => query(include_str!("restart_zero_scan.sql")),
    };
    Ok(advance.execute(tx.sql()).await.map(drop)?)
}

async fn delete_in(tx: &mut Transaction, blocks: Range<i64>, positions: &[Version]) -> Result<()> {
    let zeros = query_as(include_str!("find_zeros.sql"));
    let zeros = zeros.bind(blocks.start).bind(blocks.end);
    let zeros: Vec<(String, String, String, Version)> = zeros.fetch_all(tx.sql()).await?;
    let expired = zeros.into_iter().filter_map(|(row, action, id, version)| {
        let item = stored_item(&action, &id).ok()?;
        let partition = item.partition(positions.len() as u16);
        (version <= positions[usize::from(partition)]).then_some((row, version))
    });
    let (rows, versions): (Vec<String>, Vec<Version>) = expired.unzip();
    let delete = query(include_str!("delete_zeros.sql")).bind(rows);
    Ok(delete.bind(versions).execute(tx.sql()).await.map(drop)?)
}
