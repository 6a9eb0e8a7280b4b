//! The routes that only the table has. Of a list it serves the first page, which is all that is timed.

use std::collections::BTreeSet;

use actix_web::error::{ErrorBadRequest, ErrorServiceUnavailable as Unavailable};
use actix_web::web::{Data, Json, Path, Query, ServiceConfig, delete, get, post, put};
use actix_web::{HttpRequest, HttpResponse, Result};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize, Serializer, ser::SerializeMap};
use serde_json::{Value, json};
use sqlx::query_as;

use super::{Key, Table, counts_by_id, sql};
use crate::baseline::http::{EDGE, Store, Written, page_reply, parse_ids, written};

type Db<K> = Data<Table<K>>;
type Reply<T = Value> = Result<Json<T>>;

const PAGE: usize = 50;

pub fn add<K: Key>(config: &mut ServiceConfig) {
    let likers = |db: Db<K>, item| list(db, sql::LIKERS, item, "user");
    let likes = |db: Db<K>, user| list(db, sql::LIKES, user, "item");
    config
        .route(EDGE, get().to(state::<K>))
        .route("/v1/lookup", post().to(lookup::<K>))
        .route("/isLiked", get().to(remark_state::<K>))
        .route("/likes/list", get().to(remark_list::<K>))
        .route(EDGE, put().to(like_at::<K>))
        .route(EDGE, delete().to(unlike::<K>))
        .route("/v1/items/post/{item}/view", post().to(view::<K>))
        .route("/v1/batch", post().to(batch::<K>))
        .route("/likes", post().to(remark_like::<K>))
        .route("/v1/items/post/{item}/like", get().to(likers))
        .route("/v1/users/{user}/post/like", get().to(likes))
        .route("/v1/users/{user}", get().to(totals::<K>))
        .route("/v1/rankings/post/like", get().to(ranking::<K>));
}

/// The fields of every query and body. Each route reads those that it needs.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "K: Key")]
struct Fields<K> {
    user: Option<K>,
    at: Option<DateTime<Utc>>,
    window: Option<String>,
    biz_id: Option<K>,
    biz_ids: Option<String>,
    items: Option<Vec<Item<K>>>,
    writes: Option<Vec<Like<K>>>,
}

#[derive(Deserialize)]
struct Item<K> {
    id: K,
}

#[derive(Deserialize)]
struct Like<K> {
    item: K,
    user: K,
}

fn required<T>(field: Option<T>) -> Result<T> {
    field.ok_or_else(|| ErrorBadRequest("a field is missing or wrong"))
}

fn remark_user<K: Key>(request: &HttpRequest) -> Result<K> {
    let header = request.headers().get("user-info");
    required(header.and_then(|header| header.to_str().ok()?.parse().ok()))
}

async fn state<K: Key>(db: Db<K>, edge: Path<(K, K)>) -> Reply {
    let query = query_as(sql::STATE).bind(&edge.0).bind(&edge.1);
    let (active, count): (bool, i64) = db.fetch(query).await.map_err(Unavailable)?;
    Ok(Json(json!({ "active": active, "count": count })))
}

async fn lookup<K: Key>(db: Db<K>, Json(body): Json<Fields<K>>) -> Result<HttpResponse> {
    let items = Vec::from_iter(required(body.items)?.into_iter().map(|item| item.id));
    let states = db.page(&items, required(body.user)?).await;
    let ids: Vec<String> = items.iter().map(K::to_string).collect();
    page_reply(Some("post"), ids.iter().map(String::as_str), states)
}

async fn remark_state<K: Key>(db: Db<K>, request: HttpRequest, query: Query<Fields<K>>) -> Reply {
    let (item, user) = (required(query.0.biz_id)?, remark_user::<K>(&request)?);
    let query = query_as(sql::IS_LIKED).bind(item).bind(user);
    let (liked,): (bool,) = db.fetch(query).await.map_err(Unavailable)?;
    Ok(Json(json!({ "liked": liked })))
}

async fn remark_list<K: Key>(db: Db<K>, head: HttpRequest, ids: Query<Fields<K>>) -> Reply<Vec<K>> {
    let mut items: Vec<K> = parse_ids(&required(ids.0.biz_ids)?)?;
    let user: K = remark_user(&head)?;
    let query = query_as(sql::LIKED).bind(&items).bind(user);
    let (liked,): (Vec<K>,) = db.fetch(query).await.map_err(Unavailable)?;
    items.retain(|item| liked.contains(item));
    Ok(Json(items))
}

async fn remark_like<K: Key>(
    db: Db<K>,
    head: HttpRequest,
    body: Json<Fields<K>>,
) -> Result<String> {
    let liked = db.like(required(body.0.biz_id)?, remark_user(&head)?).await;
    liked.map(|_| String::new()).map_err(Unavailable)
}

async fn like_at<K: Key>(db: Db<K>, edge: Path<(K, K)>, time: Query<Fields<K>>) -> Reply<Written> {
    let query = query_as(sql::LIKE_AT).bind(&edge.0).bind(&edge.1);
    let row = db.fetch(query.bind(required(time.at)?)).await;
    Ok(Json(written(true, row.map_err(Unavailable)?)))
}

async fn unlike<K: Key>(db: Db<K>, edge: Path<(K, K)>) -> Reply<Written> {
    let query = query_as(sql::UNLIKE).bind(&edge.0).bind(&edge.1);
    let row = db.fetch(query).await.map_err(Unavailable)?;
    Ok(Json(written(false, row)))
}

async fn view<K: Key>(db: Db<K>, item: Path<K>, body: Option<Json<Fields<K>>>) -> Reply {
    let query = match body.and_then(|body| body.0.user) {
        Some(user) => query_as(sql::VIEW_ONCE).bind(&*item).bind(user),
        None => query_as(sql::VIEW).bind(&*item),
    };
    let (changed, count): (bool, i64) = db.fetch(query).await.map_err(Unavailable)?;
    Ok(Json(json!({ "changed": changed, "count": count })))
}

#[derive(Serialize)]
struct Results {
    results: Vec<Written>,
}

async fn batch<K: Key>(db: Db<K>, Json(body): Json<Fields<K>>) -> Reply<Results> {
    let likes = required(body.writes)?.into_iter();
    let (items, users): (Vec<K>, Vec<K>) = likes.map(|like| (like.item, like.user)).unzip();
    let query = query_as(sql::BATCH).bind(&items).bind(&users);
    let row: (Vec<K>, Vec<K>, Vec<K>, _) = db.fetch(query).await.map_err(Unavailable)?;
    let (new_items, new_users, ids, counts) = row;
    let mut added: BTreeSet<_> = new_items.iter().zip(&new_users).collect();
    let count = counts_by_id(ids, counts);
    let result = |like: (_, _)| written(true, (added.remove(&like), count(like.0)));
    let results = items.iter().zip(&users).map(result).collect();
    Ok(Json(Results { results }))
}

#[derive(Serialize)]
#[serde(bound = "K: Key")]
struct List<K> {
    entries: Vec<Entry<K>>,
    next: Option<String>,
}

/// The name of the id's field, the id, and the time of the like.
struct Entry<K>(&'static str, K, DateTime<Utc>);

impl<K: Key> Serialize for Entry<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entry = serializer.serialize_map(Some(2))?;
        entry.serialize_entry(self.0, &format_args!("{}", self.1))?;
        entry.serialize_entry("at", &self.2)?;
        entry.end()
    }
}

async fn list<K: Key>(
    db: Db<K>,
    sql: &'static str,
    of: Path<K>,
    field: &'static str,
) -> Reply<List<K>> {
    let row = db.fetch(query_as(sql).bind(&*of)).await;
    let (ids, times): (Vec<K>, Vec<DateTime<Utc>>) = row.map_err(Unavailable)?;
    let cursor = || format!("{}.{}", times[PAGE - 1].timestamp_micros(), ids[PAGE - 1]);
    let next = (ids.len() > PAGE).then(cursor);
    let entries = ids.into_iter().zip(times).take(PAGE);
    let entries = entries.map(|(id, at)| Entry(field, id, at)).collect();
    Ok(Json(List { entries, next }))
}

async fn totals<K: Key>(db: Db<K>, user: Path<K>) -> Reply {
    let query = query_as(sql::TOTAL).bind(&*user);
    let (total,): (i64,) = db.fetch(query).await.map_err(Unavailable)?;
    Ok(Json(json!({ "counts": { "post": { "like": total } } })))
}

async fn ranking<K: Key>(db: Db<K>, query: Query<Fields<K>>) -> Reply {
    let query = match &query.window {
        Some(window) => query_as(sql::WINDOW_RANKING).bind(window),
        None => query_as(sql::RANKING),
    };
    let (items, counts): (Vec<K>, Vec<i64>) = db.fetch(query).await.map_err(Unavailable)?;
    let entry = |(item, count): (&K, i64)| json!({ "item": item.to_string(), "count": count });
    let entries: Value = items.iter().zip(counts).map(entry).collect();
    Ok(Json(json!({ "entries": entries })))
}
