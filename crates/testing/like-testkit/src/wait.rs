//! Waiting for conditions, so that no test has to sleep.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Context, Result};

/// How long a program may take to start. RabbitMQ's start hands work from thread to thread over
/// 100,000 times, so a start of ten seconds can take two minutes while other tests fill the cores.
pub(crate) const START_PATIENCE: Duration = Duration::from_secs(300);

/// How long any other wait lasts. Only a failing test spends it, so it suits the busiest machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// Polls until `probe` gives a value, and fails after [`PATIENCE`].
pub async fn wait_for<T, F>(what: &str, probe: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Option<T>>,
{
    wait_up_to(PATIENCE, what, probe).await
}

pub(crate) async fn wait_up_to<T, F>(
    limit: Duration,
    what: &str,
    mut probe: impl FnMut() -> F,
) -> Result<T>
where
    F: Future<Output = Option<T>>,
{
    let poll = async {
        loop {
            match probe().await {
                Some(value) => return value,
                None => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    };
    let outcome = tokio::time::timeout(limit, poll).await.ok();
    outcome.with_context(|| format!("waited {limit:?} in vain for {what}"))
}

/// Like [`wait_for`], but panics: `eventually("a row", || async { find().await })`.
pub async fn eventually<T, F>(what: &str, probe: impl FnMut() -> F) -> T
where
    F: Future<Output = Option<T>>,
{
    let outcome = wait_for(what, probe).await;
    outcome.unwrap_or_else(|error| panic!("{error}"))
}

/// Polls until `probe` gives `expected`, and otherwise panics with the last value seen.
pub async fn eventually_eq<T, F>(expected: T, mut probe: impl FnMut() -> F)
where
    T: PartialEq + Debug,
    F: Future<Output = T>,
{
    let last = std::sync::Mutex::new(None);
    let (last_seen, wanted) = (&last, &expected);
    let outcome = wait_for("a value", || {
        let value = probe();
        async move {
            let value = value.await;
            let equal = value == *wanted;
            *last_seen.lock().unwrap() = Some(value);
            equal.then_some(())
        }
    })
    .await;
    if let Err(error) = outcome {
        let last = last.into_inner().unwrap();
        panic!("{error}\n expected: {expected:?}\nlast seen: {last:?}");
    }
}
