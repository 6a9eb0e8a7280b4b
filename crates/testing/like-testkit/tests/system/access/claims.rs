//! Issuers that put the audience or the user in a claim of their own.

use like_testkit::Installation;
use like_testkit::issuer::{SECRET, Signer, changed, claims};
use serde_json::{Value, json};

use super::tokens::{read_with, refused};
use super::{OWN_LIKES, with_secret};

async fn installation(variable: &str, claim: &str) -> Installation {
    let config = with_secret(&format!("audience = 'likes'\n{OWN_LIKES}"));
    let mut likes = Installation::shared().kinds(&config).prepare().await;
    likes.apis[0].env(variable, claim);
    likes.start().await;
    likes.api(0).like("post", 1, 7).await.ok();
    likes
}

fn token(changes: Value) -> String {
    Signer::secret(SECRET).sign(&changed(claims(7), changes))
}

#[tokio::test]
async fn the_audience_can_be_in_another_claim_as_in_a_cognito_access_token() {
    let likes = installation("LIKES_JWT__AUDIENCE_CLAIM", "client_id").await;
    for changes in [
        json!({ "client_id": "likes" }),
        json!({ "client_id": ["shop", "likes"] }),
        json!({ "client_id": "likes", "aud": "https://api.example.com" }),
    ] {
        assert_eq!(
            read_with(&likes, &token(changes)).await.ok()["active"],
            true
        );
    }
    for changes in [
        json!({ "aud": "likes" }),
        json!({ "client_id": "shop", "aud": "likes" }),
        json!({ "client_id": [] }),
        json!({ "client_id": true }),
    ] {
        refused(read_with(&likes, &token(changes)).await, "`client_id`");
    }
}

#[tokio::test]
async fn the_user_can_be_in_another_claim_as_in_an_entra_token() {
    let likes = installation("LIKES_JWT__USER_CLAIM", "oid").await;
    for sub in [json!("8"), json!("not an id"), Value::Null] {
        let token = token(json!({ "aud": "likes", "oid": "7", "sub": sub }));
        assert_eq!(read_with(&likes, &token).await.ok()["active"], true);
    }
    for oid in [json!("not an id"), Value::Null] {
        let token = token(json!({ "aud": "likes", "oid": oid }));
        refused(read_with(&likes, &token).await, "`oid`");
    }
}

#[tokio::test]
async fn an_audience_claim_without_an_audience_stops_the_start() {
    let config = with_secret(&format!("audience_claim = 'azp'\n{OWN_LIKES}"));
    let mut likes = Installation::shared().kinds(&config).prepare().await;
    let refusal = likes.apis[0].refusal().await;
    let why = "jwt.audience_claim: needs audience";
    assert!(refusal.contains(why), "{refusal}");
}
