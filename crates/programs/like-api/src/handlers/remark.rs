//! The three routes of the "remark service" interface that many Spring applications call. They are
//! other spellings of the action `like`.

use std::borrow::Cow;

use actix_web::{
    HttpRequest, HttpResponse, get, post,
    web::{Data, Json},
};
use foldhash::HashSet;
use like_core::Item;
use like_events::{Id, IdType};
use like_runtime::config::{Action, Remark};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{lookup::ABOUT_IDS, toggles};
use crate::{
    auth::{Authorizer, Want},
    error::{ApiError, ApiResult},
    request::{
        Body, QueryString,
        json::{self, JsonId, MAX_LIST},
    },
    state::AppState,
};

const USER_INFO: &str = "user-info";
const ABOUT_TYPE: &str =
    "One of `remark.kinds`, in any letter case. Only `/likes/list` may leave it out.";

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
struct RemarkUser {
    /// The user's id. A key must give it; with an end user's token it is ignored.
    #[param(rename = "user-info", value_type = String, required = false)]
    #[param(min_length = 1, max_length = 512)]
    user: Id,
}

impl RemarkUser {
    fn parse(auth: &Authorizer, request: &HttpRequest) -> ApiResult<Self> {
        let mut headers = request.headers().get_all(USER_INFO);
        let user = match (auth.end_user(), headers.next(), headers.next()) {
            (Some(user), ..) => user.clone(),
            (None, Some(header), None) => {
                let text = str::from_utf8(header.as_bytes());
                let text = text.map_err(|_| ApiError::bad_request(USER_INFO, "must be UTF-8"))?;
                auth.user(USER_INFO, text)?
            }
            // If there are two, a client may have forged one before a gateway added the true one.
            _ => {
                let cause = "with a key, exactly one such header must give the user's id";
                return Err(ApiError::bad_request(USER_INFO, cause));
            }
        };
        Ok(Self { user })
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "an object with `bizId`, `bizType` and `liked`"
)]
struct RemarkForm<'a> {
    #[serde(borrow)]
    biz_id: JsonId<'a>,
    #[serde(borrow)]
    biz_type: Cow<'a, str>,
    liked: bool,
}

#[derive(Serialize, ToSchema)]
struct IsLiked {
    liked: bool,
}

/// A number where the kind's ids are `int`.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum BizId<'a> {
    Int(i64),
    Text(&'a str),
}

/// Like or unlike
#[utoipa::path(
    tag = "remark",
    security(("token" = ["write"])),
    params(RemarkUser),
    request_body(
        content = RemarkForm,
        example = json!({ "bizId": 42, "bizType": "post", "liked": true }),
    ),
    responses((status = OK, description = "OK")),
)]
#[post("/like")]
pub async fn remark_like(
    auth: Authorizer,
    state: Data<AppState>,
    request: HttpRequest,
    body: Body,
) -> ApiResult<HttpResponse> {
    like(&auth, &state, &request, body).await
}

/// Like or unlike
#[utoipa::path(
    tag = "remark",
    security(("token" = ["write"])),
    params(RemarkUser),
    request_body(
        content = RemarkForm,
        example = json!({ "bizId": 42, "bizType": "post", "liked": true }),
    ),
    responses((status = OK, description = "OK")),
)]
#[post("/likes")]
pub async fn remark_likes(
    auth: Authorizer,
    state: Data<AppState>,
    request: HttpRequest,
    body: Body,
) -> ApiResult<HttpResponse> {
    like(&auth, &state, &request, body).await
}

async fn like(
    auth: &Authorizer,
    state: &AppState,
    request: &HttpRequest,
    body: Body,
) -> ApiResult<HttpResponse> {
    auth.count_writes(1)?;
    let RemarkUser { user } = RemarkUser::parse(auth, request)?;
    let body = body.read().await?;
    let form: RemarkForm = json::parse(&body)?;
    let action = like_action(auth, &form.biz_type, Want::Write(&user))?;
    let item = auth.item_in("bizId", action, &form.biz_id.0)?;
    let write = toggles::toggle_write(auth, action, item, user, form.liked)?;
    toggles::written(state.engine.write(vec![write]).await[0]?)?;
    Ok(HttpResponse::Ok().finish())
}

/// Whether the user likes an item
#[utoipa::path(
    tag = "remark",
    security(("token" = ["read"])),
    params(
        (
            "bizId" = String, Query, min_length = 1, max_length = 512, example = "42",
            description = "The item's id.",
        ),
        ("bizType" = Option<String>, Query, min_length = 1, description = ABOUT_TYPE),
        RemarkUser,
    ),
    responses((status = OK, description = "OK", body = IsLiked)),
)]
#[get("/isLiked")]
pub async fn remark_is_liked(
    auth: Authorizer,
    state: Data<AppState>,
    request: HttpRequest,
    query: QueryString,
) -> ApiResult<Json<IsLiked>> {
    let RemarkUser { user } = RemarkUser::parse(&auth, &request)?;
    let required = |name| {
        let value = query.one(name)?;
        value.ok_or_else(|| ApiError::bad_request(name, "is required"))
    };
    let action = like_action(&auth, &required("bizType")?, Want::EdgesOf(&user))?;
    let item = auth.item_in("bizId", action, &required("bizId")?)?;
    let _share = auth.share().admit_counts(1).await?;
    let liked = state.engine.read(vec![item], Some(user)).await?[0].active;
    Ok(Json(IsLiked { liked }))
}

/// Which of these items the user likes
#[utoipa::path(
    tag = "remark",
    security(("token" = ["read"])),
    params(
        (
            "bizIds" = Vec<String>, Query, min_items = 1, max_items = 1000,
            example = json!(["42", "43"]), description = ABOUT_IDS,
        ),
        ("bizType" = Option<String>, Query, min_length = 1, description = ABOUT_TYPE),
        RemarkUser,
    ),
    responses((status = OK, description = "OK", body = Vec<BizId>)),
)]
#[get("/likes/list")]
pub async fn remark_list(
    auth: Authorizer,
    state: Data<AppState>,
    request: HttpRequest,
    query: QueryString,
) -> ApiResult<HttpResponse> {
    let RemarkUser { user } = RemarkUser::parse(&auth, &request)?;
    let _admitted = auth.share().admit_page().await?;
    let action = |biz_type: &str| like_action(&auth, biz_type, Want::EdgesOf(&user));
    let actions = match query.one("bizType")? {
        Some(biz_type) => vec![action(&biz_type)?],
        None => successes(kinds(&auth).iter().map(|kind| action(kind)))?,
    };
    if !query.has("bizIds") {
        let cause = "is required, as in ?bizIds=1,2";
        return Err(ApiError::bad_request("bizIds", cause));
    }
    let may_hold_comma = actions.iter().any(|action| action.ids == IdType::Text);
    let (mut asked, mut count) = (Vec::<(IdType, Item)>::new(), 0);
    query.list("bizIds", may_hold_comma, |text| {
        count += 1;
        if count > MAX_LIST {
            return Err(ApiError::bad_request("bizIds", json::too_long()));
        }
        // The kinds' ids may be of different types, and an id need only be one of them.
        let item = |action: &&Action| Ok((action.ids, auth.item_in("bizIds", action, text)?));
        asked.extend(successes(actions.iter().map(item))?);
        Ok(())
    })?;
    let _share = auth.share().admit_counts(asked.len()).await?;
    let items = asked.iter().map(|(_, item)| item.clone()).collect();
    let readings = state.engine.read(items, Some(user.clone())).await?;
    let mut seen = HashSet::default();
    let liked = (asked.iter().zip(readings))
        .filter(|((_, item), reading)| reading.active && seen.insert(&item.id))
        .map(|((ids, item), _)| match item.id.as_str().parse::<i64>() {
            Ok(number) if *ids == IdType::Int => BizId::Int(number),
            _ => BizId::Text(item.id.as_str()),
        });
    Ok(HttpResponse::Ok().json(liked.collect::<Vec<_>>()))
}

fn kinds(auth: &Authorizer) -> &[String] {
    (auth.config().remark.as_ref()).map_or(&[], Remark::kinds)
}

/// Case is ignored, because the interface's callers write their types in capitals.
fn like_action<'a>(auth: &'a Authorizer, biz_type: &str, want: Want<'_>) -> ApiResult<&'a Action> {
    let mut kinds = kinds(auth).iter();
    let Some(kind) = kinds.find(|kind| kind.eq_ignore_ascii_case(biz_type)) else {
        let cause = format!("{biz_type:?} is not one of remark.kinds");
        return Err(ApiError::not_found("bizType", cause));
    };
    auth.kind(kind)?.action("bizType", Remark::ACTION, want)
}

/// Those that succeeded or, if none did, the last error.
fn successes<T>(results: impl Iterator<Item = ApiResult<T>>) -> ApiResult<Vec<T>> {
    let (mut found, mut last) = (Vec::new(), None);
    for result in results {
        match result {
            Ok(one) => found.push(one),
            Err(error) => last = Some(error),
        }
    }
    last.filter(|_| found.is_empty()).map_or(Ok(found), Err)
}
