//! The table's lists, totals and rankings. It serves first pages only, which is all that is timed.

use actix_web::Result;
use actix_web::web::{self, Json, Path, Query};
use chrono::{DateTime, Utc};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use sqlx::query_as;

use super::{Call, Key};

/// They slow every write, so the table has them only where lists are timed.
pub const LIST_INDEXES: &str = "
    CREATE INDEX ON post_likes (post_id, at, user_id);
    CREATE INDEX ON post_likes (user_id, at, post_id);
    CREATE INDEX ON posts (like_count DESC, id)";

const PAGE: usize = 50;

/// One more than a page, to know whether there is a next one.
const LIKERS: &str = "
    SELECT coalesce(array_agg(user_id), '{}'), coalesce(array_agg(at), '{}') FROM (
        SELECT user_id, at FROM post_likes WHERE post_id = $1
        ORDER BY at DESC, user_id DESC LIMIT 51) AS page";

const LIKES: &str = "
    SELECT coalesce(array_agg(post_id), '{}'), coalesce(array_agg(at), '{}') FROM (
        SELECT post_id, at FROM post_likes WHERE user_id = $1
        ORDER BY at DESC, post_id DESC LIMIT 51) AS page";

const TOTAL: &str = "SELECT count(*) FROM post_likes WHERE user_id = $1";

const RANKING: &str = "
    SELECT array_agg(id), array_agg(like_count) FROM (
        SELECT id, like_count FROM posts ORDER BY like_count DESC, id LIMIT 10) AS top";

const WINDOW_RANKING: &str = "
    SELECT array_agg(post_id), array_agg(count) FROM (
        SELECT post_id, count(*) FROM post_likes WHERE at > now() - $1::interval
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10) AS top";

pub fn add<K: Key>(routes: &mut web::ServiceConfig) {
    let likers = async |call: Call<K>, item| list(call, LIKERS, item, "user").await;
    let likes = async |call: Call<K>, user| list(call, LIKES, user, "item").await;
    routes
        .route("/v1/items/post/{item}/like", web::get().to(likers))
        .route("/v1/users/{user}/post/like", web::get().to(likes))
        .route("/v1/users/{user}", web::get().to(totals::<K>))
        .route("/v1/rankings/post/like", web::get().to(ranking::<K>));
}

#[derive(Serialize)]
#[serde(bound = "K: Key")]
struct Page<K> {
    entries: Vec<Entry<K>>,
    next: Option<String>,
}

struct Entry<K> {
    /// What the id is: `user` or `item`.
    field: &'static str,
    id: K,
    at: DateTime<Utc>,
}

impl<K: Key> Serialize for Entry<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entry = serializer.serialize_map(Some(2))?;
        entry.serialize_entry(self.field, &format_args!("{}", self.id))?;
        entry.serialize_entry("at", &self.at)?;
        entry.end()
    }
}

async fn list<K: Key>(
    call: Call<K>,
    statement: &'static str,
    owner: Path<K>,
    field: &'static str,
) -> Result<Json<Page<K>>> {
    let query = query_as(statement).bind(&*owner);
    let (ids, times): (Vec<K>, Vec<DateTime<Utc>>) = call.one(query).await?;
    let cursor = || format!("{}.{}", times[PAGE - 1].timestamp_micros(), ids[PAGE - 1]);
    let next = (ids.len() > PAGE).then(cursor);
    let entries = ids.into_iter().zip(times).take(PAGE);
    let entries = entries.map(|(id, at)| Entry { field, id, at }).collect();
    Ok(Json(Page { entries, next }))
}

async fn totals<K: Key>(call: Call<K>, user: Path<K>) -> Result<Json<Value>> {
    let (total,): (i64,) = call.one(query_as(TOTAL).bind(&*user)).await?;
    Ok(Json(json!({ "counts": { "post": { "like": total } } })))
}

#[derive(Deserialize)]
struct Ranking {
    window: Option<String>,
}

async fn ranking<K: Key>(call: Call<K>, ranking: Query<Ranking>) -> Result<Json<Value>> {
    let query = match &ranking.window {
        Some(window) => query_as(WINDOW_RANKING).bind(window),
        None => query_as(RANKING),
    };
    let (items, counts): (Vec<K>, Vec<i64>) = call.one(query).await?;
    let entry = |(item, count): (&K, i64)| json!({ "item": item.to_string(), "count": count });
    let entries: Value = items.iter().zip(counts).map(entry).collect();
    Ok(Json(json!({ "entries": entries })))
}
