//! The HTTP API. A handler parses its request, calls one function and shapes the reply.

mod audit;
mod auth;
mod batch;
mod body;
mod cors;
mod incoming;
mod jobs;
mod limit;
mod lists;
mod lookup;
mod names;
mod openapi;
mod query;
mod remark;
mod reply;
mod route;
mod tallies;
mod toggles;
mod visit;

use std::{sync::Arc, time::Duration};

use actix_web::{
    App, HttpRequest, HttpResponse, HttpServer,
    dev::{Server, ServiceRequest, ServiceResponse, fn_service},
    http::{ConnectionType, StatusCode},
};
use like_runtime::telemetry::metrics::CONTENT_TYPE;
use like_wire::{Access, Endpoint, Route};
use tokio::{runtime::Handle, sync::mpsc::UnboundedSender};
use tracing::{Instrument, Span};

use crate::{
    likes::Likes, metrics::Scrapes, status::status, traces::Traces, unavailable::Unavailable,
};
use auth::Caller;
pub use auth::Credentials;
use incoming::Incoming;
use names::{Names, Want};
use query::Query;
use reply::{Refusal, json};
use route::{Path, Router};
use visit::Visit;

/// Longer than the idle timeout of the usual load balancers, so that they close first.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
/// How long a request's line and headers may take to arrive.
const HEAD_LIMIT: Duration = Duration::from_secs(5);
/// For the last replies to be sent.
const STOP_SECONDS: u64 = 3;

struct Api {
    likes: Arc<Likes>,
    router: Router,
    credentials: Credentials,
    scrapes: Option<Scrapes>,
    traces: Option<Traces>,
}

/// Serves until the instance has finished stopping. Each worker sends its runtime to `started`.
pub fn serve(
    likes: Arc<Likes>,
    credentials: Credentials,
    traces: Option<Traces>,
    workers: usize,
    started: UnboundedSender<Handle>,
) -> std::io::Result<Server> {
    let listen = likes.instance.config.listen.clone();
    let has_remark = likes.instance.config.remark.is_some();
    let stop = likes.instance.stopping.finished.clone();
    credentials.follow_issuer();
    let api = Arc::new(Api {
        scrapes: likes.instance.config.metrics.then(Scrapes::new),
        traces,
        likes,
        router: Router::new(|route| has_remark || !route.endpoint.is_remark()),
        credentials,
    });
    let app = move || {
        let _ = started.send(Handle::current());
        let api = api.clone();
        App::new().default_service(fn_service(move |request: ServiceRequest| {
            let api = api.clone();
            async move {
                let (request, body) = request.into_parts();
                let mut body = Incoming::new(body);
                let mut visit = Visit::begin(&request);
                let result = api.admit(&request, &mut body, &mut visit).await;
                let mut response = visit.end(&api, &request, result);
                if let Some(cors) = &api.likes.instance.config.cors {
                    cors::share(cors, &request, &mut response);
                }
                if api.likes.instance.stopping.has_begun() {
                    (response.head_mut()).set_connection_type(ConnectionType::Close);
                }
                let response = body.finish(&request, response);
                Ok::<_, actix_web::Error>(ServiceResponse::new(request, response))
            }
        }))
    };
    let server = HttpServer::new(app)
        .workers(workers)
        .keep_alive(KEEP_ALIVE)
        .client_request_timeout(HEAD_LIMIT)
        .tcp_nodelay(true)
        .shutdown_signal(stop.cancelled_owned())
        .shutdown_timeout(STOP_SECONDS);
    Ok(server.bind(listen)?.run())
}

impl Api {
    /// Finds the route and the caller, and lets the request in if there is room for it.
    async fn admit<'a>(
        &'a self,
        request: &HttpRequest,
        body: &mut Incoming,
        visit: &mut Visit<'a>,
    ) -> Result<HttpResponse, Refusal> {
        let instance = &self.likes.instance;
        let _in_flight = instance.stopping.admit()?;
        if cors::is_preflight(request) {
            return cors::preflight(instance.config.cors.as_ref(), request);
        }
        let (route, path) = self.router.find(request.method(), request.uri().path())?;
        visit.route = Some(route);
        let caller = self
            .credentials
            .identify(request.headers(), route.access)
            .await?;
        visit.is_by(&caller);
        caller.check(route.access)?;
        let (is_overloaded, span) = match route.access {
            Access::Write => (instance.write_overload.is_on(), Span::none()),
            Access::Counts | Access::Edges => (instance.read_overload.is_on(), Span::none()),
            Access::Open => (false, Span::none()),
            // Only these handlers log.
            Access::Keys(_) => (false, visit.span()),
        };
        if is_overloaded {
            // An unread body would close the connection, and a new one costs more than reading it.
            Box::pin(body.read(request, caller.is_key())).await?;
            return Err(Unavailable::Overloaded.into());
        }
        self.handle(request, body, route, path, caller)
            .instrument(span)
            .await
    }

    async fn handle(
        &self,
        request: &HttpRequest,
        body: &mut Incoming,
        route: &Route,
        path: Path<'_>,
        caller: Caller<'_>,
    ) -> Result<HttpResponse, Refusal> {
        let likes = &self.likes;
        let config = &likes.instance.config;
        // Monitors add parameters of their own to a probe.
        let query = request
            .uri()
            .query()
            .filter(|_| route.access != Access::Open);
        let query = &Query::parse(query, route.parameters)?;
        let has_key = caller.is_key();
        let names = &Names::new(config, self.credentials.limit.as_ref(), caller);
        // A batch spends as many as it holds.
        if route.access == Access::Write && route.endpoint != Endpoint::Batch {
            names.spend(1)?;
        }
        let remark = || remark::Call::new(likes, names, request);
        // All but the busiest routes are boxed, so that those do not carry the others' state.
        let mut body = async || Box::pin(body.read(request, has_key)).await;
        match route.endpoint {
            Endpoint::TurnOn => toggles::write(likes, names, &path, query, true).await,
            Endpoint::TurnOff => toggles::write(likes, names, &path, query, false).await,
            Endpoint::Tally => {
                Box::pin(tallies::add(likes, names, &path, request, body().await?)).await
            }
            Endpoint::State => toggles::state(likes, names, &path).await,
            Endpoint::Feed => lookup::feed(likes, names, &path, query).await,
            Endpoint::Lookup => Box::pin(lookup::lookup(likes, names, body().await?)).await,
            Endpoint::Batch => Box::pin(batch::batch(likes, names, body().await?)).await,
            Endpoint::RemarkLike => Box::pin(remark()?.like(body().await?)).await,
            Endpoint::RemarkIsLiked => Box::pin(remark()?.is_liked(query)).await,
            Endpoint::RemarkList => Box::pin(remark()?.liked(query)).await,
            Endpoint::UsersOfItem => Box::pin(lists::users(likes, names, &path, query)).await,
            Endpoint::ItemsOfUser => Box::pin(lists::items(likes, names, &path, query)).await,
            Endpoint::Totals => Box::pin(lists::totals(likes, names, &path, query)).await,
            Endpoint::Ranking => Box::pin(lists::ranking(likes, names, &path, query)).await,
            Endpoint::StartJob => Box::pin(jobs::start(likes, names, body().await?)).await,
            Endpoint::Job => Box::pin(jobs::show(likes, names, &path)).await,
            Endpoint::Status => Ok(json(&Box::pin(status(likes)).await)),
            Endpoint::Verify => Box::pin(audit::handle(likes, names, false, body().await?)).await,
            Endpoint::Repair => Box::pin(audit::handle(likes, names, true, body().await?)).await,
            Endpoint::Health => Ok(alive()),
            Endpoint::Ready => self.ready(),
            Endpoint::Metrics => Box::pin(self.metrics()).await,
            Endpoint::OpenApi => Ok(openapi::page::document()),
            Endpoint::Docs => Ok(openapi::page::html()),
            Endpoint::DocsStyle => Ok(openapi::page::style()),
            Endpoint::DocsScript => Ok(openapi::page::script()),
        }
    }

    async fn metrics(&self) -> Result<HttpResponse, Refusal> {
        let is_off = || Refusal::new(StatusCode::NOT_FOUND, "the setting `metrics` is false");
        let scrapes = self.scrapes.as_ref().ok_or_else(is_off)?;
        let text = scrapes.text(&self.likes).await;
        Ok(HttpResponse::Ok().content_type(CONTENT_TYPE).body(text))
    }

    /// An outage does not end readiness: callers should see 503, not refused connections.
    fn ready(&self) -> Result<HttpResponse, Refusal> {
        let mut partitions = self.likes.partitions().iter();
        let waiting = if self.likes.instance.stopping.has_begun() {
            "the service is stopping"
        } else if !partitions.all(|partition| partition.has_served()) {
            "the service waits for its three stores and counter-consumer"
        } else {
            return Ok(alive());
        };
        Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, waiting))
    }
}

fn alive() -> HttpResponse {
    HttpResponse::Ok().content_type("text/plain").body("ok\n")
}
