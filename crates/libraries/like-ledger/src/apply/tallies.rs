//! What tallies remember so as not to count twice.

use sqlx::{PgConnection, query};

use super::{column, copy::Rows, edges::on_edges, effects::Effects};

pub(super) async fn apply(
    connection: &mut PgConnection,
    effects: &Effects<'_>,
) -> sqlx::Result<()> {
    if !effects.resets.is_empty() {
        query(include_str!("reset_keys.sql"))
            .bind(column(&effects.resets, |item| item.action.number()))
            .bind(column(&effects.resets, |item| item.id.as_str()))
            .execute(&mut *connection)
            .await?;
    }
    if !effects.forgotten.is_empty() {
        let forget = on_edges(include_str!("forget_keys.sql"), &effects.forgotten);
        forget.execute(&mut *connection).await?;
    }
    let mut rows = Rows::default();
    for key in &effects.keys {
        rows.push([
            &key.expires.to_be_bytes(),
            &key.item.action.number().to_be_bytes(),
            key.item.id.as_str().as_bytes(),
            key.key.as_bytes(),
        ]);
    }
    rows.copy(connection, "tally_keys (expires, action, item, key)")
        .await
}
