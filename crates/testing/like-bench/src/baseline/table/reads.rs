//! The table's other reads of items.

use actix_web::error::ErrorServiceUnavailable;
use actix_web::web::{self, Json, Path, Query};
use actix_web::{HttpResponse, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use sqlx::query_as;

use super::{Call, Key, Table};
use crate::baseline::http::{Entry, Page, Store, TOGGLE, parse_ids};

const STATE: &str = "
    SELECT EXISTS (SELECT FROM post_likes WHERE (post_id, user_id) = ($1, $2)), like_count
    FROM posts WHERE id = $1";

const IS_LIKED: &str = "SELECT EXISTS (SELECT FROM post_likes WHERE (post_id, user_id) = ($1, $2))";

const LIKED: &str = "
    SELECT ARRAY(SELECT post_id FROM post_likes WHERE user_id = $2 AND (post_id = ANY($1)) IS TRUE)";

pub fn add<K: Key>(routes: &mut web::ServiceConfig) {
    routes
        .route(TOGGLE, web::get().to(state::<K>))
        .route("/v1/lookup", web::post().to(lookup::<K>))
        .route("/isLiked", web::get().to(is_liked::<K>))
        .route("/likes/list", web::get().to(liked::<K>));
}

async fn state<K: Key>(call: Call<K>, path: Path<(K, K)>) -> Result<Json<Value>> {
    let query = query_as(STATE).bind(&path.0).bind(&path.1);
    let (active, count): (bool, i64) = call.one(query).await?;
    Ok(Json(json!({ "active": active, "count": count })))
}

#[derive(Deserialize)]
struct Lookup<K> {
    user: K,
    items: Vec<Item<K>>,
}

#[derive(Deserialize)]
struct Item<K> {
    id: K,
}

async fn lookup<K: Key>(call: Call<K>, Json(body): Json<Lookup<K>>) -> Result<HttpResponse> {
    let items: Vec<K> = body.items.into_iter().map(|item| item.id).collect();
    let states = call.table.page(&items, body.user).await;
    let ids: Vec<String> = items.iter().map(K::to_string).collect();
    let entries = ids.iter().zip(states.map_err(ErrorServiceUnavailable)?);
    let entries = entries.map(|(id, state)| Entry::new(Some("post"), id, state));
    Ok(HttpResponse::Ok().json(Page {
        items: entries.collect(),
    }))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Remark<K> {
    pub biz_id: K,
}

async fn is_liked<K: Key>(call: Call<K>, remark: Query<Remark<K>>) -> Result<Json<Value>> {
    let query = query_as(IS_LIKED).bind(&remark.biz_id).bind(call.user()?);
    let (liked,): (bool,) = call.one(query).await?;
    Ok(Json(json!({ "liked": liked })))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Remarks {
    biz_ids: String,
}

async fn liked<K: Key>(call: Call<K>, remarks: Query<Remarks>) -> Result<Json<Vec<K>>> {
    let mut items = parse_ids::<Table<K>>(&remarks.biz_ids)?;
    let query = query_as(LIKED).bind(&items).bind(call.user()?);
    let (liked,): (Vec<K>,) = call.one(query).await?;
    items.retain(|item| liked.contains(item));
    Ok(Json(items))
}
