//! What a business service and its database hold: the events, the column and the ledger.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use lapin::BasicProperties;
use like_events::{Changed, Counts};
use like_testkit::{Subscriber, wait_for};
use parking_lot::Mutex;
use serde_json::json;
use sqlx::AssertSqlSafe;

use crate::{
    caller::Caller,
    history::{Census, Change, Edge, ITEMS, Outcome, Round, USERS, stories::Action},
    large_sets::FIRST_OTHER_USER,
    recorder::{Recorder, edge},
    rig::Rig,
    stories,
};

const MARKER: &str = "marker";

pub struct Auditor {
    subscriber: Subscriber,
    /// Every count that came, by action and item, and then by version.
    counts: BTreeMap<(String, u16), BTreeMap<i64, i64>>,
}

impl Auditor {
    pub async fn start(rig: &Rig) -> Self {
        Self {
            subscriber: rig.subscribe().await,
            counts: BTreeMap::new(),
        }
    }

    /// Reads everything during a calm.
    pub async fn audit(&mut self, rig: &Rig, caller: &Caller, round: &mut Round) -> Result<()> {
        self.take_events(rig, &caller.recorder).await?;
        round.census = self.audit_posts(rig, &caller.recorder).await?;
        let announced = |action: Action, story: u8| {
            let count = self.announced(action.to_string(), story.into());
            count.unwrap_or(0)
        };
        if rig.has_stories {
            round.stories = stories::audit::audit(rig, caller, announced).await?;
        }
        Ok(())
    }

    /// The count in the `.count` event with the highest version.
    fn announced(&self, action: String, item: u16) -> Option<i64> {
        let latest = self
            .counts
            .get(&(action, item))
            .and_then(BTreeMap::last_key_value);
        latest.map(|(_, count)| *count)
    }

    /// The ledger's edges go into the history as reads.
    async fn audit_posts(&self, rig: &Rig, recorder: &Recorder) -> Result<Vec<Census>> {
        let (database, ledger, start) = (&rig.likes.database, &rig.likes.namespace, recorder.now());
        let like = format!("action = (SELECT id FROM {ledger}.actions WHERE name = 'post.like')");
        let is_other = format!("length(user_id) >= length('{FIRST_OTHER_USER}')");
        let query = AssertSqlSafe(format!(
            "SELECT item, user_id FROM {ledger}.edges WHERE {like} AND NOT {is_other}"
        ));
        let rows: Vec<(String, String)> = sqlx::query_as(query).fetch_all(database).await?;
        let edges: BTreeSet<_> = rows
            .iter()
            .map(|(item, user)| edge(item, user))
            .collect::<Result<_>>()?;
        let query = AssertSqlSafe(format!(
            "SELECT coalesce(count, 0), coalesce(version, 0), like_count, coalesce(others, 0)
             FROM posts LEFT JOIN {ledger}.counts ON item = posts.id::text AND {like}
             LEFT JOIN (
                 SELECT item AS post, count(*) AS others FROM {ledger}.edges
                 WHERE {like} AND {is_other} GROUP BY item
             ) AS large ON post = posts.id::text
             ORDER BY id"
        ));
        let rows: Vec<(i64, i64, i64, i64)> = sqlx::query_as(query).fetch_all(database).await?;

        let mut census = Vec::new();
        for (item, (ledger, version, column, others)) in (0..ITEMS).zip(rows) {
            let stocked = i64::from(recorder.other_likes(item));
            if others != stocked {
                recorder.surprise(format!(
                    "item {item} has {others} of its {stocked} other likes"
                ));
            }
            let own = (0..USERS).map(|user| Edge { item, user });
            let count = own
                .clone()
                .filter(|edge| edges.contains(edge))
                .count()
                .try_into()?;
            let read = |edge| {
                (
                    edge,
                    Outcome::Read {
                        on: edges.contains(&edge),
                        count,
                    },
                )
            };
            recorder.record(None, start, own.map(read));
            let event = self.announced("like".into(), item);
            census.push(Census {
                edges: count.into(),
                ledger: ledger - stocked,
                version,
                column: column - stocked,
                event: event.map_or(0, |count| count - stocked),
            });
        }
        Ok(census)
    }

    /// Takes in all that is in the subscriber's queue: a marker is sent, and comes behind it.
    async fn take_events(&mut self, rig: &Rig, recorder: &Recorder) -> Result<()> {
        let (_connection, channel) = rig.channel().await?;
        let (exchange, marker) = (
            format!("{}.events", rig.likes.namespace),
            json!(recorder.now()),
        );
        let (events, body) = (Mutex::new(Vec::new()), marker.to_string());
        // After a wipe, markers are lost until the subscriber has bound its queue again.
        wait_for("the subscriber to catch up", || async {
            let (options, properties) = (Default::default(), BasicProperties::default());
            let publish = channel.basic_publish(
                exchange.as_str().into(),
                MARKER.into(),
                options,
                body.as_bytes(),
                properties,
            );
            publish.await.ok()?;
            let mut events = events.lock();
            events.extend(self.subscriber.take());
            events
                .iter()
                .any(|event| event.body == marker)
                .then_some(())
        })
        .await?;

        for event in events.into_inner() {
            match event.routing_key.as_str() {
                MARKER => {}
                key if key.starts_with("note.") || key.starts_with("badge.") => {}
                "post.like.changed" => note_changes(serde_json::from_value(event.body)?, recorder)?,
                key if key.starts_with("story.") && key.ends_with(".changed") => {
                    stories::audit::note_changes(serde_json::from_value(event.body)?, recorder)?
                }
                key if key.ends_with(".count") => {
                    self.note_counts(serde_json::from_value(event.body)?, recorder)?
                }
                other => bail!("an event came under the key {other:?}"),
            }
        }
        Ok(())
    }

    fn note_counts(&mut self, event: Counts, recorder: &Recorder) -> Result<()> {
        for entry in event.counts {
            let item = entry
                .item
                .as_str()
                .parse()
                .context("a count for an item that nobody wrote")?;
            let versions = self.counts.entry((event.action.clone(), item)).or_default();
            if let Some(other) = versions
                .insert(entry.version, entry.count)
                .filter(|&other| other != entry.count)
            {
                recorder.surprise(format!("{entry:?} has the version of a count of {other}"));
            }
        }
        Ok(())
    }
}

fn note_changes(event: Changed, recorder: &Recorder) -> Result<()> {
    for change in event.changes {
        let user = change.user.context("a toggle's event names no user")?;
        let edge = edge(change.item.as_str(), user.as_str())?;
        recorder.history().changes.push(Change {
            partition: recorder.partition(edge.item),
            version: change.version,
            edge,
            on: change.active,
            count: i32::try_from(change.count)? - recorder.other_likes(edge.item),
            at: recorder.time_of(change.at),
        });
    }
    Ok(())
}
