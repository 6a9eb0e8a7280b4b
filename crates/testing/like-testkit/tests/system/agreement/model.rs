//! What the manual says that each write and job does, in a few maps.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::toggles::written;

pub const CAP: usize = 3;
pub const KINDS: &str = r#"
[kinds.post.actions.like]
group = "vote"
rankings = true
column = { table = "$APP.posts", key = "id", count = "like_count" }
[kinds.post.actions.dislike]
group = "vote"
column = { table = "$APP.posts", key = "id", count = "dislike_count" }
[kinds.post.actions.favourite]
max_per_user = 3
rankings = true
column = { table = "$APP.posts", key = "id", count = "favourite_count" }
[kinds.post.actions.view]
type = "tally"
once_per = "1h"
rankings = true
column = { table = "$APP.posts", key = "id", count = "view_count" }
[kinds.post.actions.share]
type = "tally"
column = { table = "$APP.posts", key = "id", count = "share_count" }
[kinds.user.actions.follow]
rankings = true
"#;

pub type Action = &'static str;
pub const TOGGLES: [Action; 4] = ["like", "dislike", "favourite", "follow"];
pub const TALLIES: [Action; 2] = ["view", "share"];
pub const RANKED: [Action; 4] = ["like", "favourite", "view", "follow"];
/// Of posts and of users. They have one digit, so they sort as text does.
pub const IDS: [u8; 6] = [1, 2, 3, 4, 5, 6];

pub fn actions() -> impl Iterator<Item = Action> {
    TOGGLES.into_iter().chain(TALLIES)
}

pub fn kind(action: Action) -> &'static str {
    if action == "follow" { "user" } else { "post" }
}

pub fn name(action: Action) -> String {
    format!("{}.{action}", kind(action))
}

/// The action's group, or itself.
fn group(action: Action) -> Vec<Action> {
    match action {
        "like" | "dislike" => vec!["like", "dislike"],
        _ => vec![action],
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Time {
    /// A write's own time, in hours from the start of the test. It is negative.
    Given(i64),
    /// The time of arrival of the write with this number.
    Arrival(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub action: Action,
    pub item: u8,
    pub user: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub item: u8,
    pub user: Option<u8>,
    pub active: bool,
    pub origin: String,
}

/// What a tally remembers.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Memory {
    Viewer(u8),
    Key(Option<u8>, u8),
}

/// A reply's body, or the status of its refusal.
pub type Outcome = Result<Value, u16>;

#[derive(Default)]
pub struct Model {
    pub edges: BTreeMap<Edge, Time>,
    kept_aside: BTreeMap<Edge, Time>,
    last_written: BTreeMap<Edge, Time>,
    pub suspended: BTreeSet<u8>,
    tallies: BTreeMap<(Action, u8), u64>,
    memories: BTreeSet<(Action, u8, Memory)>,
    arrivals: u32,
    /// Each with its item's count after it.
    pub events: BTreeMap<Action, Vec<(Event, u64)>>,
    /// The rules that have come into play, so that a walk can show that it met them all.
    pub met: BTreeSet<&'static str>,
}

impl Model {
    pub fn count(&self, action: Action, item: u8) -> u64 {
        self.count_since(action, item, Time::Given(i64::MIN))
    }

    pub fn count_since(&self, action: Action, item: u8, since: Time) -> u64 {
        let counts = |(edge, at): &(&Edge, &Time)| {
            (edge.action, edge.item) == (action, item) && **at >= since
        };
        self.edges.iter().filter(counts).count() as u64
            + self.tallies.get(&(action, item)).unwrap_or(&0)
    }

    /// The chosen edges of an action, newest first.
    pub fn list(&self, action: Action, chosen: impl Fn(&Edge) -> bool) -> Vec<(Time, Edge)> {
        let edges = self
            .edges
            .iter()
            .filter(|(edge, _)| edge.action == action && chosen(edge));
        let sorted: BTreeSet<_> = edges.map(|(edge, at)| (*at, *edge)).collect();
        sorted.into_iter().rev().collect()
    }

    fn announce(
        &mut self,
        action: Action,
        item: u8,
        user: Option<u8>,
        active: bool,
        origin: &'static str,
    ) {
        self.met.insert(origin);
        let event = Event {
            item,
            user,
            active,
            origin: origin.into(),
        };
        let count = self.count(action, item);
        self.events.entry(action).or_default().push((event, count));
    }

    /// Turns an edge on with a time, or off. True if that changed it.
    fn set(&mut self, edge: Edge, on: Option<Time>, origin: &'static str) -> bool {
        if self.edges.contains_key(&edge) == on.is_some() {
            return false;
        }
        match on {
            Some(at) => self.edges.insert(edge, at),
            None => self.edges.remove(&edge),
        };
        self.announce(
            edge.action,
            edge.item,
            Some(edge.user),
            on.is_some(),
            origin,
        );
        true
    }

    fn arrival(&mut self) -> Time {
        self.arrivals += 1;
        Time::Arrival(self.arrivals)
    }

    fn admit(&mut self, user: Option<u8>) -> Result<(), u16> {
        if user.is_some_and(|user| self.suspended.contains(&user)) {
            self.met.insert("barred");
            return Err(409);
        }
        Ok(())
    }

    pub fn toggle(&mut self, edge: Edge, on: bool, given: Option<i64>) -> Outcome {
        if edge.action == "follow" && edge.item == edge.user && on {
            return Err(422);
        }
        // A key may remove a suspended user's edge.
        self.admit(on.then_some(edge.user))?;
        let at = given.map_or_else(|| self.arrival(), Time::Given);
        let group: Vec<_> = (group(edge.action).into_iter())
            .map(|action| Edge { action, ..edge })
            .collect();
        let mut changed = false;
        if group
            .iter()
            .any(|one| self.last_written.get(one) > Some(&at))
        {
            self.met.insert("superseded");
        } else {
            self.last_written.insert(edge, at);
            self.kept_aside.remove(&edge);
            for rival in group.into_iter().filter(|rival| on && *rival != edge) {
                self.set(rival, None, "group");
            }
            changed = self.set(edge, on.then_some(at), "user");
        }
        Ok(written(
            self.edges.contains_key(&edge),
            changed,
            self.count(edge.action, edge.item),
        ))
    }

    /// What follows a write. True if an edge went.
    pub fn keep_to_cap(&mut self, user: u8) -> bool {
        let favourites = self.list("favourite", |edge| edge.user == user);
        favourites.get(CAP).is_some_and(|&(_, oldest)| {
            let now = self.arrival();
            self.last_written.insert(oldest, now);
            self.set(oldest, None, "cap")
        })
    }

    pub fn add(&mut self, action: Action, item: u8, user: Option<u8>, key: Option<u8>) -> Outcome {
        let viewer = (action == "view").then(|| user.ok_or(400u16)).transpose()?;
        self.admit(user)?;
        let mut changed = true;
        for (memory, rule) in [
            (key.map(|key| Memory::Key(user, key)), "known key"),
            (viewer.map(Memory::Viewer), "known viewer"),
        ] {
            if changed && memory.is_some_and(|memory| !self.memories.insert((action, item, memory)))
            {
                self.met.insert(rule);
                changed = false;
            }
        }
        if changed {
            *self.tallies.entry((action, item)).or_default() += 1;
            self.announce(action, item, user, true, "user");
        }
        Ok(json!({ "changed": changed, "count": self.count(action, item) }))
    }

    pub fn suspend(&mut self, user: u8) {
        self.suspended.insert(user);
        for (edge, at) in self
            .edges
            .clone()
            .into_iter()
            .filter(|(edge, _)| edge.user == user)
        {
            self.kept_aside.insert(edge, at);
            self.set(edge, None, "suspend");
        }
    }

    pub fn restore(&mut self, user: u8) {
        self.suspended.remove(&user);
        for (edge, at) in
            Vec::from_iter(self.kept_aside.extract_if(.., |edge, _| edge.user == user))
        {
            self.set(edge, Some(at), "restore");
        }
    }

    pub fn erase_user(&mut self, user: u8) {
        self.suspended.remove(&user);
        self.memories
            .retain(|(.., memory)| *memory != Memory::Viewer(user));
        self.erase(|edge| edge.user == user || (edge.action, edge.item) == ("follow", user));
    }

    pub fn erase_post(&mut self, post: u8) {
        self.memories.retain(|(_, item, _)| *item != post);
        for action in TALLIES {
            if self.tallies.remove(&(action, post)).is_some() {
                self.announce(action, post, None, false, "erase");
            }
        }
        self.erase(|edge| (kind(edge.action), edge.item) == ("post", post));
    }

    fn erase(&mut self, goes: impl Fn(&Edge) -> bool) {
        self.kept_aside.retain(|edge, _| !goes(edge));
        self.last_written.retain(|edge, _| !goes(edge));
        for edge in self.edges.clone().into_keys().filter(goes) {
            self.set(edge, None, "erase");
        }
    }
}
