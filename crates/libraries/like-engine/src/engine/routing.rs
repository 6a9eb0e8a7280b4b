//! Splits a request into parts that each go to one partition and fit in one batch.

use foldhash::HashSet;
use like_core::{Item, Op, Write};
use like_runtime::Config;

use crate::batch::MAX_REQUEST_SETS;

/// Some of a request's entries, with the index of each in the request.
pub struct Part<T> {
    pub partition: usize,
    pub indexes: Vec<usize>,
    pub entries: Vec<T>,
}

/// The partition of a request that needs no splitting. Each entry is an item and the sets it needs.
pub fn single_partition<'a>(
    partitions: u16,
    entries: impl Iterator<Item = (&'a Item, usize)>,
) -> Option<usize> {
    let (mut only, mut total) = (None, 0);
    for (item, sets) in entries {
        let partition = item.partition(partitions);
        total += sets;
        if total > MAX_REQUEST_SETS || *only.get_or_insert(partition) != partition {
            return None;
        }
    }
    only.map(usize::from)
}

/// `sets` is given the number of a part, an entry's index and the entry, and returns how many sets the
/// entry would add to that part. An entry that adds none stays with the previous one.
pub fn split<T>(
    partitions: u16,
    entries: Vec<T>,
    item: impl Fn(&T) -> &Item,
    mut sets: impl FnMut(usize, usize, &T) -> usize,
) -> Vec<Part<T>> {
    let mut parts: Vec<Part<T>> = Vec::new();
    // For each partition, the part that is being filled and the room left in it.
    let mut filling = vec![(usize::MAX, 0); partitions.into()];
    for (index, entry) in entries.into_iter().enumerate() {
        let partition = usize::from(item(&entry).partition(partitions));
        let (part, room) = &mut filling[partition];
        let mut needed = sets(*part, index, &entry);
        if *room < needed {
            (*part, *room) = (parts.len(), MAX_REQUEST_SETS);
            needed = sets(*part, index, &entry);
            parts.push(Part {
                partition,
                indexes: Vec::new(),
                entries: Vec::new(),
            });
        }
        *room -= needed;
        parts[*part].indexes.push(index);
        parts[*part].entries.push(entry);
    }
    parts
}

/// Puts the results of the parts back in the order of the request.
pub fn merge<R>(parts: Vec<(Vec<usize>, Vec<R>)>, mut results: Vec<R>) -> Vec<R> {
    for (indexes, of_part) in parts {
        for (index, result) in indexes.into_iter().zip(of_part) {
            results[index] = result;
        }
    }
    results
}

/// The sets that each entry of a read needs. All of an item's actions are counted with its first,
/// which keeps them in one part.
pub fn read_sizes(items: &[Item]) -> Vec<usize> {
    let mut sizes = vec![0; items.len()];
    let mut start = 0;
    for (index, item) in items.iter().enumerate() {
        let first = &items[start];
        let is_same_item = item.id == first.id && item.action.kind() == first.action.kind();
        // A page may name one item twice in a row, and its first action then comes again.
        if !is_same_item || item.action == first.action || sizes[start] == MAX_REQUEST_SETS {
            start = index;
        }
        sizes[start] += 1;
    }
    sizes
}

/// The index of the first write that must wait for those before it. It adds to a capped action, and an
/// earlier write that makes room for it might be delayed by a load.
pub fn must_wait(writes: &[Write], config: &Config) -> Option<usize> {
    if writes.len() < 2 {
        return None;
    }
    let mut making_room = HashSet::default();
    writes.iter().position(|write| {
        let Some(action) = config.action(&write.item.action) else {
            return false;
        };
        let is_capped = action.max_per_user.is_some();
        if is_capped && write.op == Op::On && making_room.contains(&write.user) {
            return true;
        }
        if (is_capped && write.op == Op::Off) || action.rivals.is_some() {
            making_room.insert(&write.user);
        }
        false
    })
}
