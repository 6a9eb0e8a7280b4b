//! What tallies remember so as not to count twice.

use sqlx::{PgConnection, query};

use super::{column, copy::Rows, effects::Effects};

pub(super) async fn apply(
    connection: &mut PgConnection,
    effects: &Effects<'_>,
) -> sqlx::Result<()> {
    let all = effects.resets.iter().map(|item| (*item, None));
    let one = (effects.forgotten.iter()).map(|edge| (edge.item, Some(edge.user.as_str())));
    let gone: Vec<_> = all.chain(one).collect();
    if !gone.is_empty() {
        query(include_str!("forget_keys.sql"))
            .bind(column(&gone, |(item, _)| item.action.number()))
            .bind(column(&gone, |(item, _)| item.id.as_str()))
            .bind(column(&gone, |(_, key)| *key))
            .execute(&mut *connection)
            .await?;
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
