//! Updates the buckets of ranked actions.

use std::collections::BTreeMap;

use like_core::Item;
use sqlx::{query, query_scalar};

use super::effects::Effects;
use crate::{
    Result, Transaction, actions,
    buckets::{ALL_TIME, containing, minute},
};

/// The caller has locked the partitions and read `clock`.
pub(super) async fn apply(tx: &mut Transaction, effects: &Effects<'_>, clock: i64) -> Result<()> {
    if effects.counts.is_empty() {
        return Ok(());
    }
    let ranked = actions::ranked(tx).await?;
    if ranked.is_empty() {
        return Ok(());
    }
    let is_ranked = |item: &Item| ranked.contains(&item.action.number());

    let mut resets = effects.resets.clone();
    resets.retain(|item| is_ranked(item));
    let reset = include_str!("reset_buckets.sql");
    tx.execute_on_items(reset, &resets).await?;

    let mut changes = BTreeMap::new();
    for delta in effects.deltas.iter().filter(|delta| is_ranked(delta.item)) {
        for (span, start) in containing(minute(delta.at), minute(clock)) {
            *changes.entry((delta.item, span, start)).or_insert(0) += delta.by;
        }
    }
    changes.retain(|_, by| *by != 0);
    let counts = effects.counts.iter().filter(|count| is_ranked(count.item));
    changes.extend(counts.map(|count| ((count.item, ALL_TIME, ALL_TIME), count.count)));

    if changes.is_empty() {
        return Ok(());
    }
    let rows = changes.iter().map(|(&(item, span, start), &count)| {
        (item.action.number(), item.id.as_str(), span, start, count)
    });
    let (actions, items, spans, starts, counts): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        rows.collect();
    let write = query_scalar(include_str!("add_to_buckets.sql")).bind(actions);
    let write = write.bind(items).bind(spans).bind(starts).bind(counts);
    let emptied: Vec<String> = write.fetch_all(tx.sql()).await?;
    if !emptied.is_empty() {
        let delete = query("DELETE FROM buckets WHERE ctid = ANY ($1::text[]::tid[])");
        delete.bind(emptied).execute(tx.sql()).await?;
    }
    Ok(())
}
