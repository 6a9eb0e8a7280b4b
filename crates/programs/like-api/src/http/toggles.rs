//! Writing and reading one toggle.

use actix_web::{HttpResponse, http::StatusCode};
use chrono::{DateTime, TimeDelta, Utc};
use like_core::{Item, Write};
use like_engine::Engine;
use like_events::Id;
use like_redis::{Outcome, Verdict};
use like_runtime::config::Action;
use like_wire::{ToggleState, Written};

use super::{Names, Path, Query, Refusal, Want, json};

/// How far a caller's clock may be ahead of ours.
const MAX_AHEAD: TimeDelta = TimeDelta::minutes(1);

fn refuse_tally(action: &Action) -> Result<(), Refusal> {
    if !action.is_tally() {
        return Ok(());
    }
    let cause = format!(
        "{} is a tally, which is not on or off for a user; POST to it without the user in the path",
        action.name
    );
    Err(Refusal::bad("action", cause))
}

/// Refuses what a user may not do to themselves.
pub fn refuse_self(action: &Action, item: &Item, user: &Id) -> Result<(), Refusal> {
    if item.id != *user || action.allow_self() {
        return Ok(());
    }
    let cause = format!("is the item, and {} does not allow that", action.name);
    Err(Refusal::field(
        StatusCode::UNPROCESSABLE_ENTITY,
        "user",
        cause,
    ))
}

/// A write to a toggle that the caller has been found to reach. A key may remove a suspended user's
/// edge, as when someone drops a follower.
pub fn checked(
    names: &Names<'_>,
    action: &Action,
    item: Item,
    user: Id,
    active: bool,
) -> Result<Write, Refusal> {
    refuse_tally(action)?;
    if active {
        refuse_self(action, &item, &user)?;
    }
    Ok(Write {
        despite_suspension: !active && names.own_user().is_none(),
        ..Write::toggle(item, user, active)
    })
}

/// A write's own time, in microseconds since 1970.
pub fn own_time(names: &Names<'_>, text: &str) -> Result<i64, Refusal> {
    names.backend_only("at")?;
    let refuse = |cause| Refusal::bad("at", format!("{cause}, but is {text:?}"));
    let at = DateTime::parse_from_rfc3339(text).map_err(|_| {
        refuse("must be an RFC 3339 time such as 2027-01-02T03:04:05Z (in a URL, + is written %2B)")
    })?;
    if at > Utc::now() + MAX_AHEAD {
        return Err(refuse("must be at most a minute ahead"));
    }
    let at = Some(at.timestamp_micros()).filter(|at| *at >= 0);
    at.ok_or_else(|| refuse("must not be before 1970"))
}

pub fn written(outcome: Outcome) -> Result<Written, Refusal> {
    if outcome.verdict == Verdict::Barred {
        let cause = "is suspended, or is being erased";
        return Err(Refusal::field(StatusCode::CONFLICT, "user", cause));
    }
    if outcome.verdict == Verdict::ItemErased {
        let cause = "is a user who is being erased";
        return Err(Refusal::field(StatusCode::CONFLICT, "item", cause));
    }
    Ok(Written {
        active: outcome.active,
        changed: outcome.verdict == Verdict::Changed,
        count: outcome.count,
    })
}

fn edge<'a>(
    names: &'a Names<'_>,
    path: &Path<'_>,
    want: impl Fn(&Id) -> Want<'_>,
) -> Result<(&'a Action, Item, Id), Refusal> {
    let user = names.user("user", &path.user()?)?;
    let action = names.action(&path.kind()?, &path.action()?, want(&user))?;
    Ok((action, names.item(action, &path.item()?)?, user))
}

pub async fn write(
    likes: &Engine,
    names: &Names<'_>,
    path: &Path<'_>,
    query: &Query<'_>,
    active: bool,
) -> Result<HttpResponse, Refusal> {
    let (action, item, user) = edge(names, path, |user| Want::Write(user))?;
    let write = Write {
        at: query
            .one("at")?
            .map(|at| own_time(names, &at))
            .transpose()?,
        ..checked(names, action, item, user, active)?
    };
    Ok(json(&written(likes.write(vec![write]).await[0]?)?))
}

pub async fn state(
    likes: &Engine,
    names: &Names<'_>,
    path: &Path<'_>,
) -> Result<HttpResponse, Refusal> {
    let (action, item, user) = edge(names, path, |user| Want::EdgesOf(user))?;
    refuse_tally(action)?;
    let _share = names.share.admit_counts(1).await?;
    let reading = likes.read(vec![item], Some(user)).await?[0];
    Ok(json(&ToggleState {
        active: reading.active,
        count: reading.count,
    }))
}
