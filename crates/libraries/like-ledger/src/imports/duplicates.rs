//! Finds duplicates in a source. Of a user's rows for one item, the latest wins, both within an
//! action and within a group of mutually exclusive actions.

use foldhash::HashMap;
use like_events::Id;
use like_runtime::Config;

use super::StagedRow;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Occurrence {
    First,
    Repeated,
    /// A later row for another action of its group wins.
    Superseded,
}

/// Takes rows in order of item and user, the latest first.
pub(super) struct Duplicates {
    /// For each action of a group, the group's first.
    groups: HashMap<i32, i32>,
    current: Option<(Id, Option<Id>)>,
    /// The actions that have won for the current item and user.
    winners: Vec<i32>,
}

impl Duplicates {
    pub fn new(config: &Config) -> Self {
        let groups = config.actions().filter_map(|action| {
            let first = action.rivals.as_ref()?.first()?;
            Some((action.name.number(), first.number()))
        });
        Self {
            groups: groups.collect(),
            current: None,
            winners: Vec::new(),
        }
    }

    pub fn classify(&mut self, row: &StagedRow) -> Occurrence {
        if (self.current.as_ref()).is_none_or(|(item, user)| (item, user) != (&row.item, &row.user))
        {
            self.current = Some((row.item.clone(), row.user.clone()));
            self.winners.clear();
        }
        let group = |action| self.groups.get(action).unwrap_or(action);
        let mut winners = self.winners.iter();
        match winners.find(|winner| group(*winner) == group(&row.action)) {
            Some(&action) if action == row.action => Occurrence::Repeated,
            Some(_) => Occurrence::Superseded,
            None => {
                self.winners.push(row.action);
                Occurrence::First
            }
        }
    }
}
