use std::collections::BTreeMap;

use chrono::DateTime;
use like_core::{ActionName, Version};
use like_events::{Change, Changed, Origin, SCHEMA};
use like_redis::Record;

use crate::outbox;

pub struct Event {
    /// The lowest version in it.
    pub first: Version,
    pub routing_key: String,
    pub json: Vec<u8>,
}

/// The `.changed` events of the writes after a version: one message for each action.
pub fn of(records: &[Record], after: Version) -> Vec<Event> {
    let mut changes: BTreeMap<&ActionName, Vec<Change>> = BTreeMap::new();
    let entries = outbox::entries(records);
    for (version, entry) in entries.filter(|(version, entry)| *version > after && entry.changed) {
        let write = &entry.write;
        let Some(origin) = origin(write.origin) else {
            continue;
        };
        // A suspension carries the edge's time only to keep it.
        let at = if origin == Origin::Suspend {
            entry.at
        } else {
            entry.time()
        };
        changes.entry(&write.item.action).or_default().push(Change {
            item: write.item.id.clone(),
            user: write.user.clone(),
            active: write.is_active(),
            count: entry.count,
            version,
            at: DateTime::from_timestamp_micros(at).unwrap_or_default(),
            origin,
        });
    }
    let event = |(action, changes): (&ActionName, Vec<Change>)| {
        let event = Changed {
            schema: SCHEMA,
            kind: action.kind().into(),
            action: action.action().into(),
            changes,
        };
        Event {
            first: event.changes[0].version,
            routing_key: event.routing_key(),
            json: serde_json::to_vec(&event).expect("an event serializes into memory"),
        }
    };
    changes.into_iter().map(event).collect()
}

/// An import sends no event: what it brings happened long ago.
fn origin(origin: like_core::Origin) -> Option<Origin> {
    Some(match origin {
        like_core::Origin::User => Origin::User,
        like_core::Origin::Group => Origin::Group,
        like_core::Origin::Cap => Origin::Cap,
        like_core::Origin::Erase => Origin::Erase,
        like_core::Origin::Suspend => Origin::Suspend,
        like_core::Origin::Restore => Origin::Restore,
        like_core::Origin::Import => return None,
    })
}
