//! Stores dirty items in batches. A batch holds the items' ids and usually their new counts, which
//! saves each sink from looking them up.

use std::cmp::Reverse;

use like_core::{Item, Version};
use like_events::Id;
use sqlx::query;

use super::Sink;
use crate::{
    Result, Transaction,
    values::{column, texts},
};

pub(super) const ITEMS_PER_BATCH: usize = 1000;

/// A count and the version of its last change.
pub(super) type VersionedCount = (i64, Version);

/// Marks items dirty for each sink of their action that the service owns. The items of one action
/// must be adjacent.
pub(crate) async fn mark_dirty(
    tx: &mut Transaction,
    items: &[(&Item, Option<VersionedCount>)],
) -> Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    let by_action = items.chunk_by(|a, b| a.0.action == b.0.action);
    let batches = Vec::from_iter(by_action.flat_map(|items| items.chunks(ITEMS_PER_BATCH)));
    let ids = |batch: &&[(&Item, _)]| column(batch, |(item, _)| item.id.as_str()).join("\n");
    let counts = |batch: &&[(_, _)]| pack(batch.iter().filter_map(|(_, count)| *count));
    let insert = query(include_str!("mark_dirty.sql"))
        .bind(column(&batches, |batch| batch[0].0.action.number()))
        .bind(column(&batches, |batch| batch.len() as i32))
        .bind(column(&batches, ids))
        .bind(column(&batches, counts));
    Ok(insert.execute(tx.sql()).await.map(drop)?)
}

/// Marks items dirty for one sink, if the service owns it.
pub(crate) async fn mark_dirty_for(tx: &mut Transaction, sink: &Sink, items: &[Id]) -> Result<()> {
    let batches = Vec::from_iter(items.chunks(ITEMS_PER_BATCH));
    let insert = query(include_str!("mark_dirty_for.sql"))
        .bind(sink.id)
        .bind(column(&batches, |batch| batch.len() as i32))
        .bind(column(&batches, |batch| texts(batch).join("\n")));
    Ok(insert.execute(tx.sql()).await.map(drop)?)
}

fn pack(counts: impl Iterator<Item = VersionedCount>) -> Vec<u8> {
    let numbers = counts.flat_map(|(count, version)| [count, version]);
    numbers.flat_map(i64::to_le_bytes).collect()
}

/// Sorts and deduplicates the items of some batches. If every batch has counts, it also returns
/// each item's newest count.
pub(super) fn merge<'a>(
    lines: &'a str,
    counts: &[u8],
) -> (Vec<&'a str>, Option<Vec<VersionedCount>>) {
    let ids = lines.split_terminator('\n');
    let counts = counts.as_chunks().0.as_chunks().0;
    let all_have_counts = counts.len() == ids.clone().count();
    let counts = counts
        .iter()
        .map(|pair: &[_; 2]| pair.map(i64::from_le_bytes).into());
    let mut items: Vec<(_, VersionedCount)> =
        ids.zip(counts.chain(std::iter::repeat((0, 0)))).collect();
    items.sort_by_key(|&(id, (_, version))| (id, Reverse(version)));
    items.dedup_by_key(|(id, _)| *id);
    let (ids, counts) = items.into_iter().unzip();
    (ids, all_have_counts.then_some(counts))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_count_of_each_item_wins_unless_a_batch_has_no_counts() {
        let counts = pack([(9, 1), (4, 2), (3, 7), (8, 5)].into_iter());
        let newest = Some(vec![(4, 2), (3, 7)]);
        assert_eq!(merge("b\na\nb\nb", &counts), (vec!["a", "b"], newest));
        assert_eq!(merge("b\na\nb\nb\nc", &counts), (vec!["a", "b", "c"], None));
    }
}
