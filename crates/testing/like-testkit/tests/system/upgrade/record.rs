//! Makes the fixtures. `make upgrade-fixtures` runs this with the programs of version 0.1.0.

use like_testkit::{Installation, Proxy, Stores};
use serde_json::json;

use super::{history, stores};
use crate::{jobs, status::shows};

#[tokio::test]
#[ignore = "it rewrites the fixtures: run `make upgrade-fixtures`"]
async fn record_what_the_old_programs_store() {
    let setup = Installation::shared().tables(history::TABLES).apis(0);
    let mut likes = history::configure(setup).prepare().await;
    let mut broker = Proxy::to(&likes.stores.amqp_url).await.unwrap();
    likes.add_api(&Stores {
        amqp_url: broker.url(),
        ..Stores::shared()
    });
    likes.start().await;
    let api = likes.api(0);

    api.write_all(history::applied()).await;
    let suspend = json!({ "type": "suspend_users", "users": [history::SUSPENDED] });
    jobs::run(&api, suspend).await;
    api.settle().await;

    likes.consumers[0].stop().await;
    api.write_all(history::queued()).await;
    // It waits for the ledger to have the queued writes, and so goes on running.
    let erase = json!({ "type": "erase_users", "users": [history::ERASED] });
    let job = jobs::start(&api, erase).await;
    shows(
        &api,
        json!({ "/running_jobs": 1, "/stores/rabbitmq/state": "up" }),
    )
    .await;

    broker.cut().await;
    let degraded = json!({ "/partitions/0/state": "degraded", "/partitions/1/state": "degraded" });
    shows(&api, degraded).await;
    api.write_all(history::only_in_the_outbox()).await;
    assert_eq!(api.job(&job).await.ok()["state"], "running");
    likes.apis[0].kill().await;

    stores::save(&likes).await;
    stores::write_fixture("job.txt", &job);
}
