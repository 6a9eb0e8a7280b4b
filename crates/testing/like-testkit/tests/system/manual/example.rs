use std::time::Duration;

use like_client::{Client, Edge, Error, Feed};

pub async fn like_and_show(likes: &Client) -> Result<Vec<Option<i64>>, Error> {
    likes.toggle(&Edge::new("post", 2, "like", 7), true).await?;

    let (feed, limit) = (Feed::new("post", [2, 3]).user(7), Duration::from_secs(2));
    let page = likes.feed_or_unknown(&feed, limit).await;
    let counts = page.items.into_iter();
    Ok(counts.map(|item| Some(item?.counts["like"])).collect())
}
