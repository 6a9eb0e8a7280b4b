//! The table's other writes.

use std::collections::BTreeSet;

use actix_web::error::ErrorServiceUnavailable;
use actix_web::web::{self, Json, Path, Query};
use actix_web::{HttpResponse, Result};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::query_as;

use super::reads::Remark;
use super::{Call, Key, counts_by_id};
use crate::baseline::http::{Store, TOGGLE, Written};

/// One statement: `$write` gives a row if it changed an edge, and then the count moves by `$step`.
macro_rules! counted {
    ($step:literal, $write:literal) => {
        concat!(
            "WITH changed AS (",
            $write,
            " RETURNING 1),
            moved AS (
                UPDATE posts SET like_count = like_count ",
            $step,
            "
                WHERE id = $1 AND EXISTS (SELECT FROM changed) RETURNING like_count)
            SELECT true, like_count FROM moved
            UNION ALL SELECT false, like_count FROM posts WHERE id = $1
            LIMIT 1"
        )
    };
}

pub const LIKE: &str = counted!(
    "+ 1",
    "INSERT INTO post_likes (post_id, user_id) VALUES ($1, $2) ON CONFLICT DO NOTHING"
);

/// The table keeps no time of an unlike, so a late like can undo one. That spares it some work.
const LIKE_AT: &str = counted!(
    "+ 1",
    "INSERT INTO post_likes (post_id, user_id, at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
);

const UNLIKE: &str = counted!(
    "- 1",
    "DELETE FROM post_likes WHERE (post_id, user_id) = ($1, $2)"
);

/// Views use the tables of likes, in a database that has no likes.
const VIEW: &str =
    "UPDATE posts SET like_count = like_count + 1 WHERE id = $1 RETURNING true, like_count";

const VIEW_ONCE: &str = counted!(
    "+ 1",
    "INSERT INTO post_likes (post_id, user_id) VALUES ($1, $2)
     ON CONFLICT (user_id, post_id) DO UPDATE SET at = now()
     WHERE post_likes.at < now() - interval '2 hours'"
);

/// Batches take their locks in one order, so that they cannot deadlock. An upsert keeps the order
/// of its rows, where an `UPDATE` would need a pass of `SELECT FOR UPDATE` first.
const BATCH: &str = "
    WITH added AS (
        INSERT INTO post_likes (post_id, user_id) SELECT * FROM unnest($1, $2) ORDER BY 2, 1
        ON CONFLICT DO NOTHING RETURNING post_id, user_id),
    raised AS (
        INSERT INTO posts (id, like_count) SELECT post_id, count(*) FROM added GROUP BY 1 ORDER BY 1
        ON CONFLICT (id) DO UPDATE SET like_count = posts.like_count + excluded.like_count
        RETURNING id, like_count),
    counts AS (
        SELECT * FROM raised
        UNION ALL SELECT id, like_count FROM posts
        WHERE id = ANY(ARRAY(SELECT unnest($1) EXCEPT SELECT id FROM raised)))
    SELECT ARRAY(SELECT post_id FROM added), ARRAY(SELECT user_id FROM added),
        array_agg(id), array_agg(like_count)
    FROM counts";

pub fn add<K: Key>(routes: &mut web::ServiceConfig) {
    routes
        .route(TOGGLE, web::put().to(like_at::<K>))
        .route(TOGGLE, web::delete().to(unlike::<K>))
        .route("/v1/items/post/{item}/view", web::post().to(view::<K>))
        .route("/v1/batch", web::post().to(batch::<K>))
        .route("/likes", web::post().to(remark::<K>));
}

#[derive(Deserialize)]
struct Time {
    at: DateTime<Utc>,
}

async fn like_at<K: Key>(
    call: Call<K>,
    path: Path<(K, K)>,
    time: Query<Time>,
) -> Result<Json<Written>> {
    let query = query_as(LIKE_AT).bind(&path.0).bind(&path.1).bind(time.at);
    Ok(Json(Written::like(call.one(query).await?)))
}

async fn unlike<K: Key>(call: Call<K>, path: Path<(K, K)>) -> Result<Json<Written>> {
    let query = query_as(UNLIKE).bind(&path.0).bind(&path.1);
    Ok(Json(Written {
        active: false,
        ..Written::like(call.one(query).await?)
    }))
}

#[derive(Deserialize)]
struct Viewer<K> {
    user: K,
}

async fn view<K: Key>(
    call: Call<K>,
    item: Path<K>,
    viewer: Option<Json<Viewer<K>>>,
) -> Result<Json<Value>> {
    let query = match &viewer {
        Some(viewer) => query_as(VIEW_ONCE).bind(&*item).bind(&viewer.user),
        None => query_as(VIEW).bind(&*item),
    };
    let (changed, count): (bool, i64) = call.one(query).await?;
    Ok(Json(json!({ "changed": changed, "count": count })))
}

#[derive(Deserialize)]
struct Batch<K> {
    writes: Vec<Like<K>>,
}

#[derive(Deserialize)]
struct Like<K> {
    item: K,
    user: K,
}

#[derive(Serialize)]
struct Results {
    results: Vec<Written>,
}

async fn batch<K: Key>(call: Call<K>, Json(batch): Json<Batch<K>>) -> Result<Json<Results>> {
    let likes = batch.writes.into_iter().map(|like| (like.item, like.user));
    let (items, users): (Vec<K>, Vec<K>) = likes.unzip();
    let query = query_as(BATCH).bind(&items).bind(&users);
    let (new_items, new_users, ids, counts): (Vec<K>, Vec<K>, Vec<K>, _) = call.one(query).await?;
    let mut added: BTreeSet<_> = new_items.iter().zip(&new_users).collect();
    let count = counts_by_id(ids, counts);
    let result = |like: (_, _)| Written::like((added.remove(&like), count(like.0)));
    Ok(Json(Results {
        results: items.iter().zip(&users).map(result).collect(),
    }))
}

async fn remark<K: Key>(call: Call<K>, Json(remark): Json<Remark<K>>) -> Result<HttpResponse> {
    let liked = call.table.like(remark.biz_id, call.user()?).await;
    liked.map_err(ErrorServiceUnavailable)?;
    Ok(HttpResponse::Ok().finish())
}
