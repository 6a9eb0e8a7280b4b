//! Stores that close idle connections.

use like_client::Listing;
use like_testkit::{Api, Installation, Redis, encode, eventually_eq, toggle};
use sqlx::{Connection, PgConnection};
use tokio::{io::AsyncReadExt, net::TcpStream};

use crate::{outages::on_redis, toggles::dated};

/// Uses every path that keeps a connection of its own, and expects no refusal.
async fn use_everything(api: &Api, post: i64) {
    api.like("post", post, 7).await.ok();
    let earlier = "2020-01-01T00:00:00Z".parse().unwrap();
    let write = dated(toggle("post.like", post, 8, true), earlier);
    api.write(write).await.ok();
    assert_eq!(api.state("post", post, 7).await.ok()["count"], 2);
    api.users_of("post.like", post, &Listing::new()).await.ok();
    assert_eq!(api.totals(7).await.status, 200);
    let status = api.status().await;
    assert_eq!(status["healthy"], true, "{status}");
}

#[tokio::test]
async fn no_request_fails_after_redis_has_closed_idle_connections() {
    let redis = Redis::start_with(&["--timeout", "1"]).await.unwrap();
    let likes = on_redis(redis.url()).start().await;
    let api = likes.api(0);
    use_everything(&api, 1).await;
    for post in [2, 3] {
        // Once Redis has closed this connection, the service's have been idle for longer.
        let mut witness = TcpStream::connect(redis.address()).await.unwrap();
        assert_eq!(witness.read(&mut [0]).await.unwrap(), 0);
        use_everything(&api, post).await;
    }
}

#[tokio::test]
async fn no_request_fails_after_postgres_has_closed_idle_sessions() {
    let mut likes = Installation::shared().prepare().await;
    let options = encode("-c idle_session_timeout=1s");
    let url = format!("{}?options={options}", likes.stores.database_url);
    for service in likes.services() {
        service.env("LIKES_DATABASE_URL", &url);
    }
    likes.start().await;
    let api = likes.api(0);
    use_everything(&api, 1).await;
    for post in [2, 3] {
        // Once Postgres has closed this session, the service's have been idle for longer.
        let mut witness = PgConnection::connect(&url).await.unwrap();
        let pid = sqlx::query_scalar("SELECT pg_backend_pid()");
        let pid: i32 = pid.fetch_one(&mut witness).await.unwrap();
        let sessions = format!("SELECT count(*) FROM pg_stat_activity WHERE pid = {pid}");
        eventually_eq(Some(0), || likes.number(&sessions)).await;
        use_everything(&api, post).await;
    }
    eventually_eq(Some(2), || likes.post_count(3)).await;
}
