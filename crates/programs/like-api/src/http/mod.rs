//! The HTTP API. A handler parses its request, calls one function and shapes the reply.

mod access;
mod audit;
mod auth;
mod batch;
mod body;
mod cors;
mod end_user_share;
mod jobs;
mod limit;
mod lists;
mod lookup;
mod names;
mod openapi;
mod query;
mod reload;
mod remark;
mod reply;
mod route;
mod tallies;
mod toggles;
mod visit;

use std::sync::Arc;

use actix_web::{
    HttpResponse,
    dev::{RequestHead, Server},
    http::{ConnectionType, StatusCode},
};
use like_admin::Admin;
use like_http::{Connection, Fault, Options, Request};
use like_runtime::telemetry::metrics::CONTENT_TYPE;
use like_wire::{Access, Endpoint, Route};
use tokio::{runtime::Handle, sync::mpsc::UnboundedSender};
use tracing::{Instrument, Span};

use crate::{metrics::Scrapes, traces::Traces};
use access::Want;
use auth::Credentials;
use end_user_share::EndUserShare;
use names::Names;
use query::Query;
pub use reload::{CurrentCredentials, Reloader};
use reply::{Refusal, json};
use route::{Path, Router};
use visit::Visit;

struct Api {
    likes: Arc<Admin>,
    router: Router,
    credentials: CurrentCredentials,
    end_user_share: EndUserShare,
    scrapes: Option<Scrapes>,
    traces: Option<Traces>,
}

/// Serves until the instance has finished stopping. Each worker sends its runtime to `started`.
pub fn serve(
    likes: Arc<Admin>,
    credentials: CurrentCredentials,
    traces: Option<Traces>,
    workers: usize,
    started: UnboundedSender<Handle>,
) -> std::io::Result<Server> {
    let listen = likes.config.listen.clone();
    let has_remark = likes.config.remark.is_some();
    let stop = likes.stopping.finished.clone();
    let options = Options::new(&likes.config, workers);
    let api = Arc::new(Api {
        scrapes: likes.config.metrics.then(Scrapes::new),
        traces,
        likes,
        router: Router::new(|route| has_remark || !route.endpoint.is_remark()),
        credentials,
        end_user_share: EndUserShare::new(),
    });
    like_http::serve(listen, options, stop, move || {
        let _ = started.send(Handle::current());
        let api = api.clone();
        std::future::ready(
            async move |request: Result<Request, Fault>, connection: &mut Connection| {
                api.answer(request, connection).await
            },
        )
    })
}

impl Api {
    async fn answer(
        &self,
        request: Result<Request, Fault>,
        connection: &mut Connection,
    ) -> HttpResponse {
        let request = match &request {
            Ok(request) => request.head(),
            Err(fault) => {
                let unread = RequestHead::default();
                return Visit::begin(&unread).end(self, &unread, Err((*fault).into()));
            }
        };
        let credentials = self.credentials.get();
        let mut visit = Visit::begin(request);
        let result = self.admit(request, connection, &credentials, &mut visit);
        let result = result.await;
        let mut response = visit.end(self, request, result);
        if let Some(cors) = &self.likes.config.cors {
            cors::share(cors, request, &mut response);
        }
        if self.likes.stopping.has_begun() {
            (response.head_mut()).set_connection_type(ConnectionType::Close);
        }
        response
    }

    /// Finds the route and the caller, and lets the request in if there is room for it.
    async fn admit<'a>(
        &self,
        request: &RequestHead,
        connection: &mut Connection,
        credentials: &'a Credentials,
        visit: &mut Visit<'a>,
    ) -> Result<HttpResponse, Refusal> {
        let instance = &self.likes;
        let _in_flight = instance.stopping.admit()?;
        if cors::is_preflight(request) {
            return cors::preflight(instance.config.cors.as_ref(), request);
        }
        let (route, path) = self.router.find(&request.method, request.uri.path())?;
        visit.route = Some(route);
        let caller = credentials
            .identify(request.headers(), route.access)
            .await?;
        visit.is_by(&caller);
        caller.check(route.access)?;
        if caller.is_key() {
            connection.trust();
        }
        let (refusal, span) = match route.access {
            Access::Write => (self.likes.refuses_writes(), Span::none()),
            Access::Counts | Access::Edges => (self.likes.refuses_reads(), Span::none()),
            Access::Open => (None, Span::none()),
            // Only these handlers log.
            Access::Keys(_) => (None, visit.span()),
        };
        if let Some(why) = refusal {
            // An unread body would close the connection, and a new one costs more than reading it.
            Box::pin(connection.body(request)).await?;
            return Err(why.into());
        }
        let share = self.end_user_share.for_request(&caller);
        let limit = credentials.limit.as_deref();
        let names = Names::new(&instance.config, limit, share, caller);
        self.handle(request, connection, route, path, &names)
            .instrument(span)
            .await
    }

    async fn handle(
        &self,
        request: &RequestHead,
        connection: &mut Connection,
        route: &Route,
        path: Path<'_>,
        names: &Names<'_>,
    ) -> Result<HttpResponse, Refusal> {
        let likes = &self.likes;
        // Monitors add parameters of their own to a probe.
        let query = request.uri.query().filter(|_| route.access != Access::Open);
        let query = &Query::parse(query, route.parameters)?;
        // A batch spends as many as it holds.
        if route.access == Access::Write && route.endpoint != Endpoint::Batch {
            names.spend(1)?;
        }
        let remark = || remark::Call::new(likes, names, request);
        // All but the busiest routes are boxed, so that those do not carry the others' state.
        let mut body = async || Box::pin(connection.body(request)).await;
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
            Endpoint::Status => Ok(json(&Box::pin(likes.status()).await)),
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
        let waiting = if self.likes.stopping.has_begun() {
            "the service is stopping"
        } else if !self.likes.has_started() {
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
