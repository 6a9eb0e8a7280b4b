//! The routes that both baselines have, with the product's paths, key check and replies.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use actix_service::{IntoServiceFactory, Service, ServiceFactory};
use actix_web::dev::AppConfig;
use actix_web::error::{ErrorBadRequest, ErrorServiceUnavailable, ErrorUnauthorized};
use actix_web::http::Method;
use actix_web::http::header::AUTHORIZATION;
use actix_web::{App, HttpRequest, HttpResponse, guard, web};
use anyhow::Result;
use like_http::{Connection, Fault, Options, Request};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::Settings;

/// Where a baseline keeps its likes. Each worker has its own, so no request crosses threads.
pub trait Store: Sized + 'static {
    type Id: DeserializeOwned + FromStr<Err: Debug + Display>;

    async fn open(settings: &Settings) -> Result<Self>;
    /// Whether the like is new, and the item's count.
    async fn like(&self, item: Self::Id, user: Self::Id) -> Result<(bool, i64)>;
    /// For each item in order, its count and whether the user likes it.
    async fn page(&self, items: &[Self::Id], user: Self::Id) -> Result<Vec<(i64, bool)>>;
    /// Adds the routes that only this baseline has.
    fn own_routes(_: &mut web::ServiceConfig) {}
}

pub const TOGGLE: &str = "/v1/items/post/{item}/like/{user}";

pub struct Worker<S> {
    store: S,
    authorization: String,
}

impl<S> Worker<S> {
    pub fn authorize(&self, request: &HttpRequest) -> actix_web::Result<&S> {
        match request.headers().get(AUTHORIZATION) {
            Some(given) if given.as_bytes().ct_eq(self.authorization.as_bytes()).into() => {
                Ok(&self.store)
            }
            _ => Err(ErrorUnauthorized("the key is missing or wrong")),
        }
    }
}

pub async fn serve<S: Store>(settings: Settings) -> Result<()> {
    let (listen, workers) = (settings.listen, settings.tuning.workers);
    let app = move || {
        let settings = settings.clone();
        let plain = guard::fn_guard(|request| request.head().uri.query().is_none());
        App::new()
            .data_factory(move || {
                let settings = settings.clone();
                async move {
                    anyhow::Ok(Worker {
                        store: S::open(&settings).await?,
                        authorization: format!("Bearer {}", settings.token),
                    })
                }
            })
            .route("/v1/items/post", web::get().to(page::<S>))
            .route(TOGGLE, web::put().guard(plain).to(like::<S>))
            .configure(S::own_routes)
            .route("/readyz", web::get().to(HttpResponse::Ok))
    };
    // The product's connection loop, with actix's router behind it.
    let start = move || {
        let started = app().into_factory().new_service(AppConfig::default());
        async move {
            let app = started.await.expect("the stores are up");
            async move |request: Result<Request, Fault>, connection: &mut Connection| {
                let answer = async {
                    let mut request = request.map_err(ErrorBadRequest)?;
                    if request.method() == Method::POST {
                        let body = connection.body(request.head()).await;
                        *request.payload() = body.map_err(ErrorBadRequest)?.into();
                    }
                    app.call(request).await
                };
                (answer.await).map_or_else(HttpResponse::from, |response| response.into_parts().1)
            }
        }
    };
    let options = Options::new(&like_runtime::Config::default(), workers);
    // Nothing stops it but the signal that ends the process.
    Ok(like_http::serve(listen, options, Default::default(), start)?.await?)
}

#[derive(Serialize)]
pub struct Written {
    pub active: bool,
    pub changed: bool,
    pub count: i64,
}

impl Written {
    pub fn like((changed, count): (bool, i64)) -> Self {
        Self {
            active: true,
            changed,
            count,
        }
    }
}

async fn like<S: Store>(
    request: HttpRequest,
    worker: web::Data<Worker<S>>,
    path: web::Path<(S::Id, S::Id)>,
) -> actix_web::Result<web::Json<Written>> {
    let (item, user) = path.into_inner();
    let liked = worker.authorize(&request)?.like(item, user).await;
    Ok(web::Json(Written::like(
        liked.map_err(ErrorServiceUnavailable)?,
    )))
}

#[derive(Deserialize)]
struct PageQuery<Id> {
    ids: String,
    user: Id,
}

#[derive(Serialize)]
pub struct Page<'a> {
    pub items: Vec<Entry<'a>>,
}

#[derive(Serialize)]
pub struct Entry<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'a str>,
    id: &'a str,
    counts: ByAction<i64>,
    active: ByAction<bool>,
}

impl<'a> Entry<'a> {
    pub fn new(kind: Option<&'a str>, id: &'a str, (count, active): (i64, bool)) -> Self {
        Self {
            kind,
            id,
            counts: ByAction { like: count },
            active: ByAction { like: active },
        }
    }
}

#[derive(Serialize)]
struct ByAction<T> {
    like: T,
}

/// Reads ids that are separated by commas.
pub fn parse_ids<S: Store>(ids: &str) -> actix_web::Result<Vec<S::Id>> {
    let parsed: Result<_, _> = ids.split(',').map(str::parse::<S::Id>).collect();
    parsed.map_err(ErrorBadRequest)
}

async fn page<S: Store>(
    request: HttpRequest,
    worker: web::Data<Worker<S>>,
    query: web::Query<PageQuery<S::Id>>,
) -> actix_web::Result<HttpResponse> {
    let store = worker.authorize(&request)?;
    let PageQuery { ids, user } = query.into_inner();
    let states = store.page(&parse_ids::<S>(&ids)?, user).await;
    let entries = ids.split(',').zip(states.map_err(ErrorServiceUnavailable)?);
    Ok(HttpResponse::Ok().json(Page {
        items: entries
            .map(|(id, state)| Entry::new(None, id, state))
            .collect(),
    }))
}
