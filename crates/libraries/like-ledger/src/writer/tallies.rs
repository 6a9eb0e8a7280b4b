//! Writes the keys that tallies keep in order not to count twice.

use super::{copy::CopyRows, edges, effects::Effects};
use crate::{Result, Transaction};

pub(super) async fn apply(tx: &mut Transaction, effects: &Effects<'_>) -> Result<()> {
    let reset = include_str!("reset_keys.sql");
    tx.execute_on_items(reset, &effects.resets).await?;
    edges::execute(tx, include_str!("forget_keys.sql"), &effects.forgotten).await?;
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
