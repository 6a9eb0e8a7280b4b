//! Who did it, what a user did, a user's totals, and rankings.

use std::time::Duration;

use actix_web::{
    get,
    web::{Data, Json, Path},
};
use humantime_serde::re::humantime::parse_duration;
use like_core::{ActionName, Item};
use like_ledger::{LONGEST_WINDOW, List, ListEntry, SHORTEST_WINDOW, Side};
use like_runtime::config::{Action, FOLLOW, USER_KIND};
use like_wire::{ItemEntry, ListPage, Ranked, Ranking, Totals, UserEntry};

use super::list_params::{Freshness, Limit, Mutual, Order, Paging};
use crate::{
    auth::{Authorizer, Want},
    error::{ApiError, ApiResult},
    request::QueryString,
    state::AppState,
};

// utoipa names a schema after the type only if it is written without generic arguments.
type UserEntryPage = ListPage<UserEntry>;
type ItemEntryPage = ListPage<ItemEntry>;

/// Who has a toggle on for an item
///
/// Pass `next` as `cursor` until it is null. A page may be short, or empty, and still have a `next`.
#[utoipa::path(
    tag = "lists",
    security(("token" = ["read"])),
    params(
        Limit,
        Paging,
        (
            "followed_by" = Option<String>, Query, min_length = 1, max_length = 512,
            description = "Keeps the users whom this user follows.",
        ),
        Freshness,
    ),
    responses((status = OK, description = "OK", body = UserEntryPage)),
)]
#[get("/v1/items/{kind}/{item}/{action}")]
pub async fn list_users(
    auth: Authorizer,
    state: Data<AppState>,
    path: Path<(String, String, String)>,
    query: QueryString,
) -> ApiResult<Json<UserEntryPage>> {
    let (kind, item, action) = &*path;
    let action = toggle(auth.action(kind, action, Want::Everyone)?)?;
    let side = Side::UsersOf(auth.item(action, item)?);
    let follower = query.one("followed_by")?;
    let also_in = follower.map(|user| followed_by(&auth, &user));
    let entry = |ListEntry { id, at }| UserEntry { user: id, at };
    page(&auth, &state, &query, side, also_in.transpose()?, entry).await
}

fn followed_by(auth: &Authorizer, user: &str) -> ApiResult<Side> {
    let user = auth.user("followed_by", user)?;
    let users = auth.config().kinds.get(USER_KIND);
    if (users.and_then(|kind| kind.actions.get(FOLLOW))).is_none_or(Action::is_tally) {
        let cause = format!("needs the toggle [kinds.{USER_KIND}.actions.{FOLLOW}]");
        return Err(ApiError::bad_request("followed_by", cause));
    }
    let follow = (auth.kind(USER_KIND)?).action("followed_by", FOLLOW, Want::EdgesOf(&user))?;
    Ok(Side::ItemsOf(user, follow.name.clone()))
}

/// The items for which a user has a toggle on
///
/// Pass `next` as `cursor` until it is null. A page may be short, or empty, and still have a `next`.
#[utoipa::path(
    tag = "lists",
    security(("token" = ["read"])),
    params(Limit, Paging, Mutual, Freshness),
    responses((status = OK, description = "OK", body = ItemEntryPage)),
)]
#[get("/v1/users/{user}/{kind}/{action}")]
pub async fn list_items(
    auth: Authorizer,
    state: Data<AppState>,
    path: Path<(String, String, String)>,
    query: QueryString,
) -> ApiResult<Json<ItemEntryPage>> {
    let (user, kind, name) = &*path;
    let user = auth.user("user", user)?;
    let kind = auth.kind(kind)?;
    let action = toggle(kind.action("action", name, Want::EdgesOf(&user))?)?;
    let mut also_in = None;
    if Mutual::parse(&query)?.mutual {
        if kind.name() != USER_KIND {
            let cause = format!("is only for the kind `{USER_KIND}`");
            return Err(ApiError::bad_request("mutual", cause));
        }
        // The answer reveals other users' edges.
        kind.action("mutual", name, Want::Everyone)?;
        also_in = Some(Side::UsersOf(Item {
            action: action.name.clone(),
            id: user.clone(),
        }));
    }
    let side = Side::ItemsOf(user, action.name.clone());
    let entry = |ListEntry { id, at }| ItemEntry { item: id, at };
    page(&auth, &state, &query, side, also_in, entry).await
}

async fn page<T>(
    auth: &Authorizer,
    state: &AppState,
    query: &QueryString,
    side: Side,
    also_in: Option<Side>,
    entry: impl Fn(ListEntry) -> T,
) -> ApiResult<Json<ListPage<T>>> {
    let Paging { cursor, order } = Paging::parse(query)?;
    let Limit { limit } = Limit::parse(query)?;
    let list = List {
        side,
        also_in,
        oldest_first: order == Order::Oldest,
    };
    let bad_cursor = || {
        let cause = "must be the `next` of a page of this list, with the same order and filter";
        ApiError::bad_request("cursor", cause)
    };
    let after = cursor.map(|cursor| list.place(&cursor).ok_or_else(bad_cursor));
    let after = after.transpose()?;
    let Freshness { fresh } = Freshness::parse(query)?;
    let sides: Vec<_> = [&list.side].into_iter().chain(&list.also_in).collect();
    let page = state.engine.query_ledger(fresh, &sides, async |ledger| {
        let ledger = auth.share().reader(ledger);
        ledger.page(&list, after.as_ref(), limit).await
    });
    let page = page.await?;
    Ok(Json(ListPage {
        entries: page.entries.into_iter().map(entry).collect(),
        next: page.next.map(|place| list.cursor(&place)),
    }))
}

/// How many toggles a user has on
#[utoipa::path(
    tag = "lists",
    security(("token" = ["read"])),
    params(Freshness),
    responses((status = OK, description = "OK", body = Totals)),
)]
#[get("/v1/users/{user}")]
pub async fn get_totals(
    auth: Authorizer,
    state: Data<AppState>,
    path: Path<String>,
    query: QueryString,
) -> ApiResult<Json<Totals>> {
    let user = auth.user("user", &path)?;
    let mut visible = auth.actions(Want::EdgesOf(&user)).peekable();
    if visible.peek().is_none() {
        let cause = "no action's `end_users` shows this user's edges to the caller";
        return Err(ApiError::forbidden("user", cause));
    }
    let toggles = visible.filter(|action| !action.is_tally());
    let actions: Vec<_> = toggles.map(|action| action.name.clone()).collect();
    let side = |action: &ActionName| Side::ItemsOf(user.clone(), action.clone());
    let sides: Vec<_> = actions.iter().map(side).collect();
    let sides: Vec<_> = sides.iter().collect();
    let Freshness { fresh } = Freshness::parse(&query)?;
    let counts = state.engine.query_ledger(fresh, &sides, async |ledger| {
        let ledger = auth.share().reader(ledger);
        ledger.totals(&user, &actions).await
    });
    let mut totals = Totals::default();
    for (name, count) in actions.iter().zip(counts.await?) {
        let of_kind = totals.counts.entry(name.kind().into()).or_default();
        of_kind.insert(name.action().into(), count);
    }
    Ok(Json(totals))
}

/// The items with the highest counts
///
/// The action needs `rankings = true`.
#[utoipa::path(
    tag = "lists",
    security(("token" = ["read"]), ()),
    params(
        Limit,
        (
            "window" = Option<String>, Query, min_length = 1,
            description = "A time from `1m` to `30d` that ends now, such as `24h`. Without it, all time.",
        ),
        Freshness,
    ),
    responses((status = OK, description = "OK", body = Ranking)),
)]
#[get("/v1/rankings/{kind}/{action}")]
pub async fn get_ranking(
    auth: Authorizer,
    state: Data<AppState>,
    path: Path<(String, String)>,
    query: QueryString,
) -> ApiResult<Json<Ranking>> {
    let (kind, action) = &*path;
    let Action { name, rankings, .. } = auth.action(kind, action, Want::Count)?;
    if !rankings {
        let cause = format!("is not ranked; set kinds.{kind}.actions.{action}.rankings = true");
        return Err(ApiError::bad_request("action", cause));
    }
    let window = window(&query)?;
    let Limit { limit } = Limit::parse(&query)?;
    let Freshness { fresh } = Freshness::parse(&query)?;
    let top = state.engine.query_ledger(fresh, &[], async |ledger| {
        let ledger = auth.share().reader(ledger);
        ledger.ranking(name, window, limit).await
    });
    let top = top.await?.ok_or_else(|| {
        let cause =
            format!("the ledger is still filling the rankings of {name}, or has dropped them");
        ApiError::unavailable(cause)
    })?;
    let entries = top.into_iter().map(|(item, count)| Ranked { item, count });
    Ok(Json(Ranking {
        entries: entries.collect(),
    }))
}

fn toggle(action: &Action) -> ApiResult<&Action> {
    if action.is_tally() {
        let cause = format!("{} is a tally, which keeps no list", action.name);
        return Err(ApiError::bad_request("action", cause));
    }
    Ok(action)
}

fn window(query: &QueryString) -> ApiResult<Option<Duration>> {
    let Some(text) = query.one("window")? else {
        return Ok(None);
    };
    match parse_duration(&text) {
        Ok(window) if (SHORTEST_WINDOW..=LONGEST_WINDOW).contains(&window) => Ok(Some(window)),
        _ => {
            let cause = format!("must be a time from 1m to 30d, such as 24h, but is {text:?}");
            Err(ApiError::bad_request("window", cause))
        }
    }
}
