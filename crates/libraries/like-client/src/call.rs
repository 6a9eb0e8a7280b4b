//! What every call does: its address, its retries and its reply.

use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBuilder};
use like_wire::Problem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Method, RequestBuilder,
    header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER},
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use crate::{Client, Error};

/// The service answers within 4 s, so after this long the connection is assumed to be dead.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Whether a request may be sent more than once. A copy that was given up on can still arrive,
/// after the call has returned and its caller has written something else.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resend {
    Safe,
    Never,
}

impl Resend {
    pub fn when(is_safe: bool) -> Self {
        if is_safe { Self::Safe } else { Self::Never }
    }
}

pub(crate) fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// The path of these segments, under `/v1`.
pub(crate) fn path(segments: &[&str]) -> Result<String, Error> {
    // However they are encoded, they would lead to another route.
    if segments.iter().any(|text| matches!(*text, "." | "..")) {
        let problem = "a URL's path cannot hold `.` or `..` as an id or a name";
        return Err(Error::Setup(problem.into()));
    }
    let segments: Vec<_> = segments.iter().map(|segment| encode(segment)).collect();
    Ok(format!("/v1/{}", segments.join("/")))
}

impl Client {
    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url()));
        match &self.bearer {
            Some(bearer) => request.header(AUTHORIZATION, bearer),
            None => request,
        }
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.send(self.request(Method::GET, path), Resend::Safe)
            .await
    }

    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
        resend: Resend,
    ) -> Result<T, Error> {
        let started = Instant::now();
        let left = || self.timeout.saturating_sub(started.elapsed());
        let pauses = ExponentialBuilder::new()
            .with_min_delay(FIRST_PAUSE)
            .with_max_delay(LONGEST_PAUSE)
            .with_max_times(self.retries)
            .with_jitter();
        for pause in pauses.build().take_while(|_| resend == Resend::Safe) {
            let Some(copy) = request.try_clone() else {
                break;
            };
            let error = match self.attempt(copy, left().min(ATTEMPT_TIMEOUT)).await {
                Err(error) if error.is_transient() => error,
                outcome => return outcome,
            };
            // The pause is added, so that callers with the same `Retry-After` do not retry together.
            let pause = pause.saturating_add(error.retry_after().unwrap_or_default());
            if pause >= left() {
                return Err(error);
            }
            sleep(pause).await;
        }
        self.attempt(request, left()).await
    }

    async fn attempt<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
        limit: Duration,
    ) -> Result<T, Error> {
        let failed = |error: reqwest::Error| match error {
            _ if error.is_timeout() => Error::Timeout(self.timeout),
            _ if error.is_builder() => Error::Setup(format!("{:#}", error.without_url())),
            _ => Error::Transport(error),
        };
        let reply = request.timeout(limit).send().await.map_err(failed)?;
        let status = reply.status();
        let retry_after = reply.headers().get(RETRY_AFTER);
        let retry_after = retry_after.and_then(|value| wait(value.to_str().ok()?));
        let media_type = reply
            .headers()
            .get(CONTENT_TYPE)
            .map(|value| value.as_bytes());
        let is_problem =
            media_type.is_some_and(|name| name.starts_with(b"application/problem+json"));
        let body = reply.bytes().await.map_err(failed)?;
        let unexpected = |cause: &dyn ToString| Error::Unexpected {
            status: status.as_u16(),
            cause: cause.to_string(),
            retry_after,
        };
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(|error| unexpected(&error));
        }
        // A proxy that changed the status knows better than the body whether to try again.
        match serde_json::from_slice::<Box<Problem>>(&body) {
            Ok(problem) if is_problem && problem.status == status.as_u16() => Err(Error::Problem {
                problem,
                retry_after,
            }),
            Ok(_) => Err(unexpected(&"its headers disagree with its body")),
            Err(error) => Err(unexpected(&error)),
        }
    }
}

/// The service gives seconds. A proxy may give a date.
fn wait(retry_after: &str) -> Option<Duration> {
    let until = || httpdate::parse_http_date(retry_after).ok();
    let seconds = retry_after.parse().ok().map(Duration::from_secs);
    seconds.or_else(|| until()?.duration_since(SystemTime::now()).ok())
}
