//! The sinks that a configuration describes, and their registration in the ledger.

use like_core::ActionName;
use like_runtime::{
    Config,
    config::{Column, ConfigError},
};
use sea_orm::{ActiveValue::Set, prelude::*};

use super::Sink;
use crate::{Result, Transaction, database::Query, entities::sink, values::column};

#[derive(Clone, Debug)]
pub enum SinkKind {
    /// The action's `.count` events.
    Events,
    Column(Column),
}

/// A sink as the configuration describes it.
#[derive(Clone, Debug)]
pub struct SinkSpec {
    pub action: ActionName,
    pub kind: SinkKind,
    /// The column's name as the ledger stores it. It is empty for events.
    pub target: String,
}

impl SinkSpec {
    pub fn all(config: &Config) -> Result<Vec<Self>, ConfigError> {
        let mut specs = Vec::new();
        for action in config.actions() {
            let spec = |kind, target| Self {
                action: action.name.clone(),
                kind,
                target,
            };
            if let Some(column) = &action.column {
                specs.push(spec(SinkKind::Column(column.clone()), column.target()?));
            }
            specs.push(spec(SinkKind::Events, String::new()));
        }
        Ok(specs)
    }

    pub fn name(&self) -> String {
        match self.kind {
            SinkKind::Events => format!("{}.count", self.action),
            SinkKind::Column(_) => format!("{}.column", self.action),
        }
    }

    pub fn as_column(&self) -> Option<&Column> {
        match &self.kind {
            SinkKind::Events => None,
            SinkKind::Column(column) => Some(column),
        }
    }

    pub fn is_swept(&self) -> bool {
        self.as_column().is_some_and(|column| column.sweep)
    }

    /// The column's key, which is part of the sink's identity. It is empty for events.
    pub(crate) fn key_column(&self) -> &str {
        self.as_column().map_or("", |column| &column.key)
    }

    /// Explains why a column that the application owns is not written, and what to do.
    pub fn not_ours(&self) -> String {
        format!(
            "{} already holds the application's own counts, so it is left alone. Once the \
             application has stopped updating it, run `likectl repair {} --take-over`",
            self.target, self.action
        )
    }

    pub(super) async fn find(&self, tx: &Transaction, key_column: &str) -> Result<Option<Sink>> {
        let found = sink::Entity::find()
            .filter(sink::Column::Action.eq(self.action.number()))
            .filter(sink::Column::Target.eq(&self.target))
            .filter(sink::Column::KeyColumn.eq(key_column));
        Ok(found.one(tx).await?)
    }
}

/// Binds the actions, targets and key columns of these sinks as the next three parameters.
pub(super) fn bind_specs(query: Query, specs: &[SinkSpec]) -> Query {
    query
        .bind(column(specs, |spec| spec.action.number()))
        .bind(column(specs, |spec| spec.target.as_str()))
        .bind(column(specs, SinkSpec::key_column))
}

/// Adds the configuration's sinks that the ledger does not have yet.
pub(crate) async fn register(tx: &Transaction, config: &Config) -> Result<()> {
    for spec in SinkSpec::all(config)? {
        if spec.find(tx, spec.key_column()).await?.is_some() {
            continue;
        }
        let mut row = sink::ActiveModel {
            key_column: Set(spec.key_column().into()),
            ..Default::default()
        };
        // A column that was registered before keys were recorded is assumed to have this key.
        if let Some(keyless) = spec.find(tx, "").await? {
            row.id = Set(keyless.id);
            row.update(tx).await?;
            continue;
        }
        if let SinkKind::Events = spec.kind {
            // Every count is sent, because after a failover the ledger may have earlier writes.
            (row.ours, row.resend_after) = (Set(Some(true)), Set(Some(String::new())));
        }
        (row.action, row.target) = (Set(spec.action.number()), Set(spec.target));
        row.insert(tx).await?;
    }
    Ok(())
}
