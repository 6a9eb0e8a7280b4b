//! Many writes in one request. Each succeeds or fails by itself.

use std::borrow::Cow;

use actix_web::{
    post,
    web::{Data, Json},
};
use like_core::Write;
use like_wire::{BatchReply, BatchResult};
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{
    tallies::{self, TallyFields},
    toggles,
};
use crate::{
    auth::{Authorizer, Want},
    error::{ApiError, ApiResult},
    request::{
        Body,
        json::{self, JsonId, List},
    },
    state::AppState,
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `writes`")]
struct Batch<'a> {
    /// Each is parsed by itself, so that a bad one fails alone.
    #[serde(borrow)]
    #[schema(value_type = Vec<BatchWrite>, max_items = 1000)]
    writes: List<&'a RawValue>,
}

#[derive(Deserialize, ToSchema)]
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
    /// Required for a toggle, and for a tally with `once_per`.
    #[serde(borrow)]
    user: Option<JsonId<'a>>,
    /// Required for a toggle.
    active: Option<bool>,
    /// For a toggle: when the user did it. An older write never undoes a newer one.
    #[schema(format = DateTime)]
    at: Option<String>,
    /// For a tally: writes with the same key count once.
    #[schema(min_length = 1, max_length = 255)]
    idempotency_key: Option<String>,
}

impl BatchWrite<'_> {
    fn to_write(&self, auth: &Authorizer) -> ApiResult<Write> {
        let action = auth.action(&self.kind, &self.action, Want::Count)?;
        match action.is_tally() {
            true => self.addition(auth),
            false => self.toggle(auth),
        }
    }

    fn toggle(&self, auth: &Authorizer) -> ApiResult<Write> {
        if self.idempotency_key.is_some() {
            let cause = "is for tallies; a toggle is always safe to send again";
            return Err(ApiError::bad_request("idempotency_key", cause));
        }
        let required = |field| ApiError::bad_request(field, "is required");
        let user = self.user.as_ref().ok_or_else(|| required("user"))?;
        let active = self.active.ok_or_else(|| required("active"))?;
        let user = auth.user("user", &user.0)?;
        let action = auth.action(&self.kind, &self.action, Want::Write(&user))?;
        let at = self.at.as_ref().map(|at| toggles::parse_time(auth, at));
        let at = at.transpose()?;
        let item = auth.item(action, &self.item.0)?;
        let write = toggles::toggle_write(auth, action, item, user, active)?;
        Ok(Write { at, ..write })
    }

    fn addition(&self, auth: &Authorizer) -> ApiResult<Write> {
        if self.active == Some(false) {
            let cause = "cannot be false: a tally only adds";
            return Err(ApiError::bad_request("active", cause));
        }
        if self.at.is_some() {
            let cause = "is for toggles, and this is a tally";
            return Err(ApiError::bad_request("at", cause));
        }
        let addition = TallyFields {
            kind: &self.kind,
            item: &self.item.0,
            action: &self.action,
            user: self.user.as_ref().map(|user| &*user.0),
            key: (self.idempotency_key.as_ref()).map(|key| ("idempotency_key", key.as_bytes())),
        };
        addition.to_write(auth)
    }
}

/// Many writes at once
///
/// Each succeeds or fails by itself. Those to one item are applied in order.
#[utoipa::path(
    tag = "items",
    security(("token" = ["write"])),
    request_body(
        content = Batch,
        example = json!({ "writes": [
            { "kind": "post", "item": "42", "action": "like", "user": "7", "active": true }
        ] }),
    ),
    responses((status = OK, description = "OK", body = BatchReply)),
)]
#[post("/v1/batch")]
pub async fn write_batch(
    auth: Authorizer,
    state: Data<AppState>,
    body: Body,
) -> ApiResult<Json<BatchReply>> {
    let body = body.read().await?;
    let List(entries) = json::parse::<Batch>(&body)?.writes;
    auth.count_writes(entries.len())?;

    let mut writes = Vec::with_capacity(entries.len());
    // For each entry: whether it is a toggle, or why it is not sent to the engine.
    let mut checked = Vec::with_capacity(entries.len());
    for entry in entries {
        let write = json::parse::<BatchWrite>(entry.get().as_bytes());
        let write = write.and_then(|write| write.to_write(&auth));
        checked.push(write.map(|write| writes.push_mut(write).is_toggle()));
    }

    let mut outcomes = state.engine.write(writes).await.into_iter();
    let mut result = |index, is_toggle: ApiResult<bool>| -> ApiResult<BatchResult> {
        let locate = |error: ApiError| error.within("writes", index);
        let is_toggle = is_toggle.map_err(locate)?;
        let outcome = outcomes.next().expect("each write has an outcome")?;
        let result = match is_toggle {
            true => toggles::written(outcome).map(BatchResult::Written),
            false => tallies::tallied(outcome).map(BatchResult::Tallied),
        };
        result.map_err(locate)
    };
    let failed = |error: ApiError| BatchResult::Failed {
        error: error.problem(None),
    };
    let results = checked.into_iter().enumerate();
    let results = results.map(|(index, checked)| result(index, checked).unwrap_or_else(failed));
    Ok(Json(BatchReply {
        results: results.collect(),
    }))
}
