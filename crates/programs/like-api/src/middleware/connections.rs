//! Decides which connections stay open.

use std::{any::Any, cell::RefCell, net::Shutdown, rc::Rc, time::Duration};

use actix_web::{
    HttpMessage, Result,
    body::BoxBody,
    dev::{Extensions, Payload, ServiceRequest, ServiceResponse},
    http::ConnectionType,
    middleware::Next,
};
use futures_util::{FutureExt, StreamExt, stream};
use like_runtime::open_files::{ConnectionLimit, ConnectionPermit};
use socket2::SockRef;
use tokio::{net::TcpStream, time::timeout};

use super::replies::hold_until_sent;
use crate::state::AppState;

/// How long a caller may go without reading any of its reply. actix itself would wait for ever.
#[cfg(target_os = "linux")]
const WRITE_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a reply waits for the rest of a body that its handler did not read.
const UNREAD_BODY_WAIT: Duration = Duration::from_millis(100);

/// Counts a new connection against the limit, for as long as it is open.
pub fn on_connect(limit: &ConnectionLimit, stream: &dyn Any, data: &mut Extensions) {
    let Some(stream) = stream.downcast_ref::<TcpStream>() else {
        return;
    };
    let socket = SockRef::from(stream);
    #[cfg(target_os = "linux")]
    let _ = socket.set_tcp_user_timeout(Some(WRITE_TIMEOUT));
    match limit.admit() {
        // HTTP/2 has no `Connection: close`, so such a connection cannot be held to one request.
        Some(permit) if permit.may_keep_alive() || !is_http2(stream) => drop(data.insert(permit)),
        _ => drop(socket.shutdown(Shutdown::Both)),
    }
}

/// actix has already waited for the first bytes, to choose the protocol.
fn is_http2(stream: &TcpStream) -> bool {
    let mut start = [0; 4];
    let _ = stream.peek(&mut start).now_or_never();
    start == *b"PRI "
}

/// Closes an HTTP/1.1 connection after this reply if the instance is draining or is near its limit
/// on connections, or if the request's body is still arriving.
pub async fn keep_alive_or_close(
    mut request: ServiceRequest,
    next: Next<BoxBody>,
) -> Result<ServiceResponse> {
    let body = share_body(&mut request);
    let mut response = next.call(request).await?;

    // actix closes a connection whose body is unread, and a new one costs more than reading it.
    if let Some(mut body) = body {
        let discard = async { while let Some(Ok(_)) = body.next().await {} };
        if timeout(UNREAD_BODY_WAIT, discard).await.is_err() {
            // If a chunked body were dropped, actix would read it to its end, which may never come.
            response = hold_until_sent(response, body);
        }
    }

    let request = response.request();
    let permit = request.conn_data::<ConnectionPermit>();
    // actix closes the connection after an offer to upgrade, but would not tell the caller.
    if request.head().upgrade()
        || AppState::of(request).engine.stopping.has_begun()
        || !permit.is_some_and(ConnectionPermit::may_keep_alive)
    {
        let head = response.response_mut().head_mut();
        head.set_connection_type(ConnectionType::Close);
    }
    Ok(response)
}

/// Returns a second handle to the body of an HTTP/1.1 request, if it has one.
fn share_body(request: &mut ServiceRequest) -> Option<Payload> {
    if !matches!(request.parts_mut().1, Payload::H1 { .. }) {
        return None;
    }
    let body = Rc::new(RefCell::new(request.take_payload()));
    let handle = |body: Rc<RefCell<Payload>>| -> Payload {
        let chunks = stream::poll_fn(move |context| body.borrow_mut().poll_next_unpin(context));
        Payload::from(chunks.boxed_local())
    };
    request.set_payload(handle(body.clone()));
    Some(handle(body))
}
