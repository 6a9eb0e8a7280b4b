//! HTTP/1.1 connections within bounded memory and time.
//!
//! The workers, the parser and the encoder are actix's. The loop between them is ours, because
//! actix's own keeps up to 300 KB for each connection, waits for a slow reader for ever, and answers
//! what it cannot parse with no word of why. Here a connection holds no buffer while it is idle, and
//! whatever it holds beyond one block comes out of a room that all connections share.

mod connection;
mod fault;
mod room;

use std::{io, net::ToSocketAddrs, rc::Rc, sync::Arc, time::Duration};

pub use actix_http::Request;
use actix_http::ServiceConfig;
use actix_web::{
    HttpResponse,
    dev::{Server, fn_factory, fn_service},
};
use like_runtime::{Config, open_files::ConnectionLimit};
use tokio_util::sync::CancellationToken;

pub use connection::Connection;
pub use fault::Fault;

/// For the last replies to be sent.
const STOP_SECONDS: u64 = 3;

pub struct Options {
    workers: usize,
    keep_alive: Duration,
    connections: Arc<ConnectionLimit>,
}

impl Options {
    pub fn new(config: &Config, workers: usize) -> Self {
        Self {
            workers,
            keep_alive: config.keep_alive,
            connections: Arc::new(ConnectionLimit::new(workers, config.partitions)),
        }
    }
}

/// Serves until `stop`. Each worker calls `start` for the function that answers its requests, and
/// those that could not be read.
pub fn serve<Start, Answer>(
    address: impl ToSocketAddrs,
    options: Options,
    stop: CancellationToken,
    start: impl Fn() -> Start + Clone + Send + 'static,
) -> io::Result<Server>
where
    Start: Future<Output = Answer> + 'static,
    Answer: AsyncFn(Result<Request, Fault>, &mut Connection) -> HttpResponse + 'static,
{
    let Options {
        workers,
        keep_alive,
        connections,
    } = options;
    let server = Server::build()
        .workers(workers)
        // Just over our own limit, because actix leaves callers waiting when it reaches this one.
        .max_concurrent_connections(connections.total() / workers + 2)
        .shutdown_signal(stop.clone().cancelled_owned())
        .shutdown_timeout(STOP_SECONDS);
    let worker = move || {
        let (start, stop, connections) = (start.clone(), stop.clone(), connections.clone());
        fn_factory(move || {
            let (started, stop, connections) = (start(), stop.clone(), connections.clone());
            async move {
                let (answer, config) = (Rc::new(started.await), ServiceConfig::default());
                Ok::<_, ()>(fn_service(move |stream| {
                    let connection = Connection::new(stream, config.clone());
                    let permit = connections.admit();
                    // A token of its own, so that waiting for it contends with no other worker.
                    let (answer, stop) = (answer.clone(), stop.child_token());
                    async move {
                        if let Some(permit) = permit {
                            let keep_alive = permit.may_keep_alive().then_some(keep_alive);
                            connection.serve(&*answer, keep_alive, stop).await;
                        }
                        Ok::<_, ()>(())
                    }
                }))
            }
        })
    };
    Ok(server.bind("http", address, worker)?.run())
}
