//! Writing and reading toggles, one at a time or in a batch.

use std::borrow::Cow;

use actix_web::HttpResponse;
use like_events::Id;
use like_log::{Item, Op, Write};
use like_redis::Outcome;
use like_wire::{BatchReply, BatchResult, ToggleState, Written};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Names, Path, Refusal, Want,
    body::{self, JsonId, List},
    json,
};
use crate::likes::Likes;

/// The edge that a kind, an item, an action and a user name, if the caller may have it so.
fn edge(
    names: &Names<'_>,
    [kind, item, action, user]: [&str; 4],
    want: impl Fn(&Id) -> Want<'_>,
) -> Result<(Item, Id), Refusal> {
    let user = names.user("user", user)?;
    let action = names.action(kind, action, want(&user))?;
    Ok((names.item(action, item)?, user))
}

fn edge_at(
    names: &Names<'_>,
    path: &Path<'_>,
    want: impl Fn(&Id) -> Want<'_>,
) -> Result<(Item, Id), Refusal> {
    let (kind, item) = (path.kind()?, path.item()?);
    edge(names, [&kind, &item, &path.action()?, &path.user()?], want)
}

fn written(op: Op, outcome: Outcome) -> Written {
    Written {
        active: op == Op::On,
        changed: outcome.changed,
        count: outcome.count,
    }
}

pub async fn write(
    likes: &Likes,
    names: &Names<'_>,
    path: &Path<'_>,
    op: Op,
) -> Result<HttpResponse, Refusal> {
    let (item, user) = edge_at(names, path, |user| Want::Write(user))?;
    let outcome = likes.write(vec![Write { item, user, op }]).await[0]?;
    Ok(json(&written(op, outcome)))
}

pub async fn state(
    likes: &Likes,
    names: &Names<'_>,
    path: &Path<'_>,
) -> Result<HttpResponse, Refusal> {
    let (item, user) = edge_at(names, path, |user| Want::EdgesOf(user))?;
    let reading = likes.read(vec![item], Some(user)).await?[0];
    Ok(json(&ToggleState {
        active: reading.active,
        count: reading.count,
    }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `writes`")]
struct Batch<'a> {
    /// Each is parsed by itself, so that a bad one fails alone.
    #[serde(borrow)]
    writes: List<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "an object with `kind`, `item`, `action`, `user` and `active`"
)]
struct BatchWrite<'a> {
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    item: JsonId<'a>,
    #[serde(borrow)]
    action: Cow<'a, str>,
    #[serde(borrow)]
    user: JsonId<'a>,
    active: bool,
}

fn batch_write(names: &Names<'_>, json: &RawValue) -> Result<Write, Refusal> {
    let write: BatchWrite = body::parse(json.get().as_bytes())?;
    let parts = [&*write.kind, &write.item.0, &write.action, &write.user.0];
    let (item, user) = edge(names, parts, |user| Want::Write(user))?;
    Ok(Write {
        item,
        user,
        op: if write.active { Op::On } else { Op::Off },
    })
}

pub async fn batch(
    likes: &Likes,
    names: &Names<'_>,
    body: Vec<u8>,
) -> Result<HttpResponse, Refusal> {
    let batch: Batch = body::parse(&body)?;
    names.spend(batch.writes.0.len())?;
    let mut writes = Vec::with_capacity(batch.writes.0.len());
    let mut parsed = Vec::with_capacity(batch.writes.0.len());
    for (index, json) in batch.writes.0.into_iter().enumerate() {
        let write = batch_write(names, json).map_err(|refusal| refusal.within("writes", index));
        parsed.push(write.map(|write| {
            let place = (writes.len(), write.op);
            writes.push(write);
            place
        }));
    }
    let outcomes = likes.write(writes).await;
    let result = |parsed: Result<(usize, Op), Refusal>| match parsed
        .and_then(|(place, op)| Ok(written(op, outcomes[place]?)))
    {
        Ok(written) => BatchResult::Written(written),
        Err(refusal) => BatchResult::Failed {
            error: refusal.problem(),
        },
    };
    Ok(json(&BatchReply {
        results: parsed.into_iter().map(result).collect(),
    }))
}
