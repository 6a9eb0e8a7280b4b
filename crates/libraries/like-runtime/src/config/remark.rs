//! `[remark]`: the routes of the "remark service" interface.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{ConfigError, Kind, list::List};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Remark {
    kinds: List<String>,
}

impl Remark {
    /// The one action that these routes serve.
    pub const ACTION: &str = "like";

    pub fn kinds(&self) -> &[String] {
        &self.kinds.0
    }

    pub(super) fn check(&self, kinds: &BTreeMap<String, Kind>) -> Result<(), ConfigError> {
        let refuse = |problem: String| Err(ConfigError::new("remark.kinds", problem));
        if self.kinds().is_empty() {
            return refuse("must name at least one kind".into());
        }
        for name in self.kinds() {
            let Some(kind) = kinds.get(name) else {
                return refuse(format!("{name:?} is not a configured kind"));
            };
            if (kind.actions.get(Self::ACTION)).is_none_or(|action| action.is_tally()) {
                return refuse(format!("needs the toggle [kinds.{name}.actions.like]"));
            }
        }
        Ok(())
    }
}
