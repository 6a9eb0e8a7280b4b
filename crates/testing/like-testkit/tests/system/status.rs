//! What an operator and a caller are told.

use like_testkit::{Api, Reply, Service, eventually, eventually_eq};
use serde_json::Value;

/// Waits until one status has all these values, each under its JSON pointer.
pub async fn shows(api: &Api, expected: Value) {
    eventually_eq(Ok(()), || async {
        let status = api.status().await;
        let mut values = expected.as_object().unwrap().iter();
        let matches = values.all(|(at, value)| status.pointer(at) == Some(value));
        (matches.then_some(())).ok_or_else(|| format!("{expected} is not in {status}"))
    })
    .await;
}

/// Waits until the status lists a problem with this text.
pub async fn reports(api: &Api, text: &str) {
    eventually_eq(Ok(()), || async {
        let problems = api.status().await["problems"].to_string();
        (problems.contains(text).then_some(())).ok_or_else(|| format!("no {text:?} in {problems}"))
    })
    .await;
}

/// Waits for a line in the log that holds all these texts.
pub async fn logs(service: &Service, texts: &[&str]) {
    eventually(&format!("{texts:?} in the log"), || async {
        let has_all = |line: &str| texts.iter().all(|text| line.contains(text));
        service.log().lines().any(has_all).then_some(())
    })
    .await;
}

/// Expects a 503 that gives this reason.
#[track_caller]
pub fn refused(reply: Reply, reason: &str) {
    let problem = reply.problem(503);
    let detail = problem["detail"].as_str().unwrap();
    assert!(detail.contains(reason), "no {reason:?} in {problem}");
}

/// The ledger's epoch of the first partition.
pub async fn epoch(api: &Api) -> i64 {
    let epoch = || async { api.status().await["partitions"][0]["epoch"].as_i64() };
    eventually("an epoch", epoch).await
}
