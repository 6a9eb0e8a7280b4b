//! CORS, as a browser asks for it.

use like_testkit::{Api, Installation, Reply};
use reqwest::Method;

use super::{OWN_LIKES, as_user, with_secret};
use crate::openapi::routes::ROUTES;

const APP: &str = "https://app.example";
const EDGE: &str = "/v1/items/post/1/like/me";
const ALLOWED: &str = "access-control-allow-origin";

async fn from(origin: &str, api: &Api, method: Method, path: &str) -> Reply {
    let mut request = api.request(method.clone(), path).header("Origin", origin);
    if method == Method::OPTIONS {
        request = request.header("Access-Control-Request-Method", "PUT");
    }
    Reply::to(request).await.unwrap()
}

#[tokio::test]
async fn a_listed_origin_passes_the_preflight_and_reads_every_reply_and_no_other_does() {
    let config = with_secret(&format!(
        "writes_per_minute = 1\n{OWN_LIKES}\
         [cors]\norigins = ['https://App.example:443/', 'capacitor://localhost']"
    ));
    let likes = Installation::shared().kinds(&config).start().await;
    let (user, nobody) = (as_user(&likes, 7), likes.api(0).with_token(None));

    for origin in [APP, "capacitor://localhost"] {
        let reply = from(origin, &nobody, Method::OPTIONS, EDGE).await;
        assert_eq!((reply.status, reply.header(ALLOWED)), (204, Some(origin)));
        let methods = reply.header("access-control-allow-methods").unwrap();
        let headers = reply.header("access-control-allow-headers").unwrap();
        assert!(ROUTES.iter().all(|route| methods.contains(&route.method)));
        for header in [
            "Authorization",
            "Content-Type",
            "Idempotency-Key",
            "X-Request-Id",
            "traceparent",
        ] {
            assert!(headers.contains(&header.to_lowercase()), "{headers}");
        }
    }
    for (api, method, path, status) in [
        (&user, Method::PUT, EDGE, 200),
        (&user, Method::GET, "/v1/items/post/x/like/me", 400),
        (&nobody, Method::PUT, EDGE, 401),
        (&user, Method::GET, "/v1/status", 403),
        (&user, Method::GET, "/nowhere", 404),
        (&user, Method::PATCH, EDGE, 405),
        (&user, Method::DELETE, EDGE, 429),
    ] {
        let reply = from(APP, api, method, path).await;
        assert_eq!((reply.status, reply.header(ALLOWED)), (status, Some(APP)));
        let exposed = reply.header("access-control-expose-headers");
        let mut exposed: Vec<_> = exposed.unwrap().split(", ").collect();
        exposed.sort_unstable();
        assert_eq!(exposed, ["retry-after", "x-request-id"]);
        assert_eq!(reply.header("access-control-allow-credentials"), None);
    }
    for origin in ["http://app.example", "https://app.example.test", "null"] {
        let preflight = from(origin, &nobody, Method::OPTIONS, EDGE).await;
        let reply = from(origin, &user, Method::GET, EDGE).await;
        assert_eq!(preflight.header(ALLOWED).or(reply.header(ALLOWED)), None);
        assert_eq!(preflight.problem(403)["field"], "Origin");
    }
    assert_eq!(user.get(EDGE).await.header("vary"), Some("Origin"));
}

#[tokio::test]
async fn by_default_no_origin_is_listed() {
    let likes = Installation::shared().start().await;
    let api = likes.api(0);

    from(APP, &api, Method::OPTIONS, EDGE).await.problem(403);
    let reply = from(APP, &api, Method::GET, "/v1/items/post?ids=1").await;
    assert_eq!((reply.status, reply.header(ALLOWED)), (200, None));
}
