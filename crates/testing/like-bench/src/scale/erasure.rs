//! Erases a user who has liked every item of the large ledger, with every item cold.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use like_testkit::wait_for;
use like_wire::{Job, JobState};
use serde_json::json;

use super::scene::Scene;
use crate::load::{ITEMS, USERS};
use crate::markdown::judge;

/// No load and no stock has this user, so the counts after the erasure are the model's.
const USER: u32 = USERS + 1;
const TARGET: Duration = Duration::from_secs(30);

pub async fn measure(scene: &mut Scene) -> Result<()> {
    scene.product.shorten_margin().await;
    for (how, kill) in [
        ("undisturbed", false),
        ("with like-api killed halfway", true),
    ] {
        like_everything(scene).await?;
        let (api, began) = (scene.api(), Instant::now());
        let request = json!({ "type": "erase_users", "users": [USER] });
        let job: Job = serde_json::from_value(api.post("/v1/jobs", &request).await.body)?;
        let path = format!("/v1/jobs/{}", job.id);
        let until = async |reached: fn(&Job) -> bool| {
            let look = || async {
                let job = serde_json::from_value(api.get(&path).await.body).ok();
                job.filter(reached)
            };
            wait_for("the erasure", look).await
        };
        if kill {
            let job = until(|job| job.changed >= i64::from(ITEMS / 2)).await?;
            ensure!(job.changed < ITEMS.into(), "it was over before the kill");
            scene.product.site.apis[0].kill().await;
            scene.product.site.start().await;
        }
        let job = until(|job| job.state != JobState::Running).await?;
        let took = began.elapsed();
        ensure!(job.state == JobState::Done, "{job:?}");
        let site = &scene.product.site;
        let left = format!(
            "SELECT count(*) FROM {}.timeline WHERE user_id = '{USER}'",
            site.namespace
        );
        let left = site.number(&left).await.context("no count")?;
        ensure!(left == 0, "{left} edges are left");
        match kill {
            true => println!("- {ITEMS} likes, {how}: {took:.1?}"),
            false => judge(
                took < TARGET,
                &format!("{ITEMS} likes, {how}: {took:.1?} (under {TARGET:?})"),
            ),
        }
        scene.check(&[]).await?;
    }
    Ok(())
}

/// Writes the user's likes straight into the ledger and the column, and empties Redis.
async fn like_everything(scene: &mut Scene) -> Result<()> {
    let site = &mut scene.product.site;
    site.stop().await;
    let ledger = &site.namespace;
    site.sql(&format!(
        "INSERT INTO {ledger}.edges (at, action, item, user_id) \
             SELECT now() - random() * interval '1 day', action, item, '{USER}' FROM {ledger}.counts; \
         UPDATE {ledger}.counts SET count = count + 1; \
         UPDATE posts SET like_count = like_count + 1"
    ))
    .await;
    scene.restart("0").await
}
