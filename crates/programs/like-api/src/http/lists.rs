//! Who did it, what a user did, a user's totals, and rankings.

use std::time::Duration;

use actix_web::{HttpResponse, http::StatusCode};
use humantime_serde::re::humantime::parse_duration;
use like_core::{ActionName, Item};
use like_engine::Engine;
use like_ledger::{LONGEST_WINDOW, List, Listed, SHORTEST_WINDOW, Side};
use like_runtime::config::{Action, FOLLOW, USER_KIND};
use like_wire::{ItemEntry, ListPage, Ranked, Ranking, Totals, UserEntry};
use serde::Serialize;

use super::{Names, Path, Query, Refusal, Want, auth::forbidden, json};

pub const DEFAULT_ENTRIES: usize = 50;
pub const MAX_ENTRIES: usize = 1000;

type Reply = Result<HttpResponse, Refusal>;

pub async fn users(likes: &Engine, names: &Names<'_>, path: &Path<'_>, query: &Query<'_>) -> Reply {
    let action = toggle(names.action(&path.kind()?, &path.action()?, Want::Everyone)?)?;
    let side = Side::UsersOf(names.item(action, &path.item()?)?);
    let follower = query.one("followed_by")?;
    let also_in = follower.map(|user| followed_by(likes, names, &user));
    let entry = |Listed { id, at }| UserEntry { user: id, at };
    page(likes, names, query, side, also_in.transpose()?, entry).await
}

fn followed_by(likes: &Engine, names: &Names<'_>, user: &str) -> Result<Side, Refusal> {
    let user = names.user("followed_by", user)?;
    let users = likes.config.kinds.get(USER_KIND);
    if (users.and_then(|kind| kind.actions.get(FOLLOW))).is_none_or(Action::is_tally) {
        let cause = format!("needs the toggle [kinds.{USER_KIND}.actions.{FOLLOW}]");
        return Err(Refusal::bad("followed_by", cause));
    }
    let follow = (names.kind(USER_KIND)?).action("followed_by", FOLLOW, Want::EdgesOf(&user))?;
    Ok(Side::ItemsOf(user, follow.name.clone()))
}

pub async fn items(likes: &Engine, names: &Names<'_>, path: &Path<'_>, query: &Query<'_>) -> Reply {
    let user = names.user("user", &path.user()?)?;
    let (kind, name) = (names.kind(&path.kind()?)?, path.action()?);
    let action = toggle(kind.action("action", &name, Want::EdgesOf(&user))?)?;
    let mut also_in = None;
    if choice(query, "mutual", ["false", "true"])? {
        if kind.name() != USER_KIND {
            let cause = format!("is only for the kind `{USER_KIND}`");
            return Err(Refusal::bad("mutual", cause));
        }
        // Who did it back is other people's edges.
        kind.action("mutual", &name, Want::Everyone)?;
        also_in = Some(Side::UsersOf(Item {
            action: action.name.clone(),
            id: user.clone(),
        }));
    }
    let side = Side::ItemsOf(user, action.name.clone());
    let entry = |Listed { id, at }| ItemEntry { item: id, at };
    page(likes, names, query, side, also_in, entry).await
}

async fn page<T: Serialize>(
    likes: &Engine,
    names: &Names<'_>,
    query: &Query<'_>,
    side: Side,
    also_in: Option<Side>,
    entry: impl Fn(Listed) -> T,
) -> Reply {
    let list = List {
        side,
        also_in,
        oldest_first: choice(query, "order", ["newest", "oldest"])?,
    };
    let limit = limit(query)?;
    let stranger = || {
        let cause = "must be the `next` of a page of this list, with the same order and filter";
        Refusal::bad("cursor", cause)
    };
    let cursor = query.one("cursor")?;
    let after = cursor.map(|cursor| list.place(&cursor).ok_or_else(stranger));
    let after = after.transpose()?;
    let sides: Vec<_> = [&list.side].into_iter().chain(&list.also_in).collect();
    let page = likes.query_ledger(fresh(query)?, &sides, async |ledger| {
        let ledger = names.share.reader(ledger);
        ledger.page(&list, after.as_ref(), limit).await
    });
    let page = page.await?;
    Ok(json(&ListPage {
        entries: page.entries.into_iter().map(entry).collect(),
        next: page.next.map(|place| list.cursor(&place)),
    }))
}

pub async fn totals(
    likes: &Engine,
    names: &Names<'_>,
    path: &Path<'_>,
    query: &Query<'_>,
) -> Reply {
    let user = names.user("user", &path.user()?)?;
    let mut reached = names.actions(Want::EdgesOf(&user)).peekable();
    if reached.peek().is_none() {
        let cause = "no action's `end_users` shows this user's edges to the caller";
        return Err(forbidden("user", cause));
    }
    let toggles = reached.filter(|action| !action.is_tally());
    let actions: Vec<_> = toggles.map(|action| action.name.clone()).collect();
    let side = |action: &ActionName| Side::ItemsOf(user.clone(), action.clone());
    let sides: Vec<_> = actions.iter().map(side).collect();
    let sides: Vec<_> = sides.iter().collect();
    let counts = likes.query_ledger(fresh(query)?, &sides, async |ledger| {
        let ledger = names.share.reader(ledger);
        ledger.totals(&user, &actions).await
    });
    let mut totals = Totals::default();
    for (name, count) in actions.iter().zip(counts.await?) {
        let of_kind = totals.counts.entry(name.kind().into()).or_default();
        of_kind.insert(name.action().into(), count);
    }
    Ok(json(&totals))
}

pub async fn ranking(
    likes: &Engine,
    names: &Names<'_>,
    path: &Path<'_>,
    query: &Query<'_>,
) -> Reply {
    let action = names.action(&path.kind()?, &path.action()?, Want::Count)?;
    let name = &action.name;
    if !action.rankings {
        let (kind, action) = (name.kind(), name.action());
        let cause = format!("is not ranked; set kinds.{kind}.actions.{action}.rankings = true");
        return Err(Refusal::bad("action", cause));
    }
    let (window, limit) = (window(query)?, limit(query)?);
    let top = likes.query_ledger(fresh(query)?, &[], async |ledger| {
        let ledger = names.share.reader(ledger);
        ledger.ranking(name, window, limit).await
    });
    let top = top.await?.ok_or_else(|| {
        let cause =
            format!("the ledger is still filling the rankings of {name}, or has dropped them");
        Refusal::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    })?;
    let entries = top.into_iter().map(|(item, count)| Ranked { item, count });
    Ok(json(&Ranking {
        entries: entries.collect(),
    }))
}

fn toggle(action: &Action) -> Result<&Action, Refusal> {
    if action.is_tally() {
        let cause = format!("{} is a tally, which keeps no list", action.name);
        return Err(Refusal::bad("action", cause));
    }
    Ok(action)
}

/// Whether a parameter has its other value, and not its default.
fn choice(query: &Query<'_>, name: &'static str, values: [&str; 2]) -> Result<bool, Refusal> {
    let [default, other] = values;
    match query.one(name)? {
        Some(text) if text != default && text != other => Err(Refusal::bad(
            name,
            format!("must be {default} or {other}, but is {text:?}"),
        )),
        text => Ok(text.is_some_and(|text| text == other)),
    }
}

fn fresh(query: &Query<'_>) -> Result<bool, Refusal> {
    Ok(!choice(query, "fresh", ["true", "false"])?)
}

fn limit(query: &Query<'_>) -> Result<usize, Refusal> {
    let Some(text) = query.one("limit")? else {
        return Ok(DEFAULT_ENTRIES);
    };
    let limit = (text.parse().ok()).filter(|limit| (1..=MAX_ENTRIES).contains(limit));
    let cause = || format!("must be a number from 1 to {MAX_ENTRIES}, but is {text:?}");
    limit.ok_or_else(|| Refusal::bad("limit", cause()))
}

fn window(query: &Query<'_>) -> Result<Option<Duration>, Refusal> {
    let Some(text) = query.one("window")? else {
        return Ok(None);
    };
    match parse_duration(&text) {
        Ok(window) if (SHORTEST_WINDOW..=LONGEST_WINDOW).contains(&window) => Ok(Some(window)),
        _ => Err(Refusal::bad(
            "window",
            format!("must be a time from 1m to 30d, such as 24h, but is {text:?}"),
        )),
    }
}
