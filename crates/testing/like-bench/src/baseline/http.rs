//! The server, and the routes that both baselines have, with the product's paths and replies.

use std::str::FromStr;

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::error::{ErrorBadRequest, ErrorServiceUnavailable, ErrorUnauthorized};
use actix_web::http::header::AUTHORIZATION;
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{self, Data, Json, Path, Query, ServiceConfig};
use actix_web::{App, HttpResponse, HttpServer, Result, guard};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::Settings;

pub const EDGE: &str = "/v1/items/post/{item}/like/{user}";

/// Where a baseline keeps its likes. Each worker has its own, so no request crosses threads.
pub trait Store: Sized + 'static {
    type Id: DeserializeOwned + FromStr;

    async fn open(settings: Settings) -> anyhow::Result<Self>;
    /// Whether the like is new, and the item's count.
    async fn like(&self, item: Self::Id, user: Self::Id) -> anyhow::Result<(bool, i64)>;
    /// For each item in order, its count and whether the user likes it.
    async fn page(&self, items: &[Self::Id], user: Self::Id) -> anyhow::Result<Vec<(i64, bool)>>;
    /// Adds the routes that only this baseline has.
    fn own_routes(_: &mut ServiceConfig) {}
}

pub async fn serve<S: Store>(settings: Settings) -> anyhow::Result<()> {
    let (listen, workers) = (settings.listen, settings.tuning.workers);
    let app = move || {
        let has_no_query = guard::fn_guard(|request| request.head().uri.query().is_none());
        let settings = settings.clone();
        App::new()
            .app_data(format!("Bearer {}", settings.key))
            .data_factory(move || S::open(settings.clone()))
            .wrap(from_fn(check_key))
            .route("/v1/items/post", web::get().to(page::<S>))
            .route(EDGE, web::put().guard(has_no_query).to(like::<S>))
            .configure(S::own_routes)
            .route("/readyz", web::get().to(HttpResponse::Ok))
    };
    let server = HttpServer::new(app)
        .workers(workers.into())
        .keep_alive(std::time::Duration::from_secs(75))
        .tcp_nodelay(true);
    Ok(server.bind(listen)?.run().await?)
}

async fn check_key<B: MessageBody>(
    request: ServiceRequest,
    next: Next<B>,
) -> Result<ServiceResponse<B>> {
    let (given, key) = (request.headers().get(AUTHORIZATION), request.app_data());
    let matches =
        |key: &String| given.is_some_and(|given| given.as_bytes().ct_eq(key.as_bytes()).into());
    if !key.is_some_and(matches) {
        return Err(ErrorUnauthorized("the key is missing or wrong"));
    }
    next.call(request).await
}

#[derive(Serialize)]
pub struct Written {
    active: bool,
    changed: bool,
    count: i64,
}

pub fn written(active: bool, (changed, count): (bool, i64)) -> Written {
    Written {
        active,
        changed,
        count,
    }
}

async fn like<S: Store>(store: Data<S>, path: Path<(S::Id, S::Id)>) -> Result<Json<Written>> {
    let (item, user) = path.into_inner();
    let liked = store.like(item, user).await;
    Ok(Json(written(true, liked.map_err(ErrorServiceUnavailable)?)))
}

#[derive(Deserialize)]
struct PageQuery<Id> {
    ids: String,
    user: Id,
}

#[derive(Serialize)]
struct Page<'a> {
    items: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'a str>,
    id: &'a str,
    counts: ByAction<i64>,
    active: ByAction<bool>,
}

#[derive(Serialize)]
struct ByAction<T> {
    like: T,
}

/// Reads ids that are separated by commas.
pub fn parse_ids<Id: FromStr>(ids: &str) -> Result<Vec<Id>> {
    let parsed: Option<_> = ids.split(',').map(|id| id.parse().ok()).collect();
    parsed.ok_or_else(|| ErrorBadRequest("an id is wrong"))
}

async fn page<S: Store>(store: Data<S>, query: Query<PageQuery<S::Id>>) -> Result<HttpResponse> {
    let PageQuery { ids, user } = query.into_inner();
    let states = store.page(&parse_ids(&ids)?, user).await;
    page_reply(None, ids.split(','), states)
}

pub fn page_reply<'a>(
    kind: Option<&'a str>,
    ids: impl Iterator<Item = &'a str>,
    states: anyhow::Result<Vec<(i64, bool)>>,
) -> Result<HttpResponse> {
    let entry = |(id, (count, active))| Entry {
        kind,
        id,
        counts: ByAction { like: count },
        active: ByAction { like: active },
    };
    let states = states.map_err(ErrorServiceUnavailable)?;
    let items = ids.zip(states).map(entry).collect();
    Ok(HttpResponse::Ok().json(Page { items }))
}
