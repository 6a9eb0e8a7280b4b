//! Writes edges, the times of their last writes, suspended edges, cap checks and tally keys.

use sqlx::{Row, query};

use super::{
    copy::CopyRows,
    effects::{Delta, Edge, Effects},
};
use crate::{Result, Transaction, database::Query, values::column};

/// With `replace`, the edges to add may already exist. Each removal adds a delta to `effects`.
pub(super) async fn apply(
    tx: &mut Transaction,
    effects: &mut Effects<'_>,
    replace: bool,
) -> Result<()> {
    let replaced = if replace { &effects.added[..] } else { &[] };
    for edges in [&effects.removed[..], replaced] {
        effects.deltas.extend(remove(tx, edges).await?);
    }
    let mut rows = CopyRows::default();
    for edge in &effects.added {
        let (at, action) = (CopyRows::time(edge.at), edge.item.action.number());
        let (item, user) = (edge.item.id.as_str(), edge.user.as_str());
        rows.push([&at, &action.to_be_bytes(), item.as_bytes(), user.as_bytes()]);
    }
    let table = "edges (at, action, item, user_id)";
    rows.copy(tx.sql(), table).await?;
    for (sql, edges) in [
        (include_str!("touch_edges.sql"), &effects.touched),
        (include_str!("note_dated_ahead.sql"), &effects.dated_ahead),
        (include_str!("suspend_edges.sql"), &effects.suspended),
        (include_str!("release_edges.sql"), &effects.released),
    ] {
        execute(tx, sql, edges).await?;
    }
    Ok(())
}

async fn remove<'a>(tx: &mut Transaction, edges: &[Edge<'a>]) -> Result<Vec<Delta<'a>>> {
    if edges.is_empty() {
        return Ok(Vec::new());
    }
    let removed = bind(include_str!("remove_edges.sql"), edges);
    let removed = removed.fetch_one(tx.sql()).await?;
    let (indexes, times): (Vec<i64>, Vec<i64>) = (removed.try_get(0)?, removed.try_get(1)?);
    let delta = |(index, at): (i64, i64)| {
        let edge = edges.get(index as usize - 1)?;
        Some(Edge { at, ..*edge }.delta(-1))
    };
    Ok(indexes.into_iter().zip(times).filter_map(delta).collect())
}

pub(super) async fn add_cap_checks(
    tx: &mut Transaction,
    added: &[Edge<'_>],
    capped: &[i32],
) -> Result<()> {
    if capped.is_empty() {
        return Ok(());
    }
    let is_capped = |edge: &Edge| capped.contains(&edge.item.action.number());
    let added: Vec<Edge> = added.iter().copied().filter(is_capped).collect();
    execute(tx, include_str!("add_cap_checks.sql"), &added).await
}

/// Writes the keys that tallies keep in order not to count twice.
pub(super) async fn apply_tally_keys(tx: &mut Transaction, effects: &Effects<'_>) -> Result<()> {
    let reset = include_str!("reset_keys.sql");
    tx.execute_on_items(reset, &effects.resets).await?;
    execute(tx, include_str!("forget_keys.sql"), &effects.forgotten).await?;
    let mut rows = CopyRows::default();
    for key in &effects.keys {
        rows.push([
            &key.expires.to_be_bytes(),
            &key.item.action.number().to_be_bytes(),
            key.item.id.as_str().as_bytes(),
            key.key.as_bytes(),
        ]);
    }
    let table = "tally_keys (expires, action, item, key)";
    Ok(rows.copy(tx.sql(), table).await?)
}

/// Runs a statement on these edges, if there are any.
async fn execute(tx: &mut Transaction, sql: &'static str, edges: &[Edge<'_>]) -> Result<()> {
    if !edges.is_empty() {
        bind(sql, edges).execute(tx.sql()).await?;
    }
    Ok(())
}

/// A statement's parameters are the edges' actions, items, users and times.
fn bind(sql: &'static str, edges: &[Edge<'_>]) -> Query {
    query(sql)
        .bind(column(edges, |edge| edge.item.action.number()))
        .bind(column(edges, |edge| edge.item.id.as_str()))
        .bind(column(edges, |edge| edge.user.as_str()))
        .bind(column(edges, |edge| edge.at))
}
