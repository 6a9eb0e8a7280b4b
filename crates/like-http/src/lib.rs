//! HTTP/1.1 connections within bounded memory and time.
//!
//! The workers, the parser and the encoder are actix's. The loop between them is ours, because
//! actix's own keeps up to 300 KB for each connection, waits for a slow reader for ever, and answers
//! what it cannot parse with no word of why. Here a connection holds no buffer while it is idle, and
//! whatever it holds beyond one block comes out of a room that all connections share.

mod connection;
mod fault;
mod room;

use std::{io, net::ToSocketAddrs, rc::Rc};

pub use actix_http::Request;
use actix_http::ServiceConfig;
use actix_web::{
    HttpResponse,
    dev::{Server, fn_factory, fn_service},
};
use tokio_util::sync::CancellationToken;

pub use connection::Connection;
pub use fault::Fault;

/// For the last replies to be sent.
const STOP_SECONDS: u64 = 3;

/// Serves until `stop`. Each worker calls `start` for the function that answers its requests, and
/// those that could not be read.
pub fn serve<Start, Answer>(
    address: impl ToSocketAddrs,
    workers: usize,
    stop: CancellationToken,
    start: impl Fn() -> Start + Clone + Send + 'static,
) -> io::Result<Server>
where
    Start: Future<Output = Answer> + 'static,
    Answer: AsyncFn(Result<Request, Fault>, &mut Connection) -> HttpResponse + 'static,
{
    let server = Server::build()
        .workers(workers)
        .shutdown_signal(stop.clone().cancelled_owned())
        .shutdown_timeout(STOP_SECONDS);
    let worker = move || {
        let (start, stop) = (start.clone(), stop.clone());
        fn_factory(move || {
            let (started, stop) = (start(), stop.clone());
            async move {
                let (answer, config) = (Rc::new(started.await), ServiceConfig::default());
                Ok::<_, ()>(fn_service(move |stream| {
                    let connection = Connection::new(stream, config.clone());
                    // A token of its own, so that waiting for it contends with no other worker.
                    let (answer, stop) = (answer.clone(), stop.child_token());
                    async move {
                        connection.serve(&*answer, stop).await;
                        Ok::<_, ()>(())
                    }
                }))
            }
        })
    };
    Ok(server.bind("http", address, worker)?.run())
}
