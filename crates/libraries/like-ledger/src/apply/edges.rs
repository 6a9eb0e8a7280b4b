//! The edges, their last times, the suspended ones, and the users to hold against a cap.

use sqlx::{PgConnection, Postgres, Row, postgres::PgArguments, query, query::Query};

use super::{
    column,
    copy::Rows,
    effects::{Edge, Effects, Move},
};

/// With `replace`, the edges to add may exist. The moves of those that go are added to `effects`.
pub(super) async fn apply(
    connection: &mut PgConnection,
    effects: &mut Effects<'_>,
    replace: bool,
) -> sqlx::Result<()> {
    let replaced = if replace { &effects.added[..] } else { &[] };
    for edges in [&effects.removed[..], replaced] {
        effects.moves.extend(remove(connection, edges).await?);
    }
    let mut rows = Rows::default();
    for edge in &effects.added {
        let action = edge.item.action.number().to_be_bytes();
        let (item, user) = (edge.item.id.as_str(), edge.user.as_str());
        rows.push([
            &Rows::time(edge.at),
            &action,
            item.as_bytes(),
            user.as_bytes(),
        ]);
    }
    rows.copy(connection, "edges (at, action, item, user_id)")
        .await?;
    for (sql, edges) in [
        (include_str!("touch_edges.sql"), &effects.touched),
        (include_str!("note_dated_ahead.sql"), &effects.dated_ahead),
        (include_str!("suspend_edges.sql"), &effects.suspended),
        (include_str!("release_edges.sql"), &effects.released),
    ] {
        if !edges.is_empty() {
            on_edges(sql, edges).execute(&mut *connection).await?;
        }
    }
    Ok(())
}

async fn remove<'a>(
    connection: &mut PgConnection,
    edges: &[Edge<'a>],
) -> sqlx::Result<Vec<Move<'a>>> {
    if edges.is_empty() {
        return Ok(Vec::new());
    }
    let removed = on_edges(include_str!("remove_edges.sql"), edges);
    let removed = removed.fetch_one(connection).await?;
    let (places, times): (Vec<i64>, Vec<i64>) = (removed.try_get(0)?, removed.try_get(1)?);
    let gone = |(place, at): (i64, i64)| {
        let edge = edges.get(place as usize - 1)?;
        Some(Edge { at, ..*edge }.moves(-1))
    };
    Ok(places.into_iter().zip(times).filter_map(gone).collect())
}

/// A statement whose parameters are the edges' actions, items, users and times.
pub(super) fn on_edges(
    sql: &'static str,
    edges: &[Edge<'_>],
) -> Query<'static, Postgres, PgArguments> {
    query(sql)
        .bind(column(edges, |edge| edge.item.action.number()))
        .bind(column(edges, |edge| edge.item.id.as_str()))
        .bind(column(edges, |edge| edge.user.as_str()))
        .bind(column(edges, |edge| edge.at))
}

pub(super) async fn note_for_caps(
    connection: &mut PgConnection,
    added: &[Edge<'_>],
    capped: &[i32],
) -> sqlx::Result<()> {
    if capped.is_empty() {
        return Ok(());
    }
    let added = added
        .iter()
        .filter(|edge| capped.contains(&edge.item.action.number()));
    let added: Vec<Edge> = added.copied().collect();
    if !added.is_empty() {
        let note = on_edges(include_str!("note_for_caps.sql"), &added);
        note.execute(connection).await?;
    }
    Ok(())
}
