//! Text ids may hold any character, so the database must be able to store them all.

use like_events::IdType;
use like_runtime::{Config, config::ConfigError};

/// Refuses text ids in a database with this `server_encoding`, unless it can store every one.
/// `SQL_ASCII` can, because it keeps the bytes that it is given.
pub(crate) fn check(config: &Config, encoding: &str) -> Result<(), ConfigError> {
    if matches!(encoding, "UTF8" | "SQL_ASCII") {
        return Ok(());
    }
    let setting = match config.actions().find(|action| action.ids == IdType::Text) {
        _ if config.user_ids == IdType::Text => "user_ids".into(),
        Some(action) => format!("kinds.{}.ids", action.name.kind()),
        None => return Ok(()),
    };
    let problem = format!(
        "is text, but the ledger's database has the encoding {encoding}, which cannot store every \
         character. Point database_url at a database created with ENCODING 'UTF8', and move an \
         existing ledger there with pg_dump"
    );
    Err(ConfigError::new(setting, problem))
}
