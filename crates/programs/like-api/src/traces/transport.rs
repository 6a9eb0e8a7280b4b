//! The exporter's HTTP client. Its built-in one would add a second version of reqwest.

use std::{fmt, time::Duration};

use anyhow::Error;
use like_runtime::{config::PrivateCa, telemetry::Alarm};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use parking_lot::Mutex;
use tokio::runtime::Handle;

pub struct Transport {
    client: reqwest::Client,
    /// The exporter's thread has no runtime.
    runtime: Handle,
    alarm: Mutex<Alarm>,
}

impl Transport {
    pub fn new(timeout: Duration, ca: Option<PrivateCa>) -> reqwest::Result<Self> {
        // Following a redirect would leak the collector's credentials, which may be in any header.
        let client =
            PrivateCa::http_client(ca.as_ref())?.redirect(reqwest::redirect::Policy::none());
        Ok(Self {
            client: client.timeout(timeout).build()?,
            runtime: Handle::current(),
            alarm: Mutex::new(Alarm::new("sending traces (OTEL_EXPORTER_OTLP_ENDPOINT)")),
        })
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}

#[async_trait::async_trait]
impl HttpClient for Transport {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (head, body) = request.into_parts();
        let request = self.client.post(head.uri.to_string()).headers(head.headers);
        let sent = self
            .runtime
            .spawn(async { request.body(body).send().await });
        let sent = sent.await?.map_err(|error| Error::new(error.without_url()));
        let mut alarm = self.alarm.lock();
        let reply = sent.inspect_err(|error| alarm.raise(error))?;
        match reply.status() {
            status if status.is_success() => alarm.clear(),
            status => alarm.raise(format_args!("the collector answers {status}")),
        }
        // The status and `Retry-After` are all that the exporter acts on.
        let mut response = Response::new(Bytes::new());
        *response.status_mut() = reply.status();
        *response.headers_mut() = reply.headers().clone();
        Ok(response)
    }
}
