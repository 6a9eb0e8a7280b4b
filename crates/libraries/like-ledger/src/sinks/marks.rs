//! The form of a mark: the ids of items that changed and, to save each sink looking them up, their
//! new counts.

use std::cmp::Reverse;

use like_core::{Item, Version};
use like_events::Id;
use sqlx::{PgConnection, query};

use super::Sink;
use crate::ids::texts;

pub(super) const ITEMS_PER_MARK: usize = 1000;

/// A count and the version of its last change.
pub(super) type Carried = (i64, Version);

/// Marks items for every sink of their action that is ours. Items of one action are adjacent.
pub(crate) async fn mark(
    connection: &mut PgConnection,
    items: &[(&Item, Option<Carried>)],
) -> sqlx::Result<()> {
    let of_actions = items.chunk_by(|a, b| a.0.action == b.0.action);
    let marks = of_actions.flat_map(|items| items.chunks(ITEMS_PER_MARK));
    let (actions, sizes, lines, counts): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = marks
        .map(|mark| {
            let ids: Vec<_> = mark.iter().map(|(item, _)| item.id.as_str()).collect();
            let counts = pack(mark.iter().filter_map(|(_, carried)| *carried));
            (
                mark[0].0.action.number(),
                mark.len() as i32,
                ids.join("\n"),
                counts,
            )
        })
        .collect();
    if actions.is_empty() {
        return Ok(());
    }
    let insert = query(include_str!("mark.sql")).bind(actions).bind(sizes);
    insert
        .bind(lines)
        .bind(counts)
        .execute(connection)
        .await
        .map(drop)
}

/// Marks items for one sink, if it is ours.
pub(crate) async fn mark_for(
    connection: &mut PgConnection,
    sink: &Sink,
    items: &[Id],
) -> sqlx::Result<()> {
    let marks = items.chunks(ITEMS_PER_MARK);
    let (sizes, lines): (Vec<_>, Vec<_>) = marks
        .map(|mark| (mark.len() as i32, texts(mark).join("\n")))
        .unzip();
    let insert = "INSERT INTO marks (sink, size, items) SELECT id, mark.* \
                  FROM sinks, unnest($2::integer[], $3::text[]) AS mark WHERE id = $1 AND ours";
    let insert = query(insert).bind(sink.id).bind(sizes).bind(lines);
    insert.execute(connection).await.map(drop)
}

fn pack(counts: impl Iterator<Item = Carried>) -> Vec<u8> {
    let numbers = counts.flat_map(|(count, version)| [count, version]);
    numbers.flat_map(i64::to_le_bytes).collect()
}

/// The items of some marks, sorted and each once. If all the marks carry counts, also each item's
/// newest.
pub(super) fn merge<'a>(lines: &'a str, counts: &[u8]) -> (Vec<&'a str>, Option<Vec<Carried>>) {
    let ids = lines.split_terminator('\n');
    let counts = counts.as_chunks().0.as_chunks().0;
    let are_carried = counts.len() == ids.clone().count();
    let counts = counts
        .iter()
        .map(|pair: &[_; 2]| pair.map(i64::from_le_bytes).into());
    let mut items: Vec<(_, Carried)> = ids.zip(counts.chain(std::iter::repeat((0, 0)))).collect();
    items.sort_by_key(|&(id, (_, version))| (id, Reverse(version)));
    items.dedup_by_key(|(id, _)| *id);
    let (ids, counts) = items.into_iter().unzip();
    (ids, are_carried.then_some(counts))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_count_of_each_item_stands_unless_a_mark_carries_none() {
        let counts = pack([(9, 1), (4, 2), (3, 7), (8, 5)].into_iter());
        let newest = Some(vec![(4, 2), (3, 7)]);
        assert_eq!(merge("b\na\nb\nb", &counts), (vec!["a", "b"], newest));
        assert_eq!(merge("b\na\nb\nb\nc", &counts), (vec!["a", "b", "c"], None));
    }
}
