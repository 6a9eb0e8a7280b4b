//! Points where most items, or one huge item, are only in the ledger.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use like_testkit::{Servers, wait_for};
use serde_json::{Value, json};

use crate::input::{ITEMS, Request, Route, Stock, Traffic, USERS, item_of_rank};
use crate::report::{judge, median};
use crate::site::{Site, redis};

pub const SMALL_REDIS: &str = "64mb";

/// Starts the services afresh on an empty Redis with this `maxmemory`, where "0" is no limit.
pub async fn restart(site: &mut Site, servers: &mut Servers, maxmemory: &str) -> Result<()> {
    site.app.stop().await;
    servers.redis.wipe().await?;
    redis::<()>(&site.app, &format!("CONFIG SET maxmemory {maxmemory}")).await?;
    site.app.start().await;
    Ok(())
}

/// Whether the status says that the items in use do not fit in Redis.
pub async fn is_crowded(site: &Site) -> bool {
    let status = site.api().status().await;
    status["partitions"][0]["crowded"] == true && status["problems"][0].is_string()
}

pub async fn fitting(site: &mut Site, servers: &mut Servers) -> Result<()> {
    let (mut traffic, ranks) = (Traffic::pages(0.5), 3_001..=13_000);
    traffic.ranks = ranks.clone().into_inner();
    let like_again = |rank| Request::new(Route::Like, [Stock::like(item_of_rank(rank), 0)]);
    let (mut rates, mut was_crowded) = ([Vec::new(), Vec::new()], false);
    // Each goes first equally often, since every run leaves the items larger.
    for side in [0, 1, 1, 0, 1, 0, 0, 1] {
        restart(site, servers, ["0", SMALL_REDIS][side]).await?;
        site.send_each(ranks.clone().map(like_again).collect(), 64)
            .await?;
        // Longer runs add so many likes that the items stop fitting.
        let load = site.load(256, Duration::from_secs(3));
        let history = load.start(site.requests(traffic)).await?;
        was_crowded |= is_crowded(site).await;
        site.api().settle().await;
        rates[side].push(history.rate_until(Instant::now()));
        site.check(&history).await?;
    }
    let [uncapped, capped] = rates.map(median);
    let claim = format!("{capped:.0}/s, against {uncapped:.0}/s uncapped (at least 0.9 of it)");
    judge(capped >= 0.9 * uncapped, &claim);
    judge(!was_crowded, "the status does not call Redis too small");
    Ok(())
}

pub async fn cold(site: &mut Site) -> Result<()> {
    const LOADS: &str = "likes_cold_loads_total{size=\"large\"}";
    let (mut others, item) = (Traffic::pages(0.5), item_of_rank(1));
    others.ranks = (2, ITEMS);
    let load = site.load(64, Duration::from_secs(15));
    let load = load.start(site.requests(others));
    tokio::time::sleep(Duration::from_secs(5)).await;
    let (loads, began) = (site.metric(LOADS).await?, Instant::now());
    for (route, liker) in [(Route::Page, 0), (Route::Like, site.layout.stock.top)] {
        let request = Request::new(route, [Stock::like(item, liker)]);
        let tries = site.send_each(vec![request], 1).await?;
        println!(
            "- The first {route:?}: {:.2?}",
            tries.ended() - tries.started
        );
    }
    let is_whole = || async { site.metric(LOADS).await.ok().filter(|now| *now > loads) };
    wait_for("the set to be filled", is_whole).await?;
    let (ended, history) = (Instant::now(), load.await?);
    ensure!(ended < history.ended(), "the load ended too early");
    let meanwhile = history.latency(|one| one.answered >= began && one.sent <= ended);
    println!(
        "- Whole after {:.2?}. Others meanwhile: {meanwhile}",
        ended - began
    );
    println!("- The whole load: {history}");
    site.check(&history).await
}

pub async fn erase(site: &mut Site, servers: &mut Servers) -> Result<()> {
    // No load and no stock has this user, so the counts after the erasure are the model's.
    let (user, ledger, api) = (USERS + 1, site.app.namespace.clone(), site.api());
    let like_everything = format!(
        "INSERT INTO {ledger}.edges (at, action, item, user_id)
         SELECT now() - random() * interval '1 day', action, item, '{user}' FROM {ledger}.counts;
         UPDATE {ledger}.counts SET count = count + 1;
         UPDATE posts SET like_count = like_count + 1"
    );
    site.restart_with("failover_margin = '3s'").await?;
    for (how, is_killed) in [("undisturbed", false), ("like-api killed halfway", true)] {
        site.app.stop().await;
        site.app.sql(&like_everything).await;
        restart(site, servers, "0").await?;
        let erasure = json!({"type": "erase_users", "users": [user]});
        let began = Instant::now();
        let job = api.post("/v1/jobs", &erasure).await;
        let id = job.body["id"].as_str().context(job.text)?;
        let until = |reached: fn(&Value) -> bool| {
            let api = &api;
            wait_for("the erasure", move || async move {
                Some(api.job(id).await.body).filter(reached)
            })
        };
        if is_killed {
            let job = until(|job| job["changed"].as_u64() >= Some(u64::from(ITEMS / 2))).await?;
            ensure!(job["changed"] != ITEMS, "it was over before the kill");
            site.app.apis[0].kill().await;
            site.app.start().await;
        }
        let job = until(|job| {
            job["state"]
                .as_str()
                .is_some_and(|state| state != "running")
        })
        .await?;
        let (took, of_user) = (began.elapsed(), format!("user_id = '{user}'"));
        let left = site.app.ledger_rows("timeline", &of_user).await;
        ensure!(job["state"] == "done" && left == 0, "{left} left by {job}");
        judge(
            took.as_secs() < 30,
            &format!("{how}: {took:.1?} (under 30 s)"),
        );
        site.settle().await?;
    }
    Ok(())
}
