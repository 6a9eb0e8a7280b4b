//! What lists, totals and rankings must say, worked out from all the edges in a system's store.

use std::cmp::Reverse;
use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use sqlx::AssertSqlSafe;

use crate::load::{List, Request, Sample};
use crate::system::{Deployment, System};

const PAGE: usize = 50;
const TOP: usize = 10;

/// Each list is newest first.
#[derive(Default)]
pub struct Timeline {
    likers: HashMap<String, Vec<String>>,
    likes: HashMap<String, Vec<String>>,
    /// The highest counts.
    top: Vec<usize>,
}

impl Timeline {
    pub async fn read(deployment: &Deployment, system: System) -> Result<Self> {
        let edges = match system {
            System::Product => format!("item, user_id FROM {}.edges", deployment.site.namespace),
            _ => "post_id AS item, user_id FROM post_likes".into(),
        };
        // Each system breaks ties in the order of its own type of id.
        let query = format!(
            "SELECT edge.item::text AS i, edge.user_id::text AS u FROM (SELECT at, {edges}) AS edge
             ORDER BY at DESC, edge.item DESC, edge.user_id DESC"
        );
        let edges = sqlx::query_as(AssertSqlSafe(query)).fetch_all(&deployment.site.database);
        Ok(Self::of(edges.await?))
    }

    fn of(newest_first: Vec<(String, String)>) -> Self {
        let mut timeline = Self::default();
        for (item, user) in newest_first {
            let likers = timeline.likers.entry(item.clone()).or_default();
            likers.push(user.clone());
            timeline.likes.entry(user).or_default().push(item);
        }
        timeline.top = timeline.likers.values().map(Vec::len).collect();
        timeline.top.sort_unstable_by_key(|count| Reverse(*count));
        timeline.top.truncate(TOP);
        timeline
    }

    pub fn check_reply(&self, sample: &Sample) -> Result<()> {
        let Request::List { list, user } = sample.request else {
            bail!("it is no list");
        };
        self.check(list, user, &serde_json::from_slice(&sample.body)?)
    }

    fn check(&self, list: List, user: u32, reply: &Value) -> Result<()> {
        let likers = |item: &str| self.likers.get(item).map_or(&[][..], Vec::as_slice);
        let likes = (self.likes.get(&user.to_string())).map_or(&[][..], Vec::as_slice);
        match list {
            List::Likers(item) => check_page(reply, "user", likers(&item.to_string())),
            List::Likes => check_page(reply, "item", likes),
            List::Totals => {
                let total = likes.len();
                ensure!(
                    reply["counts"]["post"]["like"] == total,
                    "it is not {total}"
                );
                Ok(())
            }
            // No edge is a day old.
            List::Ranking | List::DayRanking => {
                let entries = reply["entries"].as_array().context("it has no entries")?;
                ensure!(entries.len() == self.top.len(), "it has another length");
                for (entry, &count) in entries.iter().zip(&self.top) {
                    let item = entry["item"].as_str().unwrap_or_default();
                    let is_right = entry["count"] == count && likers(item).len() == count;
                    ensure!(
                        is_right,
                        "the place of item {item} is for a count of {count}"
                    );
                }
                Ok(())
            }
        }
    }
}

fn check_page(reply: &Value, field: &str, all: &[String]) -> Result<()> {
    let entries = reply["entries"].as_array().context("it has no entries")?;
    let wanted = &all[..all.len().min(PAGE)];
    let listed = entries.iter().map(|entry| &entry[field]);
    ensure!(listed.eq(wanted), "it does not list {wanted:?}");
    let are_timed = entries.iter().all(|entry| entry["at"].is_string());
    ensure!(are_timed, "an entry has no time");
    let has_more = all.len() > PAGE;
    ensure!(reply["next"].is_string() == has_more, "its `next` is wrong");
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wrong_list_total_or_ranking_fails() {
        let edges = [("1", "8"), ("2", "7"), ("1", "7")];
        let timeline = Timeline::of(edges.map(|(item, user)| (item.into(), user.into())).into());
        let page = |field: &str, ids: &[&str]| {
            let entries: Value = ids.iter().map(|id| json!({field: id, "at": ""})).collect();
            json!({ "entries": entries })
        };
        let total = |total| json!({"counts": {"post": {"like": total}}});
        let top = |a, b| json!({"entries": [{"item": a, "count": 2}, {"item": b, "count": 1}]});
        for (list, right, wrong) in [
            (
                List::Likers(1),
                page("user", &["8", "7"]),
                page("user", &["7", "8"]),
            ),
            (List::Likes, page("item", &["2", "1"]), page("item", &["2"])),
            (List::Totals, total(2), total(3)),
            (List::Ranking, top("1", "2"), top("2", "1")),
        ] {
            timeline.check(list, 7, &right).unwrap();
            assert!(timeline.check(list, 7, &wrong).is_err(), "{list:?}");
        }
    }
}
