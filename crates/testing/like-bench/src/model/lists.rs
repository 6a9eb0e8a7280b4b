//! What lists, totals and rankings must say, worked out from all the edges in a system's store.

use std::collections::HashMap;

use serde_json::Value;

use crate::input::{Edge, Route};

const PAGE: usize = 50;
const TOP: usize = 10;

#[derive(Default)]
pub struct Lists {
    likers: HashMap<String, Vec<String>>,
    likes: HashMap<String, Vec<String>>,
    highest_counts: Vec<usize>,
}

impl Lists {
    /// Takes each edge as its item and its user.
    pub fn new(newest_first: Vec<(String, String)>) -> Self {
        let mut lists = Self::default();
        for (item, user) in newest_first {
            let likers = lists.likers.entry(item.clone()).or_default();
            likers.push(user.clone());
            lists.likes.entry(user).or_default().push(item);
        }
        let mut counts: Vec<usize> = lists.likers.values().map(Vec::len).collect();
        counts.sort_unstable();
        lists.highest_counts = counts.into_iter().rev().take(TOP).collect();
        lists
    }

    pub(super) fn is_right(&self, route: Route, edge: Edge, reply: &Value) -> bool {
        let likers = |item: &str| self.likers.get(item).map_or(&[][..], Vec::as_slice);
        let likes = self.likes.get(&edge.user.to_string());
        let likes = likes.map_or(&[][..], Vec::as_slice);
        let Some(entries) = reply["entries"].as_array() else {
            return route == Route::Totals && reply["counts"]["post"]["like"] == likes.len();
        };
        let is_first_page = |field: &str, all: &[String]| {
            let listed = entries.iter().map(|entry| &entry[field]);
            listed.eq(all.iter().take(PAGE))
                && entries.iter().all(|entry| entry["at"].is_string())
                && reply["next"].is_string() == (all.len() > PAGE)
        };
        let has_count = |(entry, count): (&Value, &usize)| {
            let item = entry["item"].as_str().unwrap_or_default();
            entry["count"] == *count && likers(item).len() == *count
        };
        match route {
            Route::Likers => is_first_page("user", likers(&edge.item.to_string())),
            Route::UserLikes => is_first_page("item", likes),
            // No edge is a day old, so the two rankings are the same.
            Route::Ranking | Route::DayRanking => {
                let top = &self.highest_counts;
                entries.len() == top.len() && entries.iter().zip(top).all(has_count)
            }
            _ => false,
        }
    }
}
