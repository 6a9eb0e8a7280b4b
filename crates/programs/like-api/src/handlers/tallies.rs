//! Adding to a tally.

use actix_web::{
    HttpRequest, post,
    web::{Data, Json, Path},
};
use like_core::{Op, Request, Write};
use like_redis::Outcome;
use like_wire::Tallied;
use serde::Deserialize;
use utoipa::ToSchema;

use super::toggles;
use crate::{
    auth::{Authorizer, Want},
    error::{ApiError, ApiResult},
    request::{
        Body,
        json::{self, JsonId},
    },
    state::AppState,
};

const KEY_HEADER: &str = "Idempotency-Key";
const MAX_KEY_BYTES: usize = 255;

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with an optional `user`")]
struct Addition<'a> {
    /// Required if the action has `once_per`, except with an end user's token.
    #[serde(borrow)]
    user: Option<JsonId<'a>>,
}

/// Add one to a tally
///
/// Without `Idempotency-Key` or the action's `once_per`, sending it again counts again.
#[utoipa::path(
    tag = "items",
    security(("token" = ["write"])),
    params((
        "Idempotency-Key" = Option<String>, Header, nullable = false, min_length = 1, max_length = 255,
        description = "Requests with the same key count once, so that sending one again is safe.",
    )),
    request_body(content = Option<Addition>, example = json!({ "user": "7" })),
    responses((status = OK, description = "OK", body = Tallied)),
)]
#[post("/v1/items/{kind}/{item}/{action}")]
pub async fn add_to_tally(
    auth: Authorizer,
    state: Data<AppState>,
    path: Path<(String, String, String)>,
    request: HttpRequest,
    body: Body,
) -> ApiResult<Json<Tallied>> {
    auth.count_writes(1)?;
    let body = body.read().await?;
    let addition: Addition = match body.trim_ascii() {
        [] => Addition::default(),
        json => json::parse(json)?,
    };
    let mut keys = request.headers().get_all(KEY_HEADER);
    let key = keys.next().map(|key| (KEY_HEADER, key.as_bytes()));
    if keys.next().is_some() {
        return Err(ApiError::bad_request(KEY_HEADER, "is given more than once"));
    }
    let (kind, item, action) = &*path;
    let user = addition.user.as_ref().map(|user| &*user.0);
    let write = TallyFields {
        kind,
        item,
        action,
        user,
        key,
    }
    .to_write(&auth)?;
    let outcome = state.engine.write(vec![write]).await[0]?;
    tallied(outcome).map(Json)
}

/// An addition to a tally, from this route or from a batch, before it is checked.
pub struct TallyFields<'a> {
    pub kind: &'a str,
    pub item: &'a str,
    pub action: &'a str,
    pub user: Option<&'a str>,
    /// The idempotency key, after the name of the field or header that it came in.
    pub key: Option<(&'static str, &'a [u8])>,
}

impl TallyFields<'_> {
    pub fn to_write(&self, auth: &Authorizer) -> ApiResult<Write> {
        let user = self.user.map(|user| auth.user("user", user)).transpose()?;
        let user = user.or_else(|| auth.end_user().cloned());
        let want = user.as_ref().map_or(Want::Backend, Want::Write);
        let action = auth.action(self.kind, self.action, want)?;
        if !action.is_tally() {
            let cause = format!(
                "{} is a toggle; PUT or DELETE it with the user in the path",
                action.name
            );
            return Err(ApiError::bad_request("action", cause));
        }
        let item = auth.item(action, self.item)?;
        match &user {
            Some(user) => toggles::reject_self(action, &item, user)?,
            None if action.once_per.is_none() => {}
            None => {
                let cause = format!("is required, since {} has `once_per`", action.name);
                return Err(ApiError::bad_request("user", cause));
            }
        }
        let request = |(field, key): (&str, &[u8])| match key.len() {
            1..=MAX_KEY_BYTES => {
                let lasts = action.idempotent_for().as_millis() as u64;
                Ok(Request::new(key, user.as_ref(), lasts))
            }
            _ => Err(ApiError::bad_request(
                field,
                format!("must be 1 to {MAX_KEY_BYTES} bytes long"),
            )),
        };
        let op = Op::Add {
            once_per: action.once_per.unwrap_or_default().as_millis() as u64,
            request: self.key.map(request).transpose()?,
        };
        Ok(Write::new(item, user, op))
    }
}

pub fn tallied(outcome: Outcome) -> ApiResult<Tallied> {
    let written = toggles::written(outcome)?;
    Ok(Tallied {
        changed: written.changed,
        count: written.count,
    })
}
