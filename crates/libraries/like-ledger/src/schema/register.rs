//! Records the configuration in the ledger, and refuses settings that would misread stored data.

use std::collections::BTreeMap;

use like_core::ActionName;
use like_events::IdType;
use like_runtime::{Config, config::ConfigError};
use sea_orm::{ActiveValue::Set, IntoActiveModel, prelude::*};

use super::rankings;
use crate::{
    Partition, Result, Transaction, actions,
    entities::{action, setting},
    sinks,
};

pub(super) const PARTITIONS: &str = "partitions";

/// The caller holds the schema's lock.
pub(super) async fn register(tx: &mut Transaction, config: &Config) -> Result<()> {
    for (name, value) in pinned_settings(config) {
        if let Some(stored) = setting::Entity::find_by_id(&name).one(tx).await? {
            check_setting(&stored, &value)?;
            continue;
        }
        if name == PARTITIONS {
            for id in 0..config.partitions {
                Partition::new(id).into_active_model().insert(tx).await?;
            }
        }
        let row = setting::Model { name, value };
        row.into_active_model().insert(tx).await?;
    }
    for action in config.actions() {
        register_action(tx, &action.name, action.is_tally()).await?;
    }
    actions::renew_caps(tx, &actions::capped(config)).await?;
    rankings::turn_on(tx, config).await?;
    sinks::register(tx, config).await
}

async fn register_action(tx: &Transaction, name: &ActionName, is_tally: bool) -> Result<()> {
    let row = action::ActiveModel {
        id: Set(name.number()),
        name: Set(name.to_string()),
        tally: Set(is_tally),
        ..Default::default()
    };
    match action::Entity::find_by_id(name.number()).one(tx).await? {
        None => drop(row.insert(tx).await?),
        Some(other) if other.name != name.as_str() => {
            let problem = format!("has the same hash as {}; choose another name", other.name);
            return Err(ConfigError::new(setting_of(name), problem).into());
        }
        Some(known) if is_tally && !known.tally => drop(row.update(tx).await?),
        Some(_) => {}
    }
    Ok(())
}

fn setting_of(action: &ActionName) -> String {
    format!("kinds.{}.actions.{}", action.kind(), action.action())
}

/// The settings that stored data depends on, by name. They cannot change once they are recorded.
pub(super) fn pinned_settings(config: &Config) -> BTreeMap<String, String> {
    let mut settings = BTreeMap::from([
        (PARTITIONS.into(), config.partitions.to_string()),
        ("user_ids".into(), config.user_ids.name().into()),
    ]);
    for action in config.actions() {
        let ids = format!("kinds.{}.ids", action.name.kind());
        settings.insert(ids, action.ids.name().into());
        let action_type = format!("{}.type", setting_of(&action.name));
        settings.insert(action_type, action.action_type.name().into());
    }
    settings
}

/// Refuses a configured value that differs from the stored one, and says what to do.
pub(super) fn check_setting(stored: &setting::Model, value: &str) -> Result<(), ConfigError> {
    let (name, stored) = (stored.name.as_str(), &stored.value);
    let steps = match name {
        _ if stored == value => return Ok(()),
        PARTITIONS => {
            "To change it: go back to the old value, stop writes, run `likectl status --wait`, stop \
             every like-api, set the new value, and run `likectl migrate`."
        }
        "user_ids" => "Go back to the old value, or use a new namespace for the new ids.",
        _ => "Go back to the old value, or give the new kind or action a new name.",
    };
    let problem = format!("is {value}, but the ledger was written with {stored}. {steps}");
    Err(ConfigError::new(name, problem))
}

/// Refuses text ids unless the database's encoding can store every character. `SQL_ASCII` can,
/// because it keeps the bytes that it is given.
pub(super) fn check_encoding(config: &Config, encoding: &str) -> Result<(), ConfigError> {
    let setting = match config.actions().find(|action| action.ids == IdType::Text) {
        _ if matches!(encoding, "UTF8" | "SQL_ASCII") => return Ok(()),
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
