//! The HTTP server: its limits on connections, its middleware and its routes.

use std::{io, time::Duration};

use actix_web::{
    App, HttpServer,
    dev::Server,
    middleware::{Condition, from_fn},
    web::{self, Data},
};
use like_runtime::open_files::ConnectionLimit;
use tokio::{runtime::Handle, sync::mpsc::UnboundedSender};
use utoipa_actix_web::AppExt;

use crate::{
    handlers,
    middleware::{connections, cors, drain, head_as_get, replies, request_log},
    state::AppState,
};

/// How long a request's line and headers may take to arrive.
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a stop waits for the last replies to be sent.
const SHUTDOWN_SECONDS: u64 = 3;
/// The same as actix's fixed limit for HTTP/1.1.
const H2_MAX_HEADER_BYTES: u32 = 128 << 10;
const H2_MAX_STREAMS: u32 = 100;
/// How much of its request bodies an HTTP/2 connection may send before handlers read them.
const H2_WINDOW_BYTES: u32 = 256 << 10;

/// Serves until the engine has finished stopping. Each worker sends its runtime to `started`, so
/// that the partitions' tasks can run on it.
pub fn serve(state: AppState, started: UnboundedSender<Handle>) -> io::Result<Server> {
    let engine = state.engine.clone();
    let (config, workers) = (&engine.config, engine.config.workers());
    let limit = ConnectionLimit::new(workers, config.partitions);

    let app = move || {
        let _ = started.send(Handle::current());
        let config = &state.engine.config;
        let has_cors = config.cors.is_some();
        App::new()
            .into_utoipa_app()
            .configure(|app| handlers::register(app, config.remark.is_some()))
            .into_app()
            .default_service(web::to(handlers::no_route))
            // Each worker has its own `Data`, so workers do not contend for its reference count.
            .app_data(Data::new(state.clone()))
            // A request passes through these from the last to the first.
            .wrap_fn(head_as_get)
            .wrap(from_fn(replies::limit_unsent_replies))
            .wrap(from_fn(drain::track_request))
            .wrap(Condition::new(has_cors, cors::policy(config)))
            .wrap(Condition::new(has_cors, from_fn(cors::adapt_replies)))
            .wrap(from_fn(request_log::log_request))
            .wrap(from_fn(connections::keep_alive_or_close))
    };

    let server = HttpServer::new(app)
        .workers(workers)
        .max_connections(limit.total().div_ceil(workers))
        .on_connect(move |stream, data| connections::on_connect(&limit, stream, data))
        .keep_alive(config.keep_alive)
        .client_request_timeout(HEAD_TIMEOUT)
        .h2_max_header_list_size(H2_MAX_HEADER_BYTES)
        .h2_max_concurrent_streams(H2_MAX_STREAMS)
        .h2_initial_window_size(H2_WINDOW_BYTES)
        .h2_initial_connection_window_size(H2_WINDOW_BYTES)
        .shutdown_signal(engine.stopping.finished.clone().cancelled_owned())
        .shutdown_timeout(SHUTDOWN_SECONDS);
    // `bind` accepts HTTP/2 without TLS too, which it recognizes by the first bytes.
    Ok(server.bind(&config.listen)?.run())
}
