//! Counts and states for a page of items: of one kind, or across kinds.

use std::{borrow::Cow, collections::hash_map::Entry};

use actix_web::HttpResponse;
use like_core::Item;
use like_engine::Engine;
use like_events::{Id, IdType};
use like_redis::Reading;
use like_runtime::config::Action;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Names, Path, Query, Refusal, Want,
    body::{self, JsonId, List, MAX_LIST},
    reply::json_bytes,
};

/// Actions, each with its short name.
type Actions<'a> = Vec<(&'a str, &'a Action)>;

/// One item of a page.
struct Row<'a> {
    /// Shown only in a lookup across kinds.
    kind: Option<&'a str>,
    id: Id,
    actions: &'a [(&'a str, &'a Action)],
}

fn named(action: &Action) -> (&str, &Action) {
    (action.name.action(), action)
}

fn want(user: &Option<Id>) -> Want<'_> {
    user.as_ref().map_or(Want::Count, Want::EdgesOf)
}

pub async fn feed(
    likes: &Engine,
    names: &Names<'_>,
    path: &Path<'_>,
    query: &Query<'_>,
) -> Result<HttpResponse, Refusal> {
    let _admitted = names.share.admit_page().await?;
    let kind = names.kind(&path.kind()?)?;
    let user = query.one("user")?.map(|user| names.user("user", &user));
    let user = user.transpose()?;
    let mut actions = Actions::new();
    query.list("actions", false, |name| {
        let action = kind.action("actions", name, want(&user))?;
        if actions.iter().all(|(known, _)| *known != name) {
            actions.push(named(action));
        }
        Ok(())
    })?;
    if actions.is_empty() {
        actions.extend(kind.actions(want(&user))?.map(named));
    }
    let mut rows = Vec::with_capacity(32);
    query.list("ids", kind.ids() == IdType::Text, |text| {
        if rows.len() == MAX_LIST {
            return Err(Refusal::bad("ids", body::too_long()));
        }
        rows.push(Row {
            kind: None,
            id: kind.id("ids", text)?,
            actions: &actions,
        });
        Ok(())
    })?;
    if rows.is_empty() && !query.has("ids") {
        return Err(Refusal::bad("ids", "is required, as in ?ids=1,2"));
    }
    page(likes, names, &rows, user).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `items`")]
pub struct Lookup<'a> {
    /// Also shows which toggles this user has on.
    #[serde(borrow)]
    user: Option<JsonId<'a>>,
    #[serde(borrow)]
    items: List<LookupItem<'a>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `kind` and `id`")]
struct LookupItem<'a> {
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    id: JsonId<'a>,
}

pub async fn lookup(
    likes: &Engine,
    names: &Names<'_>,
    body: Vec<u8>,
) -> Result<HttpResponse, Refusal> {
    let _admitted = names.share.admit_page().await?;
    let lookup: Lookup = body::parse(&body)?;
    let user = lookup.user.map(|user| names.user("user", &user.0));
    let user = user.transpose()?;
    let mut actions = foldhash::HashMap::<&str, Actions>::default();
    let mut items = Vec::with_capacity(lookup.items.0.len());
    for (index, item) in lookup.items.0.iter().enumerate() {
        let found = names.kind(&item.kind).and_then(|kind| {
            if let Entry::Vacant(entry) = actions.entry(kind.name()) {
                entry.insert(kind.actions(want(&user))?.map(named).collect());
            }
            Ok((kind.name(), kind.id("id", &item.id.0)?))
        });
        items.push(found.map_err(|refusal| refusal.within("items", index))?);
    }
    let row = |(kind, id)| Row {
        kind: Some(kind),
        id,
        actions: &actions[kind],
    };
    let rows: Vec<_> = items.into_iter().map(row).collect();
    page(likes, names, &rows, user).await
}

async fn page(
    likes: &Engine,
    names: &Names<'_>,
    rows: &[Row<'_>],
    user: Option<Id>,
) -> Result<HttpResponse, Refusal> {
    let counts = rows.iter().map(|row| row.actions.len()).sum();
    let _share = names.share.admit_counts(counts).await?;
    let mut items = Vec::with_capacity(counts);
    for row in rows {
        let item = |(_, action): &(_, &Action)| Item {
            action: action.name.clone(),
            id: row.id.clone(),
        };
        items.extend(row.actions.iter().map(item));
    }
    let with_user = user.is_some();
    let readings = likes.read(items, user).await?;
    Ok(json_bytes(render(rows, &readings, with_user)))
}

/// The busiest reply, a [`like_wire::Page`], is written directly. Only an id can need escaping.
fn render(rows: &[Row<'_>], mut readings: &[Reading], with_user: bool) -> Vec<u8> {
    let mut out = Vec::with_capacity(16 + 32 * (rows.len() + readings.len()));
    out.extend_from_slice(br#"{"items":["#);
    for row in rows {
        let of_row;
        (of_row, readings) = readings.split_at(row.actions.len());
        let actions = row.actions.iter().zip(of_row);
        out.push(b'{');
        if let Some(kind) = row.kind {
            out.extend_from_slice(br#""kind":""#);
            out.extend_from_slice(kind.as_bytes());
            out.extend_from_slice(br#"","#);
        }
        out.extend_from_slice(br#""id":"#);
        serde_json::to_writer(&mut out, &row.id).expect("an id serializes into memory");
        out.extend_from_slice(br#","counts":{"#);
        by_action(&mut out, actions.clone(), |out, reading| {
            out.extend_from_slice(itoa::Buffer::new().format(reading.count).as_bytes());
        });
        if with_user {
            out.extend_from_slice(br#","active":{"#);
            let toggles = actions.filter(|((_, action), _)| !action.is_tally());
            by_action(&mut out, toggles, |out, reading| match reading.active {
                true => out.extend_from_slice(b"true"),
                false => out.extend_from_slice(b"false"),
            });
        }
        out.extend_from_slice(b"},");
    }
    out.pop_if(|last| *last == b',');
    out.extend_from_slice(b"]}");
    out
}

/// Writes the members of an object that has been opened, and closes it.
fn by_action<'a>(
    out: &mut Vec<u8>,
    actions: impl Iterator<Item = (&'a (&'a str, &'a Action), &'a Reading)>,
    value: impl Fn(&mut Vec<u8>, &Reading),
) {
    for ((name, _), reading) in actions {
        out.push(b'"');
        out.extend_from_slice(name.as_bytes());
        out.extend_from_slice(b"\":");
        value(out, reading);
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(b'}');
}
