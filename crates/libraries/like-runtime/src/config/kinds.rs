use std::{collections::BTreeMap, sync::Arc, time::Duration};

use like_core::ActionName;
use like_events::IdType;
use serde::Deserialize;

use super::{Column, ConfigError, EndUsers, check_name};

/// The kind whose items are the users themselves.
pub const USER_KIND: &str = "user";
/// The action of that kind that makes a user a follower.
pub const FOLLOW: &str = "follow";
/// A write to one action of a group looks at all of them.
const MAX_GROUP: usize = 64;
/// Checking the cap after an addition reads up to this many of the user's edges.
const MAX_CAP: u32 = 100_000;
const IDEMPOTENT_FOR: Duration = Duration::from_secs(3600);
const MAX_REMEMBERED_FOR: Duration = Duration::from_secs(366 * 24 * 3600);

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kind {
    #[serde(skip)]
    pub ids: IdType,
    #[serde(rename = "ids")]
    stated_ids: Option<IdType>,
    #[serde(default)]
    pub actions: BTreeMap<String, Action>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Action {
    #[serde(skip)]
    pub name: ActionName,
    /// The kind's id type.
    #[serde(skip)]
    pub ids: IdType,
    #[serde(default, rename = "type")]
    pub action_type: ActionType,
    pub column: Option<Column>,
    pub end_users: Option<EndUsers>,
    pub group: Option<String>,
    /// Every action of its group, itself included, if there are several.
    #[serde(skip)]
    pub rivals: Option<Arc<[ActionName]>>,
    #[serde(default)]
    pub rankings: bool,
    pub max_per_user: Option<u32>,
    #[serde(default, with = "humantime_serde")]
    pub once_per: Option<Duration>,
    #[serde(default, with = "humantime_serde")]
    idempotent_for: Option<Duration>,
    allow_self: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase", variant_identifier)]
pub enum ActionType {
    #[default]
    Toggle,
    Tally,
}

impl ActionType {
    pub fn name(self) -> &'static str {
        match self {
            Self::Toggle => "toggle",
            Self::Tally => "tally",
        }
    }
}

impl Action {
    pub fn is_tally(&self) -> bool {
        self.action_type == ActionType::Tally
    }

    /// Whether one user can add to its count again and again.
    pub fn is_repeatable(&self) -> bool {
        self.is_tally() && self.once_per.is_none()
    }

    /// The actions that share an edge with it: those of its group, or itself alone.
    pub fn with_rivals(&self) -> &[ActionName] {
        let own = std::slice::from_ref(&self.name);
        self.rivals.as_deref().unwrap_or(own)
    }

    /// How long a tally remembers an `Idempotency-Key`.
    pub fn idempotent_for(&self) -> Duration {
        self.idempotent_for.unwrap_or(IDEMPOTENT_FOR)
    }

    /// Whether a user may do this to the item that has their own id.
    pub fn allow_self(&self) -> bool {
        let is_follow = || (self.name.kind(), self.name.action()) == (USER_KIND, FOLLOW);
        self.allow_self.unwrap_or_else(|| !is_follow())
    }

    fn check(&self, setting: &str) -> Result<(), ConfigError> {
        let refuse = |field: &str, problem: &str| {
            Err(ConfigError::new(format!("{setting}.{field}"), problem))
        };
        for (field, is_set) in [
            ("group", self.group.is_some()),
            ("max_per_user", self.max_per_user.is_some()),
        ] {
            if is_set && self.is_tally() {
                return refuse(field, "is for toggles, and this action is a tally");
            }
        }
        for (field, time) in [
            ("once_per", self.once_per),
            ("idempotent_for", self.idempotent_for),
        ] {
            match time {
                Some(_) if !self.is_tally() => {
                    return refuse(field, r#"is for tallies; add type = "tally""#);
                }
                Some(time) if !(Duration::from_secs(1)..=MAX_REMEMBERED_FOR).contains(&time) => {
                    return refuse(field, "must be from 1s to 366d");
                }
                _ => {}
            }
        }
        if (self.max_per_user).is_some_and(|cap| !(1..=MAX_CAP).contains(&cap)) {
            return refuse("max_per_user", &format!("must be from 1 to {MAX_CAP}"));
        }
        if self.allow_self.is_some() && self.name.kind() != USER_KIND {
            let problem = "is only for the kind `user`: the service does not know whose other \
                           items are";
            return refuse("allow_self", problem);
        }
        match &self.group {
            Some(group) => check_name(&format!("{setting}.group"), group),
            None => Ok(()),
        }
    }
}

impl Kind {
    fn finish(&mut self, name: &str, user_ids: IdType) -> Result<(), ConfigError> {
        let setting = format!("kinds.{name}");
        check_name(&setting, name)?;
        if self.actions.is_empty() {
            let problem = format!("has no action; add a table such as [{setting}.actions.like]");
            return Err(ConfigError::new(setting, problem));
        }
        self.ids = match (name, self.stated_ids) {
            (USER_KIND, Some(ids)) if ids != user_ids => {
                let problem = format!(
                    "must be {:?}, as user_ids is: this kind is the users themselves",
                    user_ids.name()
                );
                return Err(ConfigError::new(format!("{setting}.ids"), problem));
            }
            (USER_KIND, _) => user_ids,
            (_, ids) => ids.unwrap_or_default(),
        };
        let mut groups: BTreeMap<String, Vec<ActionName>> = BTreeMap::new();
        for (action_name, action) in &mut self.actions {
            let setting = format!("{setting}.actions.{action_name}");
            check_name(&setting, action_name)?;
            action.name = ActionName::new(name, action_name);
            action.ids = self.ids;
            action.check(&setting)?;
            if let Some(column) = &mut action.column {
                column.setting = format!("{setting}.column");
                column.check()?;
            }
            if let Some(group) = &action.group {
                let members = groups.entry(group.clone()).or_default();
                members.push(action.name.clone());
                if members.len() > MAX_GROUP {
                    let problem = format!("must have at most {MAX_GROUP} actions");
                    return Err(ConfigError::new(format!("{setting}.group"), problem));
                }
            }
        }
        for members in groups.into_values().filter(|members| members.len() > 1) {
            let members = Arc::<[ActionName]>::from(members);
            let actions = self.actions.values_mut();
            for action in actions.filter(|action| members.contains(&action.name)) {
                action.rivals = Some(members.clone());
            }
        }
        Ok(())
    }
}

/// Checks the kinds, and fills in each action's name and group.
pub(super) fn finish(
    kinds: &mut BTreeMap<String, Kind>,
    user_ids: IdType,
) -> Result<(), ConfigError> {
    if kinds.is_empty() {
        let problem = "none is configured; add a table such as [kinds.post.actions.like] to the \
                       file that --config or LIKES_CONFIG names";
        return Err(ConfigError::new("kinds", problem));
    }
    let mut columns: Vec<&Column> = Vec::new();
    for (name, kind) in kinds {
        kind.finish(name, user_ids)?;
        for column in kind.actions.values().flat_map(|action| &action.column) {
            if let Some(twin) = columns.iter().find(|other| other.is_same_as(column)) {
                let problem = format!("is the same column as {}", twin.setting);
                return Err(ConfigError::new(&column.setting, problem));
            }
            columns.push(column);
        }
    }
    Ok(())
}
