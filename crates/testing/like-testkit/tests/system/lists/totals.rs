//! A user's totals, below and above the size from which they are kept in a row.

use futures_util::future::join_all;
use like_testkit::{Api, Installation};

use super::{plant, setup, toggle};
use crate::likectl::likectl;

async fn saves(api: &Api, user: i64) -> i64 {
    let totals = api.totals(user).await.ok();
    totals["counts"]["post"]["save"].as_i64().unwrap()
}

async fn save(api: &Api, user: i64, posts: std::ops::Range<i64>, on: bool) {
    api.write_all(posts.map(|post| toggle("post.save", post, user, on)))
        .await;
}

async fn kept(likes: &Installation) -> Option<i64> {
    let rows = format!("SELECT count(base) FROM {}.totals", likes.namespace);
    likes.number(&rows).await
}

#[tokio::test]
async fn a_total_stays_exact_when_its_row_is_made_amid_writes_and_through_a_new_consumer() {
    let mut likes = setup().apis(2).start().await;
    let (api, other) = (likes.api(0), likes.api(1));
    save(&api, 1, 0..1000, true).await;
    assert_eq!((saves(&api, 1).await, kept(&likes).await), (1000, Some(0)));

    let user = async |user| {
        save(&api, user, 0..1001, true).await;
        let writes = async {
            for post in 1001..1031 {
                save(&api, user, post..post + 1, true).await;
            }
        };
        let (first, second, ()) = tokio::join!(saves(&api, user), saves(&other, user), writes);
        assert!([first, second].iter().all(|n| (1001..=1031).contains(n)));
        assert_eq!(saves(&other, user).await, 1031);
    };
    join_all((1..=3).map(user)).await;
    assert_eq!(kept(&likes).await, Some(3));

    likes.consumers[0].kill().await;
    save(&api, 1, 900..1200, false).await;
    api.write_all([toggle("post.like", 1, 1, true)]).await;
    likes.start().await;
    api.settle().await;
    assert_eq!((saves(&api, 1).await, saves(&api, 2).await), (900, 1031));
}

#[tokio::test]
async fn totals_stay_exact_when_their_rows_go_back_in_time_or_were_left_uncounted() {
    let likes = setup().start().await;
    let (api, ledger) = (likes.api(0), &likes.namespace);
    for user in [1, 2, 3] {
        save(&api, user, 0..1001, true).await;
    }
    assert_eq!((saves(&api, 1).await, saves(&api, 2).await), (1001, 1001));
    save(&api, 1, 0..1, false).await;
    api.settle().await;

    // As after a restore, the next row gets an id that the consumer has already seen.
    let restore = format!("TRUNCATE {ledger}.totals RESTART IDENTITY");
    likes.sql(&restore).await;
    assert_eq!((saves(&api, 3).await, saves(&api, 2).await), (1001, 1001));
    save(&api, 3, 2000..2005, true).await;
    assert_eq!(saves(&api, 3).await, 1006);

    // As when an instance dies between making a row and counting.
    let uncount = format!("UPDATE {ledger}.totals SET base = NULL");
    likes.sql(&uncount).await;
    assert_eq!((saves(&api, 3).await, kept(&likes).await), (1006, Some(1)));
    save(&api, 3, 0..2, false).await;
    assert_eq!(saves(&api, 3).await, 1004);
}

#[tokio::test]
async fn a_repair_of_edges_that_were_edited_by_hand_reaches_the_totals() {
    let likes = setup().start().await;
    let api = likes.api(0);
    save(&api, 1, 0..1001, true).await;
    assert_eq!(saves(&api, 1).await, 1001);
    plant(&likes, "post.save", "SELECT 5000, 1, 0").await;
    likectl(&likes, "repair post.save --yes").await.exits(0);
    assert_eq!(saves(&api, 1).await, 1002);
}
