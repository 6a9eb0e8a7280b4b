//! Counts and states for a page of items: of one kind, or across kinds.

use std::{borrow::Cow, collections::hash_map::Entry};

use actix_web::{
    HttpResponse, get,
    http::header::{CONTENT_TYPE, HeaderValue},
    post,
    web::{Data, Path},
};
use like_core::Item;
use like_events::{Id, IdType};
use like_redis::Reading;
use like_runtime::config::Action;
use like_wire::Page;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::{
    auth::{Authorizer, Want},
    error::{ApiError, ApiResult},
    request::{
        Body, QueryString,
        json::{self, JsonId, List, MAX_LIST},
    },
    state::AppState,
};

pub const ABOUT_IDS: &str = "The items' ids. Repeat the parameter, or separate them with commas. \
    The whole URL must fit in 65,534 bytes.";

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

/// Counts and states for items of one kind
#[utoipa::path(
    tag = "items",
    security(("token" = ["read"]), ()),
    params(
        (
            "ids" = Vec<String>, Query, min_items = 1, max_items = 1000,
            example = json!(["42", "43"]), description = ABOUT_IDS,
        ),
        (
            "user" = Option<String>, Query, min_length = 1, max_length = 512,
            description = "Also shows which toggles this user has on. An end user may say `me`.",
        ),
        ("actions" = Option<Vec<String>>, Query, description = "Shows only these actions."),
    ),
    responses((status = OK, description = "OK", body = Page)),
)]
#[get("/v1/items/{kind}")]
pub async fn get_feed(
    auth: Authorizer,
    state: Data<AppState>,
    path: Path<String>,
    query: QueryString,
) -> ApiResult<HttpResponse> {
    let _admitted = auth.share().admit_page().await?;
    let kind = auth.kind(&path)?;
    let user = query.one("user")?.map(|user| auth.user("user", &user));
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
            return Err(ApiError::bad_request("ids", json::too_long()));
        }
        rows.push(Row {
            kind: None,
            id: kind.id("ids", text)?,
            actions: &actions,
        });
        Ok(())
    })?;
    if rows.is_empty() && !query.has("ids") {
        return Err(ApiError::bad_request("ids", "is required, as in ?ids=1,2"));
    }
    page(&auth, &state, &rows, user).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `items`")]
struct Lookup<'a> {
    /// Also shows which toggles this user has on.
    #[serde(borrow)]
    user: Option<JsonId<'a>>,
    #[serde(borrow)]
    #[schema(value_type = Vec<LookupItem>, max_items = 1000)]
    items: List<LookupItem<'a>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `kind` and `id`")]
struct LookupItem<'a> {
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    id: JsonId<'a>,
}

/// Counts and states for items of any kinds
#[utoipa::path(
    tag = "items",
    security(("token" = ["read"]), ()),
    request_body(
        content = Lookup,
        example = json!({ "user": "7", "items": [{ "kind": "post", "id": "42" }] }),
    ),
    responses((status = OK, description = "OK", body = Page)),
)]
#[post("/v1/lookup")]
pub async fn lookup(
    auth: Authorizer,
    state: Data<AppState>,
    body: Body,
) -> ApiResult<HttpResponse> {
    let body = body.read().await?;
    let _admitted = auth.share().admit_page().await?;
    let request: Lookup = json::parse(&body)?;
    let user = request.user.map(|user| auth.user("user", &user.0));
    let user = user.transpose()?;
    let mut actions = foldhash::HashMap::<&str, Actions>::default();
    let mut items = Vec::with_capacity(request.items.0.len());
    for (index, item) in request.items.0.iter().enumerate() {
        let found = auth.kind(&item.kind).and_then(|kind| {
            if let Entry::Vacant(entry) = actions.entry(kind.name()) {
                entry.insert(kind.actions(want(&user))?.map(named).collect());
            }
            Ok((kind.name(), kind.id("id", &item.id.0)?))
        });
        items.push(found.map_err(|error| error.within("items", index))?);
    }
    let row = |(kind, id)| Row {
        kind: Some(kind),
        id,
        actions: &actions[kind],
    };
    let rows: Vec<_> = items.into_iter().map(row).collect();
    page(&auth, &state, &rows, user).await
}

async fn page(
    auth: &Authorizer,
    state: &AppState,
    rows: &[Row<'_>],
    user: Option<Id>,
) -> ApiResult<HttpResponse> {
    let counts = rows.iter().map(|row| row.actions.len()).sum();
    let _share = auth.share().admit_counts(counts).await?;
    let mut items = Vec::with_capacity(counts);
    for row in rows {
        let item = |(_, action): &(_, &Action)| Item {
            action: action.name.clone(),
            id: row.id.clone(),
        };
        items.extend(row.actions.iter().map(item));
    }
    let with_user = user.is_some();
    let readings = state.engine.read(items, user).await?;
    let json = (CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(HttpResponse::Ok()
        .insert_header(json)
        .body(render(rows, &readings, with_user)))
}

/// Writes the JSON of a [`Page`] directly, because it is the busiest reply. Only ids need escaping.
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
