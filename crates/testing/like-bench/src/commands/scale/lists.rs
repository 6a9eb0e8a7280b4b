//! Lists, totals and rankings on a large ledger, beside the same on one of a tenth its size. The
//! right answers come from counting its edges. `ledger.sql` describes its users.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use like_testkit::{Installation, Servers};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, query, query_as};

use crate::report::{median, table};
use crate::site::without_indexes;

const KINDS: &str = "[kinds.post.actions.like]\nrankings = false
    [kinds.post.actions.vote]\nrankings = false
    [kinds.user.actions.follow]";
const PAGE: i64 = 50;
const POST_LIKERS: &str = "/v1/items/post/1/like";

pub async fn measure(servers: &Servers, edges: u32) -> Result<()> {
    let mut sites = Vec::new();
    for edges in [edges / 10, edges] {
        let app = start(servers, edges as i32).await?;
        sites.push((paths(&app).await?, app));
    }
    let mut times = vec![[Vec::new(), Vec::new()]; sites[0].0.len()];
    // Each round has every case, so that a slow moment of the machine favours none.
    for _ in 0..41 {
        for (case, times) in times.iter_mut().enumerate() {
            for ((paths, app), times) in sites.iter().zip(times) {
                let (api, started) = (app.api(0), Instant::now());
                api.get(&paths[case]).await.ok();
                times.push(started.elapsed().as_secs_f64() * 1e3);
            }
        }
    }
    table(
        "Median of 41 requests; a cursor is the last page's | At a tenth, ms | Full size, ms | Growth",
    );
    for (path, times) in sites[1].0.iter().zip(times) {
        let [tenth, full] = times.map(median);
        println!(
            "| `{path}` | {tenth:.2} | {full:.2} | {:.1} |",
            full / tenth
        );
    }
    Ok(())
}

async fn start(servers: &Servers, edges: i32) -> Result<Installation> {
    let mut app = Installation::on(servers.stores())
        .kinds(KINDS)
        .start()
        .await;
    app.stop().await;
    let write = async |ledger: &mut sqlx::PgConnection| {
        query("SELECT setseed(0)").execute(&mut *ledger).await?;
        let write = query(include_str!("ledger.sql")).bind(edges);
        write.execute(&mut *ledger).await?;
        let counts = "INSERT INTO counts SELECT count(*), 0, action, item FROM edges GROUP BY 3, 4";
        Ok(query(counts).execute(ledger).await.map(drop)?)
    };
    without_indexes(&app, write).await?;
    app.sql(&format!("VACUUM ANALYZE {}.edges", app.namespace))
        .await;
    app.edit_config("rankings = false", "rankings = true");
    let (started, migrate) = (Instant::now(), app.likectl(&["migrate"]).output()?);
    ensure!(migrate.status.success(), "likectl migrate: {migrate:?}");
    println!(
        "- {edges} edges: turning rankings on took {:.1?}",
        started.elapsed()
    );
    app.sql("VACUUM ANALYZE").await;
    app.sql("CHECKPOINT").await;
    app.drop_rosters().await;
    app.start().await;
    Ok(app)
}

/// The requests to time. Lists are paged through, and totals and rankings checked, on the way.
async fn paths(app: &Installation) -> Result<Vec<String>> {
    let (mut paths, ledger) = (Vec::new(), &app.namespace);
    let of = |action: &str| {
        format!("action = (SELECT id FROM {ledger}.actions WHERE name = '{action}')")
    };
    let count = async |action, owner: &str| {
        app.ledger_rows("edges", &format!("{} AND {owner}", of(action)))
            .await
    };
    for (list, owner) in [
        (format!("{POST_LIKERS}?order=newest"), "item = '1'"),
        ("/v1/users/1/post/like?order=newest".into(), "user_id = '1'"),
        ("/v1/users/1/post/like?order=oldest".into(), "user_id = '1'"),
    ] {
        let last = last_page(app, &list, count("post.like", owner).await).await?;
        paths.extend([list, last]);
    }
    let followed_by = [3, 2, 4].map(|user| format!("{POST_LIKERS}?followed_by={user}"));
    let mutual = [3, 2, 4].map(|user| format!("/v1/users/{user}/user/follow?mutual=true"));
    last_page(app, &followed_by[0], 200).await?;
    last_page(app, &mutual[0], 100).await?;
    paths.extend([followed_by, mutual].concat());
    for user in [1, 3] {
        let (path, started) = (paths.push_mut(format!("/v1/users/{user}")), Instant::now());
        let totals = &app.api(0).get(path).await.ok()["counts"];
        println!("- The first {path} took {:.1?}", started.elapsed());
        let owner = format!("user_id = '{user}'");
        ensure!(totals["post"]["like"] == count("post.like", &owner).await);
        ensure!(totals["user"]["follow"] == count("user.follow", &owner).await);
    }
    // A window of no hours stands for all time. The votes all tie.
    for (action, windows) in [("like", &[0, 1, 24, 168, 720][..]), ("vote", &[0, 720])] {
        for &hours in windows {
            let path = paths.push_mut(format!("/v1/rankings/post/{action}?limit=10"));
            path.extend((hours > 0).then(|| format!("&window={hours}h")));
            check_ranking(app, path, &of(&format!("post.{action}")), hours).await?;
        }
    }
    Ok(paths)
}

/// Pages through a list that must have `length` entries, and returns the path of its last page.
async fn last_page(app: &Installation, list: &str, length: i64) -> Result<String> {
    let entries = |page: &Value| page["entries"].as_array().map_or(0, Vec::len) as i64;
    let (mut left, mut path) = (length, list.to_owned());
    while left > PAGE {
        let limited = format!("{path}&limit={}", (left - PAGE).min(1000));
        let page = app.api(0).get(&limited).await.ok();
        left -= entries(&page);
        let cursor = page["next"].as_str().context("the list ends early")?;
        path = format!("{list}&cursor={cursor}");
    }
    let page = app.api(0).get(&path).await.ok();
    let is_last = entries(&page) == left && page["next"].is_null();
    ensure!(is_last, "{list} does not end after {length} entries");
    Ok(path)
}

async fn check_ranking(app: &Installation, path: &str, edges: &str, hours: i64) -> Result<()> {
    // A window starts at a whole minute, or at a whole hour if it is longer than three.
    let step = if hours <= 3 { 60 } else { 3600 };
    let start =
        || (hours > 0).then(|| (chrono::Utc::now().timestamp() - hours * 3600) / step * step);
    let (start, reply) = loop {
        let (before, reply) = (start(), app.api(0).get(path).await.ok());
        if before == start() {
            break (before.unwrap_or(0), reply);
        }
    };
    let top = query_as(AssertSqlSafe(format!(
        "SELECT item, count(*) FROM {}.edges WHERE {edges} AND at >= to_timestamp({start})
         GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
        app.namespace
    )));
    let entry = |(item, count): (String, i64)| json!({ "item": item, "count": count });
    let top = Value::from_iter(top.fetch_all(&app.database).await?.into_iter().map(entry));
    ensure!(reply["entries"] == top, "{path} gave {reply}, not {top}");
    Ok(())
}
