//! Of a user's rows for one item, the latest stands: among an action's, and among a group's.

use foldhash::HashMap;
use like_events::Id;
use like_runtime::Config;

use super::StagedRow;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Sifted {
    First,
    Repeated,
    /// By a row of another action of its group.
    Outranked,
}

/// Takes rows in order of item and user, the latest first.
pub(super) struct Sifter {
    /// For each action of a group, the group's first.
    groups: HashMap<i32, i32>,
    current: Option<(Id, Option<Id>)>,
    /// The actions that stand for the current item and user.
    standing: Vec<i32>,
}

impl Sifter {
    pub fn new(config: &Config) -> Self {
        let groups = config.actions().filter_map(|action| {
            Some((
                action.name.number(),
                action.rivals.as_ref()?.first()?.number(),
            ))
        });
        Self {
            groups: groups.collect(),
            current: None,
            standing: Vec::new(),
        }
    }

    pub fn sift(&mut self, row: &StagedRow) -> Sifted {
        if (self.current.as_ref()).is_none_or(|(item, user)| (item, user) != (&row.item, &row.user))
        {
            self.current = Some((row.item.clone(), row.user.clone()));
            self.standing.clear();
        }
        let group = |action| self.groups.get(action).unwrap_or(action);
        match self
            .standing
            .iter()
            .find(|a| group(*a) == group(&row.action))
        {
            Some(&action) if action == row.action => Sifted::Repeated,
            Some(_) => Sifted::Outranked,
            None => {
                self.standing.push(row.action);
                Sifted::First
            }
        }
    }
}
