//! What an operator watches: metrics, alerts, the dashboard, logs and traces; and overload.

mod logs;
mod metrics;
mod overload;
mod prometheus;
mod traces;

use std::collections::BTreeMap;

use like_testkit::{Api, Reply, Service, eventually_eq};
use reqwest::Method;

const EDGE: &str = "/v1/items/{kind}/{item}/{action}/{user}";

/// Each series as the page spells it, with its value.
async fn scrape(service: &Service) -> BTreeMap<String, f64> {
    let reply = service.api().with_token(None).get("/metrics").await;
    assert_eq!(reply.status, 200, "{}", reply.text);
    let sample = |line: &str| {
        let (series, value) = line.rsplit_once(' ').unwrap();
        (series.to_owned(), value.parse().unwrap())
    };
    let lines = reply.text.lines().filter(|line| !line.starts_with('#'));
    lines.map(sample).collect()
}

/// Waits until one scrape has all these values, and returns it.
async fn measures(service: &Service, expected: &[(&str, f64)]) -> BTreeMap<String, f64> {
    let found = std::sync::Mutex::default();
    eventually_eq(Ok(()), || async {
        let all = scrape(service).await;
        let differs = |(series, value): &&(&str, f64)| all.get(*series) != Some(value);
        match expected.iter().find(differs) {
            Some(wrong) => return Err(format!("no {wrong:?} in {all:?}")),
            None => *found.lock().unwrap() = all,
        }
        Ok(())
    })
    .await;
    found.into_inner().unwrap()
}

async fn with_headers(api: &Api, method: Method, path: &str, headers: &[(&str, &str)]) -> Reply {
    let request = api.request(method, path);
    let request = (headers.iter()).fold(request, |request, (name, value)| {
        request.header(*name, value.as_bytes())
    });
    Reply::to(request).await.unwrap()
}
