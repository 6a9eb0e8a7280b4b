//! A rolling restart of two of each service under full load, in the order of a Kubernetes rollout:
//! a new instance is ready before an old one gets SIGTERM, and leaves the rotation only after it.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use like_testkit::Installation;
use sqlx::{AssertSqlSafe, PgPool};
use tokio::sync::watch;
use tokio::time::sleep;

use super::scene::{MIXED, Scene};
use super::timeline::{acknowledged_likes, summarize};
use crate::load::Load;
use crate::markdown::judge;

const LIMIT: Duration = Duration::from_secs(1);
const LEAD: Duration = Duration::from_secs(3);
const LENGTH: Duration = Duration::from_secs(18);
/// From SIGTERM until the balancer hears of it.
const NOTICE: Duration = Duration::from_secs(1);
/// The default.
const DRAIN: &str = "5s";

pub async fn restart(scene: &mut Scene) -> Result<()> {
    let site = &mut scene.product.site;
    let stores = site.stores.clone();
    site.stop().await;
    site.apis[0].env("LIKES_DRAIN", DRAIN);
    site.add_api(&stores).env("LIKES_DRAIN", DRAIN);
    site.add_consumer(&stores);
    // The first of each does the work, and so hands it over.
    site.consumers[0].spawn().ready().await;
    site.apis[0].spawn().ready().await;
    site.start().await;

    let rotation = watch::Sender::new(site.apis.iter().map(|api| api.address()).collect());
    let load = Load {
        balancer: Some(rotation.subscribe()),
        allow_refusals: true,
        ..Load::new(scene.product.endpoint.clone(), 256, LENGTH)
    };
    let end = Instant::now() + LENGTH;
    let load = load.start(MIXED.requests(scene.stock, 1));
    sleep(LEAD).await;
    let (database, namespace) = (site.database.clone(), site.namespace.clone());
    let ((), commits) = tokio::try_join!(
        roll(site, &rotation, end),
        watch_ledger(&database, &namespace, end)
    )?;
    let history = load.finish().await?;
    scene.product.endpoint.address = rotation.borrow()[0];

    summarize("likes and pages", &history);
    judge(history.refusals() == 0, "no request fails");
    let likes = acknowledged_likes(&history.exchanges).map(|like| like.answered);
    let longest = history.exchanges.iter().map(|one| one.took()).max();
    for (what, pause) in [
        ("request", longest.unwrap_or_default()),
        ("pause between likes", longest_pause(likes.collect())),
        ("pause of the ledger", longest_pause(commits)),
    ] {
        let claim = format!("the longest {what} takes {pause:.2?} (at most {LIMIT:?})");
        judge(pause <= LIMIT, &claim);
    }
    scene.check(&[&history]).await
}

async fn roll(
    site: &mut Installation,
    rotation: &watch::Sender<Vec<SocketAddr>>,
    end: Instant,
) -> Result<()> {
    let stores = site.stores.clone();
    for old in 0..2 {
        site.add_consumer(&stores).spawn().ready().await;
        ensure!(site.consumers[old].stop().await.success());

        let new = site.add_api(&stores);
        new.spawn().ready().await;
        rotation.send_modify(|all| all.push(new.address()));
        let old = &mut site.apis[old];
        old.terminate();
        sleep(NOTICE).await;
        rotation.send_modify(|all| all.retain(|address| *address != old.address()));
        ensure!(old.exit().await.success());
    }
    ensure!(Instant::now() < end, "the restart outlasted the load");
    Ok(())
}

/// When the ledger was seen to have moved, and lastly `end`.
async fn watch_ledger(database: &PgPool, namespace: &str, end: Instant) -> Result<Vec<Instant>> {
    let query = format!("SELECT max(position) FROM {namespace}.partitions");
    let (mut moves, mut last) = (Vec::new(), 0);
    while Instant::now() < end {
        let read = sqlx::query_scalar(AssertSqlSafe(query.as_str()));
        let position: i64 = read.fetch_one(database).await?;
        if position != std::mem::replace(&mut last, position) {
            moves.push(Instant::now());
        }
        sleep(Duration::from_millis(20)).await;
    }
    moves.push(end);
    Ok(moves)
}

fn longest_pause(moments: Vec<Instant>) -> Duration {
    let pauses = moments.windows(2).map(|pair| pair[1] - pair[0]);
    pauses.max().unwrap_or(Duration::MAX)
}
