//! Feed pages and lookups, over several kinds, actions and id types.

use like_testkit::{Api, Installation, toggle};
use serde_json::{Value, json};

use crate::toggles::write;

const PHOTO: &str = "67e55044-10b1-426f-9247-bb680e5fe0c8";

async fn posts_photos_and_tags() -> (Installation, Api) {
    let kinds = r#"
        [kinds.post.actions.like]
        [kinds.post.actions.favourite]
        [kinds.photo]
        ids = "uuid"
        [kinds.photo.actions.like]
        [kinds.tag]
        ids = "text"
        [kinds.tag.actions.like]
    "#;
    let likes = Installation::shared()
        .partitions(4)
        .kinds(kinds)
        .start()
        .await;
    let api = likes.api(0);
    let writes = [
        write("post", 1, 7, true),
        write("post", 1, 8, true),
        write("post", 2, 8, true),
        write("photo", PHOTO, 7, true),
        write("tag", "1", 8, true),
        toggle("post.favourite", 2, 7, true),
    ];
    api.write_all(writes).await;
    (likes, api)
}

fn post(id: &str, counts: [u64; 2], active: [bool; 2]) -> Value {
    json!({
        "id": id,
        "counts": { "like": counts[0], "favourite": counts[1] },
        "active": { "like": active[0], "favourite": active[1] },
    })
}

#[tokio::test]
async fn a_feed_has_the_items_in_the_order_asked_with_the_actions_asked() {
    let (_likes, api) = posts_photos_and_tags().await;
    let items = async |path| api.get(path).await.ok()["items"].take();

    let second = post("2", [1, 1], [false, true]);
    assert_eq!(
        items("/v1/items/post?ids=2,999,1,2&user=7").await,
        json!([
            second,
            post("999", [0, 0], [false, false]),
            post("1", [2, 0], [true, false]),
            second
        ]),
    );
    assert_eq!(
        items("/v1/items/post?ids=2&user=7&actions=favourite").await,
        json!([{ "id": "2", "counts": { "favourite": 1 }, "active": { "favourite": true } }]),
    );
    assert_eq!(
        items("/v1/items/post?ids=1").await,
        json!([{ "id": "1", "counts": { "like": 2, "favourite": 0 } }]),
    );
    assert_eq!(
        api.feed("photo", &[PHOTO.to_uppercase()], 7).await.ok()["items"],
        json!([{ "id": PHOTO, "counts": { "like": 1 }, "active": { "like": true } }]),
    );
    assert_eq!(
        items("/v1/items/tag?ids=1,01&user=8").await,
        json!([
            { "id": "1", "counts": { "like": 1 }, "active": { "like": true } },
            { "id": "01", "counts": { "like": 0 }, "active": { "like": false } },
        ]),
    );
}

#[tokio::test]
async fn a_lookup_mixes_kinds_and_keeps_equal_ids_apart() {
    let (_likes, api) = posts_photos_and_tags().await;

    let request = json!({ "user": 7, "items": [
        { "kind": "tag", "id": "1" },
        { "kind": "post", "id": 1 },
        { "kind": "photo", "id": PHOTO.replace('-', "") },
    ]});
    let mut first_post = post("1", [2, 0], [true, false]);
    first_post["kind"] = json!("post");
    let expected = json!({ "items": [
        { "kind": "tag", "id": "1", "counts": { "like": 1 }, "active": { "like": false } },
        first_post,
        { "kind": "photo", "id": PHOTO, "counts": { "like": 1 }, "active": { "like": true } },
    ]});
    assert_eq!(api.post("/v1/lookup", &request).await.ok(), expected);

    let anonymous = json!({ "items": [{ "kind": "tag", "id": 1 }] });
    assert_eq!(
        api.post("/v1/lookup", &anonymous).await.ok()["items"],
        json!([{ "kind": "tag", "id": "1", "counts": { "like": 1 } }]),
    );
}
