//! The status, verification and repair.

use actix_web::{
    get,
    middleware::from_fn,
    post,
    web::{Data, Json},
};
use like_admin::{VerifyError, VerifyOptions};
use like_runtime::config::{Action, Scope};
use like_wire::{AuditPage, Repair, Status, Verify};
use serde::de::DeserializeOwned;

use crate::{
    auth::{Authorizer, Want},
    error::{ApiError, ApiResult},
    middleware::request_log::in_own_task,
    request::{Body, json},
    state::AppState,
};

/// The state of each store, partition and sink
#[utoipa::path(
    tag = "admin",
    security(("token" = ["admin"])),
    responses((status = OK, description = "OK", body = Status)),
)]
#[get("/v1/status", wrap = "from_fn(in_own_task)")]
pub async fn get_status(_: Authorizer, state: Data<AppState>) -> Json<Status> {
    Json(state.admin.status().await)
}

/// Compare Redis, the ledger and the columns
///
/// One page of the work. Pass `next` as `cursor` until it is null.
#[utoipa::path(
    tag = "admin",
    security(("token" = ["admin"])),
    request_body(content = Option<Verify>, example = json!({ "action": "post.like" })),
    responses((status = OK, description = "OK", body = AuditPage)),
)]
#[post("/v1/verify", wrap = "from_fn(in_own_task)")]
pub async fn verify(
    auth: Authorizer,
    state: Data<AppState>,
    body: Body,
) -> ApiResult<Json<AuditPage>> {
    let Verify {
        action,
        take_over,
        cursor,
    } = read_optional(body).await?;
    let request = Repair {
        action,
        take_over,
        cursor,
        ..Repair::default()
    };
    let options = options(&auth, &request, false)?;
    page(&state, &options, request.cursor.as_deref()).await
}

/// Repair differences, and send the counts again
///
/// One page of the work. Pass `next` as `cursor` until it is null.
#[utoipa::path(
    tag = "admin",
    security(("token" = ["admin"])),
    request_body(content = Option<Repair>, example = json!({ "action": "post.like" })),
    responses((status = OK, description = "OK", body = AuditPage)),
)]
#[post("/v1/repair", wrap = "from_fn(in_own_task)")]
pub async fn repair(
    auth: Authorizer,
    state: Data<AppState>,
    body: Body,
) -> ApiResult<Json<AuditPage>> {
    let request: Repair = read_optional(body).await?;
    let options = options(&auth, &request, true)?;
    if request.cursor.is_none() {
        tracing::info!(
            key = auth.key("Authorization", Scope::Admin)?.name,
            action = request.action,
            take_over = request.take_over,
            allow_zeroing = request.allow_zeroing,
            accept_loss = request.accept_loss,
            "started a repair"
        );
    }
    page(&state, &options, request.cursor.as_deref()).await
}

async fn read_optional<T: DeserializeOwned>(body: Body) -> ApiResult<T> {
    let body = body.read().await?;
    json::parse(if body.is_empty() { b"{}" } else { &body })
}

async fn page(
    state: &AppState,
    options: &VerifyOptions,
    cursor: Option<&str>,
) -> ApiResult<Json<AuditPage>> {
    match state.admin.verify_page(options, cursor).await {
        Ok(page) => Ok(Json(page)),
        Err(error @ VerifyError::Cursor) => Err(ApiError::bad_request("cursor", error)),
        Err(error) => Err(ApiError::unavailable(error)),
    }
}

fn options(auth: &Authorizer, request: &Repair, is_repair: bool) -> ApiResult<VerifyOptions> {
    let named = request.action.as_deref();
    let named = named.map(|name| named_action(auth, name)).transpose()?;
    if request.take_over && named.is_none_or(|action| action.column.is_none()) {
        let cause = "needs an `action` that has a column";
        return Err(ApiError::bad_request("take_over", cause));
    }
    if request.allow_zeroing && !request.take_over {
        return Err(ApiError::bad_request("allow_zeroing", "needs `take_over`"));
    }
    if request.accept_loss {
        // A lost partition holds items of every kind.
        auth.require_every_kind("accept_loss")?;
    }
    let actions = match named {
        Some(action) if !request.accept_loss => vec![action],
        _ => auth.actions(Want::Backend).collect(),
    };
    let name = |action: &Action| action.name.clone();
    Ok(VerifyOptions {
        actions: actions.into_iter().map(name).collect(),
        repair: is_repair,
        take_over: named.filter(|_| request.take_over).map(name),
        allow_zeroing: request.allow_zeroing,
        accept_loss: request.accept_loss,
    })
}

fn named_action<'a>(auth: &'a Authorizer, name: &str) -> ApiResult<&'a Action> {
    let shape = || {
        ApiError::bad_request(
            "action",
            format!("must look like post.like, but is {name:?}"),
        )
    };
    let (kind, name) = name.split_once('.').ok_or_else(shape)?;
    auth.action(kind, name, Want::Backend)
}
