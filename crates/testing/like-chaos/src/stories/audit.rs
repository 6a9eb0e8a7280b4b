//! What the ledger, the columns, the feed, the totals and the rankings say of stories in a calm.

use anyhow::{Context, Result, ensure};
use like_events::Changed;
use like_testkit::wait_for;
use like_wire::{Ranking, Totals};
use reqwest::Method;
use serde::de::DeserializeOwned;
use sqlx::AssertSqlSafe;

use super::client::look;
use crate::{
    caller::Caller,
    history::stories::{Action, Calm, Change, Deed, EVERYONE, Edge, Op, STORIES},
    recorder::{Recorder, partition},
    rig::Rig,
};

/// `announced` gives a story's count in the `.count` events.
pub async fn audit(
    rig: &Rig,
    caller: &Caller,
    announced: impl Fn(Action, u8) -> i64,
) -> Result<Calm> {
    let mut calm = read_database(rig, &caller.recorder).await?;
    for (&(story, action), places) in &mut calm.counts {
        places.census.event = announced(action, story);
    }
    let stories = Vec::from_iter(0..STORIES);
    for user in EVERYONE {
        let page = wait_for("a feed page", || look(caller, &stories, user)).await?;
        for (&(story, action), places) in &mut calm.counts {
            if let Deed::Look { counts, .. } = page[usize::from(story)] {
                places.feed = counts[action as usize];
            }
        }
        let mut totals: Totals = get(caller, &format!("/v1/users/{user}")).await?;
        let totals = totals.counts.remove("story").into_iter().flatten();
        for (name, total) in totals.filter(|(_, total)| *total != 0) {
            calm.totals.insert((user, action(&name)?), total);
        }
    }
    for action in Action::ALL {
        for (place, window) in ["", "?window=24h"].into_iter().enumerate() {
            let ranking: Ranking =
                get(caller, &format!("/v1/rankings/story/{action}{window}")).await?;
            for entry in ranking.entries {
                let places = calm.counts.entry((story(entry.item.as_str())?, action));
                places.or_default().ranked[place] = entry.count;
            }
        }
    }
    Ok(calm)
}

/// The ledger's edges and counts also go into the history, as looks.
async fn read_database(rig: &Rig, recorder: &Recorder) -> Result<Calm> {
    let (database, ledger, start) = (&rig.likes.database, &rig.likes.namespace, recorder.now());
    let mut calm = Calm::default();
    for action in Action::ALL {
        let id = format!("(SELECT id FROM {ledger}.actions WHERE name = 'story.{action}')");
        let query = AssertSqlSafe(format!(
            "SELECT coalesce(count, 0), coalesce(version, 0), {action}_count, ARRAY(
                 SELECT user_id FROM {ledger}.edges WHERE (action, item) = ({id}, stories.id::text)
             )
             FROM stories LEFT JOIN {ledger}.counts ON (action, item) = ({id}, stories.id::text)
             ORDER BY id"
        ));
        let rows: Vec<(i64, i64, i64, Vec<String>)> =
            sqlx::query_as(query).fetch_all(database).await?;
        for (story, (count, version, column, users)) in (0..).zip(rows) {
            let census = &mut calm.counts.entry((story, action)).or_default().census;
            (census.ledger, census.version, census.column) = (count, version, column);
            census.edges = users.len() as i64 + if action.is_tally() { count } else { 0 };
            for name in users {
                calm.edges.insert(Edge {
                    story,
                    action,
                    user: user(&name)?,
                });
            }
        }
    }
    let query = AssertSqlSafe(format!(
        "SELECT position FROM {ledger}.partitions ORDER BY id"
    ));
    let positions: Vec<i64> = sqlx::query_scalar(query).fetch_all(database).await?;

    for story in 0..STORIES {
        calm.positions
            .push(positions[usize::from(partition("story", story.into())?)]);
        let counts = Action::ALL.map(|action| calm.counts[&(story, action)].census.ledger);
        let look = |user| {
            let on = Action::ALL.map(|action| {
                calm.edges.contains(&Edge {
                    story,
                    action,
                    user,
                })
            });
            let deed = Deed::Look { user, on, counts };
            Op {
                start,
                end: recorder.now(),
                instance: None,
                story,
                deed,
            }
        };
        recorder.history().stories.ops.extend(EVERYONE.map(look));
    }
    Ok(calm)
}

async fn get<T: DeserializeOwned>(caller: &Caller, path: &str) -> Result<T> {
    let take_in = |status, body: &[u8]| {
        ensure!(status == 200, "status {status} for {path}");
        Ok(serde_json::from_slice(body)?)
    };
    let request = || caller.api.request(Method::GET, path);
    wait_for(path, || async {
        caller.exchange(request(), take_in).await.answer()
    })
    .await
}

pub fn note_changes(event: Changed, recorder: &Recorder) -> Result<()> {
    let action = action(&event.action)?;
    for change in event.changes {
        let named = change.user.filter(|_| !action.is_tally());
        recorder.history().stories.changes.insert(Change {
            story: story(change.item.as_str())?,
            version: change.version,
            action,
            user: named.map(|id| user(id.as_str())).transpose()?,
            on: change.active,
            count: change.count,
        });
    }
    Ok(())
}

fn action(name: &str) -> Result<Action> {
    Action::named(name).with_context(|| format!("stories have no action {name:?}"))
}

fn story(id: &str) -> Result<u8> {
    let known = id.parse().ok().filter(|story| *story < STORIES);
    known.with_context(|| format!("nobody wrote story {id:?}"))
}

fn user(id: &str) -> Result<u8> {
    let known = id.parse().ok().filter(|user| EVERYONE.contains(user));
    known.with_context(|| format!("nobody wrote as user {id:?}"))
}
