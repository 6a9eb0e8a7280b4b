//! End users who ask for too much are refused, and callers with keys are not.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use like_testkit::issuer::{SECRET, Signer, claims};
use like_testkit::{Api, Installation, eventually};
use sqlx::AssertSqlSafe;
use tokio::task::JoinSet;

use super::with_secret;
use crate::crowd::answered;

/// Connections that each ask for their path again and again, until this is dropped.
struct Flood {
    refusals: Arc<AtomicUsize>,
    _connections: JoinSet<()>,
}

impl Flood {
    /// Half of the connections have an end user's token, and the others have none.
    fn start(api: &Api, paths: impl Iterator<Item = String>) -> Self {
        let token = Signer::secret(SECRET).sign(&claims(7));
        let callers = [api.with_token(None), api.with_token(Some(&token))];
        let (refusals, mut connections) = (Arc::<AtomicUsize>::default(), JoinSet::new());
        for (path, caller) in paths.zip(callers.into_iter().cycle()) {
            let refusals = refusals.clone();
            connections.spawn(async move {
                loop {
                    let reply = caller.get(&path).await;
                    if reply.status == 503 && reply.retry_after.is_some() {
                        refusals.fetch_add(1, Relaxed);
                    }
                }
            });
        }
        Self {
            refusals,
            _connections: connections,
        }
    }

    /// Expects every request of the backend to succeed while end users are being refused.
    async fn spares(&self, backend: &Api, paths: &[&str]) {
        let rounds = AtomicUsize::new(0);
        eventually("end users to be refused", || async {
            for path in paths {
                backend.get(path).await.ok();
            }
            let has_refusals = self.refusals.load(Relaxed) > 0;
            (has_refusals && rounds.fetch_add(1, Relaxed) >= 20).then_some(())
        })
        .await;
    }
}

const PAGE: &str = "/v1/items/post?ids=1,2,3&user=7";
const LIST: &str = "/v1/items/post/1/a0";

async fn with_public_actions(actions: usize) -> Installation {
    let action = |n| format!("[kinds.post.actions.a{n}]\nend_users = 'public'\nrankings = true\n");
    let kinds: String = (0..actions).map(action).collect();
    let config = with_secret(&kinds);
    let likes = Installation::shared().kinds(&config).start().await;
    let backend = likes.api(0);
    answered(|| backend.get(LIST)).await;
    likes
}

#[tokio::test]
async fn a_flood_of_large_pages_from_end_users_fails_no_request_of_a_key() {
    let likes = with_public_actions(8).await;
    let page = |connection: usize| {
        let ids = (0..1000).map(|id| (1000 * connection + id).to_string());
        format!("/v1/items/post?ids={}", ids.collect::<Vec<_>>().join(","))
    };
    let flood = Flood::start(&likes.api(0), (1..=64).map(page));
    flood.spares(&likes.api(0), &[PAGE, LIST]).await;

    drop(flood);
    let (anonymous, path) = (likes.api(0).with_token(None), page(1));
    let reply = answered(|| anonymous.get(&path)).await;
    assert_eq!(reply["items"].as_array().unwrap().len(), 1000);
}

#[tokio::test]
async fn slow_rankings_for_end_users_leave_connections_for_the_lists_of_a_key() {
    let likes = with_public_actions(1).await;
    let ranking = |limit| format!("/v1/rankings/post/a0?window=30d&limit={limit}&fresh=false");
    let (anonymous, path) = (likes.api(0).with_token(None), ranking(1000));
    answered(|| anonymous.get(&path)).await;

    // The lock makes every ranking as slow as one on a large ledger.
    let mut lock = likes.database.begin().await.unwrap();
    let statement = format!("LOCK TABLE {}.buckets", likes.namespace);
    let locked = sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut *lock);
    locked.await.unwrap();
    let flood = Flood::start(&likes.api(0), (970..1000).map(ranking));
    let list = format!("{LIST}?fresh=false");
    flood.spares(&likes.api(0), &[&list]).await;

    drop(flood);
    lock.rollback().await.unwrap();
    answered(|| anonymous.get(&path)).await;
}
