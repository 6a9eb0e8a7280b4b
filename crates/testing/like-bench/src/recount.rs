//! The exact counts after likes that are all known to have happened, in whatever order.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use like_testkit::Installation;

use crate::load::Edge;
use crate::stock::Stock;

/// The count of each item that has likes.
type Counts = BTreeMap<u32, i64>;

/// Waits until the product is settled, and holds each row of its column and the number of its
/// edges against `stock` and `likes`. Returns that number.
pub async fn check(
    site: &Installation,
    stock: Stock,
    likes: impl IntoIterator<Item = Edge>,
) -> Result<i64> {
    site.api(0).settle().await;
    let expected = counts(stock, likes);
    check_table(site, "posts", &expected).await?;
    let edges = format!("SELECT count(*) FROM {}.edges", site.namespace);
    let (edges, total) = (site.number(&edges).await, expected.values().sum());
    ensure!(
        edges == Some(total),
        "the ledger has {edges:?} edges, not {total}"
    );
    Ok(total)
}

pub fn counts(stock: Stock, likes: impl IntoIterator<Item = Edge>) -> Counts {
    let mut likers = BTreeMap::<u32, Vec<u32>>::new();
    for edge in stock.edges().chain(likes) {
        likers.entry(edge.item).or_default().push(edge.user);
    }
    let distinct = |(item, mut users): (u32, Vec<u32>)| {
        users.sort_unstable();
        users.dedup();
        (item, users.len() as i64)
    };
    likers.into_iter().map(distinct).collect()
}

/// Holds the `like_count` of each row of a table of posts against `expected`.
pub async fn check_table(site: &Installation, table: &str, expected: &Counts) -> Result<()> {
    let rows = format!("SELECT id::integer, like_count FROM {table} WHERE like_count <> 0");
    let rows = sqlx::query_as::<_, (i32, i64)>(sqlx::AssertSqlSafe(rows));
    let rows = rows.fetch_all(&site.database).await?.into_iter();
    let found = rows.map(|(item, count)| (item as u32, count)).collect();
    compare(&found, expected).map_err(|error| error.context(format!("{table} is wrong")))
}

fn compare(found: &Counts, expected: &Counts) -> Result<()> {
    for item in found.keys().chain(expected.keys()) {
        let [found, expected] = [found, expected].map(|counts| counts.get(item).unwrap_or(&0));
        if found != expected {
            bail!("the count of item {item} is {found}, not {expected}");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_counts_once_and_any_other_count_is_found() {
        let likes = [(1, Stock::liker(1, 0)), (1, 7), (2, 7), (1, 7)];
        let likes = likes.map(|(item, user)| Edge { item, user });
        let expected = counts(Stock { items: 1, top: 3 }, likes);
        let is_right = |rows: &[(u32, i64)]| {
            let found = rows.iter().copied().collect();
            compare(&found, &expected).is_ok()
        };
        assert!(is_right(&[(1, 4), (2, 1)]));
        assert!(!is_right(&[(1, 3), (2, 2)]));
        assert!(!is_right(&[(1, 4)]));
        assert!(!is_right(&[(1, 4), (2, 1), (3, 1)]));
    }
}
