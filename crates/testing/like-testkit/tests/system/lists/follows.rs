//! Followers and following, and the lists that are joined with them.

use like_client::Listing;
use serde_json::json;

use super::List::{ItemsOf, UsersOf};
use super::{List, ids, plant, setup, toggle};

#[tokio::test]
async fn follows_show_in_both_lists_in_their_totals_and_in_a_feed_of_authors() {
    let likes = setup().start().await;
    let api = likes.api(0);
    for (follower, followed) in [(7, 103), (7, 110), (7, 8), (8, 7), (9, 7), (110, 8)] {
        api.write_all([toggle("user.follow", followed, follower, true)])
            .await;
    }
    let list = async |list: List<'_>, listing| ids(&list.page(&api, &listing).await.ok());
    let (followers, followed) = (|id| UsersOf("user.follow", id), ItemsOf("user.follow", 7));
    assert_eq!(list(followers(7), Listing::new()).await, [9, 8]);
    assert_eq!(list(followed, Listing::new()).await, [8, 110, 103]);
    assert_eq!(list(followed, Listing::new().mutual()).await, [8]);
    let spelled_out = api.get("/v1/users/7/user/follow?mutual=false&order=newest");
    assert_eq!(ids(&spelled_out.await.ok()), [8, 110, 103]);
    assert_eq!(
        list(followers(8), Listing::new().followed_by(7)).await,
        [110]
    );
    assert_eq!(
        api.totals(7).await.ok(),
        json!({ "counts": { "post": { "like": 0, "save": 0 }, "user": { "follow": 3 } } })
    );
    let me = api.feed("user", &[7], 7).await.ok();
    assert_eq!(me["items"][0]["counts"]["follow"], 2);

    let authors: Vec<i64> = (101..=120).collect();
    let feed = api.feed("user", &authors, 7).await.ok();
    for (place, author) in authors.iter().enumerate() {
        let followed = [103, 110].contains(author);
        assert_eq!(feed["items"][place]["active"]["follow"], followed);
    }

    api.write_all([toggle("user.follow", 7, 8, false)]).await;
    assert!(list(followed, Listing::new().mutual()).await.is_empty());
}

/// Has user 1 follow every `step`th user up to 24,000, with a lower id being more recent.
fn following(step: i64) -> String {
    format!("SELECT n, 1, n FROM generate_series({step}, 24000, {step}) AS n")
}

/// Has every `step`th user do something to item 1.
fn doing(step: i64) -> String {
    format!("SELECT 1, n, n FROM generate_series({step}, 24000, {step}) AS n")
}

#[tokio::test]
async fn a_joined_list_has_the_same_entries_whichever_side_is_smaller() {
    for (follow_step, other_step) in [(700, 3), (3, 700), (2, 3)] {
        let likes = setup().start().await;
        plant(&likes, "user.follow", &following(follow_step)).await;
        plant(&likes, "user.follow", &doing(other_step)).await;
        plant(&likes, "post.like", &doing(other_step)).await;
        let both = (1..=24_000).filter(|n| n % follow_step == 0 && n % other_step == 0);
        let mut both: Vec<i64> = both.collect();
        let limit = both.len() / 4;
        let newest = Listing::new().limit(limit);
        for order in [newest.clone(), newest.oldest_first()] {
            for (list, listing) in [
                (UsersOf("post.like", 1), order.clone().followed_by(1)),
                (ItemsOf("user.follow", 1), order.mutual()),
            ] {
                let expected: Vec<_> = both.chunks(limit).collect();
                assert_eq!(
                    list.ids(&likes.api(0), &listing).await,
                    expected,
                    "{listing:?}"
                );
            }
            both.reverse();
        }
    }
}

#[tokio::test]
async fn two_large_sides_with_little_in_common_give_short_pages_and_miss_nothing() {
    let likes = setup().start().await;
    plant(
        &likes,
        "post.like",
        "SELECT 1, n, n FROM generate_series(1, 35000) AS n",
    )
    .await;
    let strangers = "SELECT n, 0, n FROM generate_series(40000, 51000) AS n";
    plant(&likes, "user.follow", strangers).await;
    // On both sides of where the first page's reach ends.
    let known = "VALUES (5, 0, 1), (10000, 0, 1), (10001, 0, 1), (34000, 0, 1)";
    plant(&likes, "user.follow", known).await;

    let (api, list) = (likes.api(0), UsersOf("post.like", 1));
    let known = Listing::new().followed_by(0);
    let expected: [&[i64]; 4] = [&[5, 10_000], &[10_001], &[], &[34_000]];
    assert_eq!(list.ids(&api, &known).await, expected);
    for limit in [1, 2] {
        let found = list.ids(&api, &known.clone().limit(limit)).await;
        assert_eq!(found.concat(), expected.concat());
    }
}
