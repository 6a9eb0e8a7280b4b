//! More than the service can carry is refused whole, and waiting for a store is not overload.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::future::join_all;
use like_testkit::{Installation, PATIENCE, eventually};
use reqwest::Method;
use serde_json::json;

use super::{measures, scrape};
use crate::crowd::answered;
use crate::residency::stock;
use crate::status::refused;

const SHED: &str = r#"likes_unavailable_total{cause="overloaded"}"#;

#[tokio::test]
async fn a_standing_queue_of_writes_refuses_new_ones_whole_until_it_has_drained() {
    let likes = Installation::shared().start().await;
    let api = likes.api(0);
    api.like("post", 1, 0).await.ok();
    let is_over = AtomicBool::new(false);
    // The same like each time, so that the ledger has little to do.
    let write = json!({ "kind": "post", "item": 1, "action": "like", "user": 0, "active": true });
    let batch = json!({ "writes": vec![write; 1000] }).to_string();
    let press = async |_| {
        while !is_over.load(Relaxed) {
            let request = api.request(Method::POST, "/v1/batch").body(batch.clone());
            request.send().await.unwrap().bytes().await.unwrap();
        }
    };
    let probe = async {
        let mut user = 0;
        loop {
            user += 1;
            let reply = api.like("post", 2, user).await;
            if reply.text.contains("too many requests are waiting") {
                is_over.store(true, Relaxed);
                break (user, reply);
            }
        }
    };
    let both = async { tokio::join!(join_all((0..60).map(press)), probe).1 };
    let (user, reply) = tokio::time::timeout(PATIENCE, both).await.unwrap();
    refused(reply, "too many requests are waiting");

    let state = answered(|| api.state("post", 2, user)).await;
    assert_eq!(state["active"], false);
    assert_eq!(
        answered(|| api.like("post", 2, user)).await["changed"],
        true
    );
    eventually("the refusals' count", || async {
        scrape(&likes.apis[0]).await.remove(SHED)
    })
    .await;
}

#[tokio::test]
async fn any_number_of_requests_that_wait_for_a_cold_load_refuse_no_other() {
    let likes = Installation::shared().start().await;
    let api = likes.api(0);
    api.like("post", 1, 0).await.ok();
    api.settle().await;
    stock(&likes, 2..=2, 1).await;
    let mut lock = likes.database.begin().await.unwrap();
    let table = format!("LOCK {}.counts", likes.namespace);
    let table = sqlx::query(sqlx::AssertSqlSafe(table));
    table.execute(&mut *lock).await.unwrap();

    let is_over = AtomicBool::new(false);
    let cold = async {
        let replies = join_all((0..300).map(|user| api.like("post", 2, user))).await;
        is_over.store(true, Relaxed);
        replies
    };
    let resident = async {
        while !is_over.load(Relaxed) {
            api.like("post", 1, 0).await.ok();
            api.state("post", 1, 0).await.ok();
        }
    };
    for reply in tokio::join!(cold, resident).0 {
        reply.problem(503);
    }
    let series = format!(
        r#"key="test",method="PUT",route="{}",status="503""#,
        super::EDGE
    );
    let series = format!("likes_requests_total{{{series}}}");
    let all = measures(&likes.apis[0], &[(&series, 300.0)]).await;
    assert!(!all.contains_key(SHED));
}
