//! Writing and reading one toggle.

use actix_web::{
    delete, get,
    http::StatusCode,
    put,
    web::{Data, Json, Path},
};
use chrono::{DateTime, TimeDelta, Utc};
use like_core::{Item, Write};
use like_events::Id;
use like_redis::{Outcome, WriteStatus};
use like_runtime::config::{Action, Scope};
use like_wire::{ToggleState, Written};
use utoipa::IntoParams;

use crate::{
    auth::{Authorizer, Want},
    error::{ApiError, ApiResult},
    request::QueryString,
    state::AppState,
};

/// How far a caller's clock may be ahead of ours.
const MAX_AHEAD: TimeDelta = TimeDelta::minutes(1);

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
struct WriteTime {
    /// When the user did it: an older write never undoes a newer one. From 1970 to a minute ahead,
    /// and only with a key.
    #[param(value_type = Option<String>, format = DateTime)]
    at: Option<i64>,
}

impl WriteTime {
    fn parse(auth: &Authorizer, query: &QueryString) -> ApiResult<Self> {
        let at = query.one("at")?.map(|at| parse_time(auth, &at));
        Ok(Self {
            at: at.transpose()?,
        })
    }
}

/// Turn a toggle on
///
/// Doing it twice changes nothing. In a group, the user's other toggle goes off.
#[utoipa::path(
    tag = "items",
    security(("token" = ["write"])),
    params(WriteTime),
    responses((status = OK, description = "OK", body = Written)),
)]
#[put("/v1/items/{kind}/{item}/{action}/{user}")]
pub async fn turn_on(
    auth: Authorizer,
    state: Data<AppState>,
    path: Path<(String, String, String, String)>,
    query: QueryString,
) -> ApiResult<Json<Written>> {
    set(&auth, &state, &path, &query, true).await
}

/// Turn a toggle off
///
/// Doing it twice changes nothing.
#[utoipa::path(
    tag = "items",
    security(("token" = ["write"])),
    params(WriteTime),
    responses((status = OK, description = "OK", body = Written)),
)]
#[delete("/v1/items/{kind}/{item}/{action}/{user}")]
pub async fn turn_off(
    auth: Authorizer,
    state: Data<AppState>,
    path: Path<(String, String, String, String)>,
    query: QueryString,
) -> ApiResult<Json<Written>> {
    set(&auth, &state, &path, &query, false).await
}

async fn set(
    auth: &Authorizer,
    state: &AppState,
    (kind, item, action, user): &(String, String, String, String),
    query: &QueryString,
    active: bool,
) -> ApiResult<Json<Written>> {
    auth.count_writes(1)?;
    let user = auth.user("user", user)?;
    let action = auth.action(kind, action, Want::Write(&user))?;
    let item = auth.item(action, item)?;
    let write = Write {
        at: WriteTime::parse(auth, query)?.at,
        ..toggle_write(auth, action, item, user, active)?
    };
    let outcome = state.engine.write(vec![write]).await[0]?;
    written(outcome).map(Json)
}

/// Whether a user has a toggle on
#[utoipa::path(
    tag = "items",
    security(("token" = ["read"])),
    responses((status = OK, description = "OK", body = ToggleState)),
)]
#[get("/v1/items/{kind}/{item}/{action}/{user}")]
pub async fn get_state(
    auth: Authorizer,
    state: Data<AppState>,
    path: Path<(String, String, String, String)>,
) -> ApiResult<Json<ToggleState>> {
    let (kind, item, action, user) = &*path;
    let user = auth.user("user", user)?;
    let action = auth.action(kind, action, Want::EdgesOf(&user))?;
    let item = auth.item(action, item)?;
    reject_tally(action)?;
    let _share = auth.share().admit_counts(1).await?;
    let reading = state.engine.read(vec![item], Some(user)).await?[0];
    Ok(Json(ToggleState {
        active: reading.active,
        count: reading.count,
    }))
}

fn reject_tally(action: &Action) -> ApiResult<()> {
    if !action.is_tally() {
        return Ok(());
    }
    let cause = format!(
        "{} is a tally, which is not on or off for a user; POST to it without the user in the path",
        action.name
    );
    Err(ApiError::bad_request("action", cause))
}

/// Rejects what a user may not do to themselves.
pub fn reject_self(action: &Action, item: &Item, user: &Id) -> ApiResult<()> {
    if item.id != *user || action.allow_self() {
        return Ok(());
    }
    let cause = format!("is the item, and {} does not allow that", action.name);
    Err(ApiError::field(
        StatusCode::UNPROCESSABLE_ENTITY,
        "user",
        cause,
    ))
}

/// Builds a write that the caller is already authorized for. A key may remove a suspended user's
/// edge, as when someone drops a follower.
pub fn toggle_write(
    auth: &Authorizer,
    action: &Action,
    item: Item,
    user: Id,
    active: bool,
) -> ApiResult<Write> {
    reject_tally(action)?;
    if active {
        reject_self(action, &item, &user)?;
    }
    Ok(Write {
        despite_suspension: !active && auth.end_user().is_none(),
        ..Write::toggle(item, user, active)
    })
}

/// Parses a write's `at` into microseconds since 1970.
pub fn parse_time(auth: &Authorizer, text: &str) -> ApiResult<i64> {
    auth.key("at", Scope::Write)?;
    let reject = |cause| ApiError::bad_request("at", format!("{cause}, but is {text:?}"));
    let at = DateTime::parse_from_rfc3339(text).map_err(|_| {
        reject("must be an RFC 3339 time such as 2027-01-02T03:04:05Z (in a URL, + is written %2B)")
    })?;
    if at > Utc::now() + MAX_AHEAD {
        return Err(reject("must be at most a minute ahead"));
    }
    let at = Some(at.timestamp_micros()).filter(|at| *at >= 0);
    at.ok_or_else(|| reject("must not be before 1970"))
}

pub fn written(outcome: Outcome) -> ApiResult<Written> {
    if outcome.write_status == WriteStatus::UserBlocked {
        let cause = "is suspended, or is being erased";
        return Err(ApiError::field(StatusCode::CONFLICT, "user", cause));
    }
    if outcome.write_status == WriteStatus::ItemErased {
        let cause = "is a user who is being erased";
        return Err(ApiError::field(StatusCode::CONFLICT, "item", cause));
    }
    Ok(Written {
        active: outcome.active,
        changed: outcome.write_status == WriteStatus::Changed,
        count: outcome.count,
    })
}
