//! Keeps the buckets of ranked actions up with the ledger.

use std::collections::BTreeMap;

use like_core::Item;
use sqlx::{PgConnection, query, query_scalar};

use super::buckets::{ALL_TIME, holding, horizons, minute};
use crate::{apply::Effects, ids::keys};

/// Applies effects to the buckets. The caller has locked the partitions and read `clock`.
pub(crate) async fn keep_up(
    connection: &mut PgConnection,
    effects: &Effects<'_>,
    clock: i64,
) -> sqlx::Result<()> {
    if effects.counts.is_empty() {
        return Ok(());
    }
    // The ledger says what is ranked, because two consumers' configurations may differ.
    let ranked = query_scalar("SELECT id FROM actions WHERE ranked");
    let ranked: Vec<i32> = ranked.fetch_all(&mut *connection).await?;
    if ranked.is_empty() {
        return Ok(());
    }
    let is_ranked = |item: &Item| ranked.contains(&item.action.number());

    let resets: Vec<&Item> = (effects.resets.iter().copied())
        .filter(|item| is_ranked(item))
        .collect();
    run_on_items(connection, include_str!("reset.sql"), &resets).await?;

    let mut changes = BTreeMap::new();
    for moved in effects.moves.iter().filter(|moved| is_ranked(moved.item)) {
        for (span, start) in holding(minute(moved.at), minute(clock)) {
            *changes.entry((moved.item, span, start)).or_insert(0) += moved.by;
        }
    }
    changes.retain(|_, by| *by != 0);
    let counts = effects.counts.iter().filter(|count| is_ranked(count.item));
    changes.extend(counts.map(|count| ((count.item, ALL_TIME, ALL_TIME), count.count)));
    write(connection, &changes).await
}

/// Copies the items' stored counts to the bucket for all time, where their actions are ranked.
pub(crate) async fn recount(connection: &mut PgConnection, items: &[&Item]) -> sqlx::Result<()> {
    run_on_items(connection, include_str!("recount.sql"), items).await
}

async fn run_on_items(
    connection: &mut PgConnection,
    sql: &'static str,
    items: &[&Item],
) -> sqlx::Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    let (actions, ids) = keys(items.iter().copied());
    let statement = query(sql).bind(actions).bind(ids);
    statement.execute(connection).await.map(drop)
}

async fn write(
    connection: &mut PgConnection,
    changes: &BTreeMap<(&Item, i32, i32), i64>,
) -> sqlx::Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let rows = changes.iter().map(|(&(item, span, start), &count)| {
        (item.action.number(), item.id.as_str(), span, start, count)
    });
    let (actions, items, spans, starts, counts): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        rows.collect();
    let write = query_scalar(include_str!("write.sql")).bind(actions);
    let write = write.bind(items).bind(spans).bind(starts).bind(counts);
    let emptied: Vec<String> = write.fetch_all(&mut *connection).await?;
    if !emptied.is_empty() {
        let delete = query("DELETE FROM buckets WHERE ctid = ANY ($1::text[]::tid[])");
        delete.bind(emptied).execute(connection).await?;
    }
    Ok(())
}

/// Deletes up to `limit` rows that no window reaches any more. Returns how many went.
pub(crate) async fn expire(connection: &mut PgConnection, limit: i64) -> sqlx::Result<u64> {
    let (spans, ages): (Vec<i32>, Vec<i32>) = horizons(0).into_iter().unzip();
    let expire = query(include_str!("expire.sql")).bind(spans).bind(ages);
    let expired = expire.bind(limit).execute(connection).await?;
    Ok(expired.rows_affected())
}
