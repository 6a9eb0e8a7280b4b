//! Which tokens are accepted, by a secret and by a public key.

use std::fs;

use like_testkit::issuer::{SECRET, Signer, base64, changed, claims, now};
use like_testkit::{Installation, Reply, eventually_eq};
use serde_json::{Value, json};

use super::{OWN_LIKES, with_secret};
use crate::likectl::likectl;

pub async fn read_with(likes: &Installation, token: &str) -> Reply {
    let api = likes.api(0).with_token(Some(token));
    api.get("/v1/items/post/1/like/me").await
}

#[track_caller]
pub fn refused(reply: Reply, cause: &str) {
    let detail = reply.problem(401)["detail"].to_string();
    assert!(detail.contains(cause), "no {cause:?} in {detail}");
}

#[tokio::test]
async fn each_claim_is_checked_and_a_refusal_names_it_without_quoting_the_token() {
    let config = with_secret(&format!(
        "issuer = 'login'\naudience = 'likes'\n{OWN_LIKES}"
    ));
    let mut likes = Installation::shared().kinds(&config).prepare().await;
    likes.apis[0].env(
        "RUST_LOG",
        "trace,actix_server=trace,lapin=trace,sqlx=trace",
    );
    likes.start().await;
    likes.api(0).like("post", 1, 7).await.ok();
    let good = changed(claims(7), json!({ "iss": "login", "aud": "likes" }));
    let token = |changes: Value| Signer::secret(SECRET).sign(&changed(good.clone(), changes));

    for changes in [
        json!({}),
        json!({ "sub": 7 }),
        json!({ "sub": "007" }),
        json!({ "aud": ["shop", "likes"] }),
        json!({ "exp": now() as f64 + 3600.5 }),
        json!({ "nbf": now() + 5 }),
    ] {
        let reply = read_with(&likes, &token(changes.clone())).await;
        assert_eq!(reply.body["active"], true, "{changes}: {}", reply.text);
    }
    for (changes, cause) in [
        (json!({ "exp": now() - 1 }), "expired"),
        (json!({ "exp": null }), "`exp`"),
        (json!({ "exp": "never" }), "`exp`"),
        (json!({ "nbf": now() + 600 }), "`nbf`"),
        (json!({ "iss": "another" }), "jwt.issuer"),
        (json!({ "iss": null }), "`iss`"),
        (json!({ "aud": "shop" }), "jwt.audience"),
        (json!({ "aud": [] }), "jwt.audience"),
        (json!({ "aud": null }), "`aud`"),
        (json!({ "sub": null }), "`sub`"),
        (json!({ "sub": 7.5 }), "`sub`"),
        (json!({ "sub": "ann" }), "`sub` must be a signed 64-bit"),
    ] {
        let token = token(changes);
        let reply = read_with(&likes, &token).await;
        assert!(!reply.text.contains(&token) && !likes.apis[0].log().contains(&token));
        refused(reply, cause);
    }

    let (seven, eight) = (token(json!({})), changed(good.clone(), json!({ "sub": 8 })));
    let forged = seven.replace(&base64(good.to_string()), &base64(eight.to_string()));
    refused(read_with(&likes, &forged).await, "signature is wrong");
    for broken in ["a.b.c", "..", seven.rsplit_once('.').unwrap().0, SECRET] {
        refused(read_with(&likes, broken).await, "neither");
    }
    for algorithm in ["HS384", "HS512"] {
        let signer = Signer::secret(SECRET).with(json!({ "alg": algorithm }));
        read_with(&likes, &signer.sign(&good)).await.ok();
    }
    assert!(!likes.apis[0].log().contains(SECRET));
}

#[tokio::test]
async fn a_token_that_was_accepted_still_expires_and_one_for_an_audience_needs_that_audience() {
    let config = with_secret(OWN_LIKES);
    let likes = Installation::shared().kinds(&config).start().await;
    let token = |changes: Value| Signer::secret(SECRET).sign(&changed(claims(7), changes));
    let for_another = token(json!({ "aud": "shop" }));
    refused(read_with(&likes, &for_another).await, "jwt.audience");

    // On a busy machine, a short-lived token may be over before its first use.
    let mut lifetime = 2;
    let short = loop {
        let short = token(json!({ "exp": now() + lifetime }));
        if read_with(&likes, &short).await.status == 200 {
            break short;
        }
        lifetime *= 2;
        assert!(lifetime < 64, "no token is accepted");
    };
    eventually_eq(401, || async { read_with(&likes, &short).await.status }).await;
    refused(read_with(&likes, &short).await, "expired");
}

#[tokio::test]
async fn a_public_key_takes_its_own_algorithms_and_never_serves_as_a_secret() {
    let config = format!("[jwt]\npublic_key_file = 'KEY'\n{OWN_LIKES}");
    let mut likes = Installation::shared().kinds(&config).prepare().await;
    let file = likes.directory().join("login.pem");
    likes.edit_config("KEY", file.to_str().unwrap());
    let families: [&[&str]; 4] = [
        &["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"],
        &["ES256"],
        &["ES384"],
        &["EdDSA"],
    ];
    let strangers = families.map(|family| Signer::generate(family[0]));

    for (place, family) in families.into_iter().enumerate() {
        let signer = Signer::generate(family[0]);
        fs::write(&file, signer.public_pem()).unwrap();
        likes.start().await;
        let read = async |signer: Signer| read_with(&likes, &signer.sign(&claims(7))).await;
        for algorithm in family {
            read(signer.with(json!({ "alg": algorithm }))).await.ok();
        }
        for (other, stranger) in strangers.iter().enumerate() {
            let cause = ["algorithm", "signature is wrong"][usize::from(other == place)];
            // The key that a token brings along counts for nothing.
            refused(
                read(stranger.with(json!({ "jwk": stranger.jwk() }))).await,
                cause,
            );
        }
        refused(read(Signer::secret(signer.public_pem())).await, "algorithm");
        refused(read(signer.with(json!({ "alg": "none" }))).await, "neither");
        assert!(likes.apis[0].stop().await.success());
    }
}

#[tokio::test]
async fn a_key_that_is_unfit_is_named_by_likectl_check_and_stops_the_api() {
    let config = format!("[jwt]\n#key\n{OWN_LIKES}");
    let mut likes = Installation::shared().kinds(&config).prepare().await;
    let file = likes.directory().join("key");
    let good = Signer::generate("ES256");
    let weak = Signer::generate_as("RSA -pkeyopt rsa_keygen_bits:1024");
    let curve = Signer::generate_as("EC -pkeyopt ec_paramgen_curve:P-521");

    for (setting, content, cause) in [
        ("secret_file", b"short".to_vec(), "at least 32 bytes"),
        ("secret_file", good.public_pem(), "holds a PEM key"),
        ("public_key_file", good.private_pem(), "a private key"),
        ("public_key_file", SECRET.into(), "BEGIN PUBLIC KEY"),
        ("public_key_file", good.public_pem().repeat(2), "several"),
        ("public_key_file", weak.public_pem(), "under 2048 bits"),
        ("public_key_file", curve.public_pem(), "P-256 or P-384"),
    ] {
        let line = format!("{setting} = {file:?}");
        likes.edit_config("#key", &line);
        fs::write(&file, content).unwrap();
        likectl(&likes, "check").await.exits(1).says(cause);
        let said = likes.apis[0].refusal().await;
        assert!(said.contains(cause) && said.contains("jwt."), "{said}");
        likes.edit_config(&line, "#key");
    }
    likes.edit_config("#key", &format!("public_key_file = {file:?}"));
    fs::write(&file, good.public_pem()).unwrap();
    likectl(&likes, "check").await.exits(0).says("ES256");
}
