//! Lists, totals and rankings on a large ledger, beside the same on one of a tenth its size.

mod site;

use std::time::Instant;

use anyhow::{Result, ensure};
use like_testkit::Servers;

use crate::markdown::judge;
use crate::report::median;
use site::Site;

const TIMES: usize = 41;
const FIRST: &str = "first page";
const LAST: &str = "last page";

/// Each list, its action, and which of that action's edges are in it. See `ledger.sql`.
const LISTS: [(&str, &str, &str); 3] = [
    (
        "/v1/items/post/1/like?order=newest",
        "post.like",
        "item = '1'",
    ),
    (
        "/v1/users/1/post/like?order=newest",
        "post.like",
        "user_id = '1'",
    ),
    (
        "/v1/users/1/post/like?order=oldest",
        "post.like",
        "user_id = '1'",
    ),
];
const JOINS: [(&str, &str); 6] = [
    ("/v1/items/post/1/like?followed_by=3", "follows 200"),
    ("/v1/items/post/1/like?followed_by=2", "both large"),
    (
        "/v1/items/post/1/like?followed_by=4",
        "both large, none in common",
    ),
    ("/v1/users/3/user/follow?mutual=true", "follows 200"),
    ("/v1/users/2/user/follow?mutual=true", "both large"),
    (
        "/v1/users/4/user/follow?mutual=true",
        "both large, none in common",
    ),
];
/// Each ranking's action of posts, and its window in minutes.
const RANKINGS: [(&str, Option<u64>); 7] = [
    ("like", None),
    ("like", Some(60)),
    ("like", Some(24 * 60)),
    ("like", Some(7 * 24 * 60)),
    ("like", Some(30 * 24 * 60)),
    ("vote", None),
    ("vote", Some(30 * 24 * 60)),
];

struct Case {
    name: String,
    path: String,
}

/// The requests to time. Lists are paged through, and totals and rankings checked, on the way.
async fn cases(site: &Site) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    let mut add = |name: &str, remark: &str, path: &str| {
        cases.push(Case {
            name: format!("{name} ({remark})"),
            path: path.into(),
        });
    };
    for (list, action, condition) in LISTS {
        let length = site.count(action, condition).await?;
        add(list, FIRST, list);
        add(list, LAST, &site.last_page(list, length).await?);
    }
    site.last_page(JOINS[0].0, 200).await?;
    site.last_page(JOINS[3].0, 100).await?;
    for (path, remark) in JOINS {
        add(path, remark, path);
    }
    for (user, remark) in [(1, "likes every post"), (3, "follows 200")] {
        let (path, started) = (format!("/v1/users/{user}"), Instant::now());
        let totals = site.api.get(&path).await.ok();
        println!("  - the first {path} took {:.1?}", started.elapsed());
        for (kind, action) in [("post", "like"), ("user", "follow")] {
            let (name, condition) = (format!("{kind}.{action}"), format!("user_id = '{user}'"));
            let count = site.count(&name, &condition).await?;
            ensure!(totals["counts"][kind][action] == count, "{path}: {totals}");
        }
        add(&path, remark, &path);
    }
    for (action, minutes) in RANKINGS {
        let window = minutes.map_or(String::new(), |m| format!("&window={}h", m / 60));
        let path = format!("/v1/rankings/post/{action}?limit=10{window}");
        let name = format!("post.{action}");
        site.check_ranking(&path, &name, minutes).await?;
        let remark = if action == "like" { "Zipf" } else { "all tie" };
        add(&path, remark, &path);
    }
    Ok(cases)
}

pub async fn measure(servers: &Servers, edges: i32) -> Result<()> {
    let mut sites = Vec::new();
    for edges in [edges / 10, edges] {
        let site = Site::start(servers, edges).await?;
        let cases = cases(&site).await?;
        sites.push((site, cases));
    }
    println!("- medians of {TIMES} requests, one at a time: at a tenth, and at full size");
    let mut times = vec![[Vec::new(), Vec::new()]; sites[0].1.len()];
    // Each round has every case, so that a slow moment of the machine favours none.
    for _ in 0..TIMES {
        for (number, times) in times.iter_mut().enumerate() {
            for ((site, cases), times) in sites.iter().zip(times) {
                let started = Instant::now();
                site.api.get(&cases[number].path).await.ok();
                times.push(started.elapsed().as_secs_f64() * 1e3);
            }
        }
    }
    let mut previous = 0.0;
    for (case, times) in sites[0].1.iter().zip(times) {
        let ([tenth, full], name) = (times.map(median), &case.name);
        let growth = full / tenth;
        let claim = format!("{name}: {tenth:.2} ms, {full:.2} ms, {growth:.1}× (at most 3)");
        judge(growth <= 3.0, &claim);
        if name.contains(LAST) {
            let depth = full / previous;
            judge(
                depth <= 2.0,
                &format!("{depth:.1}× the {FIRST} (at most 2)"),
            );
        }
        previous = full;
    }
    Ok(())
}
