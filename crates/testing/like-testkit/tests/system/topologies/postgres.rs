//! Postgres URLs and server settings that work in psql.

use std::{fs::Permissions, os::unix::fs::PermissionsExt};

use like_client::Listing;
use like_testkit::{
    Installation, Postgres, Proxy, Standby, Stores, eventually, eventually_eq, toggle,
};
use serde_json::json;

use crate::{
    likectl::{Run, likectl},
    toggles::dated,
};

/// Has the services and likectl reach Postgres by this URL.
async fn start_on(likes: &mut Installation, url: &str) {
    for service in likes.services() {
        service.env("LIKES_DATABASE_URL", url);
    }
    likes.stores.database_url = url.to_owned();
    likectl(likes, "check").await.exits(0);
    likes.start().await;
}

/// Likes a post, and waits until that is in a list and in the column.
async fn like_reaches_postgres(likes: &Installation, post: i64) {
    let api = likes.api(0);
    let liked = || async { (api.like("post", post, 7).await.status == 200).then_some(()) };
    eventually("a like", liked).await;
    eventually_eq(json!("7"), || async {
        let mut list = api.users_of("post.like", post, &Listing::new()).await;
        (list.body.pointer_mut("/entries/0/user")).map_or(json!(list.text), |id| id.take())
    })
    .await;
    eventually_eq(Some(1), || likes.post_count(post)).await;
}

#[tokio::test]
async fn of_several_hosts_the_one_that_takes_writes_is_used_and_the_next_after_a_failover() {
    let shared = Stores::shared().database_url;
    let read_only = ["default_transaction_read_only=on"];
    let read_only = Postgres::start_with(&read_only).await.unwrap();
    let silent = Proxy::to(&shared).await.unwrap();
    silent.silence();
    let mut first = Proxy::to(&shared).await.unwrap();
    let second = Proxy::to(&read_only.url()).await.unwrap();
    let hosts = [silent.address(), second.address(), first.address()];
    let hosts = hosts.map(|host| host.to_string()).join(",");
    let url = format!("postgres://postgres@{hosts}/postgres");
    let kinds = format!(
        "[kinds.post.actions.like.column]\ntable = '$APP.posts'\nkey = 'id'\n\
         count = 'like_count'\ndatabase_url = '{url}'"
    );
    let mut likes = Installation::shared().kinds(&kinds).prepare().await;
    start_on(
        &mut likes,
        &format!("{url}?target_session_attrs=read-write"),
    )
    .await;
    like_reaches_postgres(&likes, 1).await;

    // The hosts swap roles, and the former primary still answers.
    first.cut().await;
    first.retarget(&read_only.url()).unwrap();
    first.restore().await.unwrap();
    second.retarget(&shared).unwrap();
    like_reaches_postgres(&likes, 2).await;

    let (one, two) = (first.address(), second.address());
    let check = async |target: &str| {
        let mut check = likes.likectl(&["check"]);
        let url = format!("postgres://postgres@{one},{two}/postgres?target_session_attrs={target}");
        check.env("LIKES_DATABASE_URL", url);
        Run::of(check).await.exits(1)
    };
    check("any").await.says("it is read-only");
    let neither = format!("port {}: the server is not a standby", two.port());
    check("standby").await.says(&neither);
    check("master").await.says("target_session_attrs must be");
}

#[tokio::test]
async fn a_standby_in_the_url_is_passed_over_until_it_is_promoted() {
    let mut primary = Postgres::start().await.unwrap();
    let stores = Stores {
        database_url: primary.url(),
        ..Stores::shared()
    };
    let setup = Installation::on(stores).kinds("[kinds.post.actions.like]");
    let mut likes = setup.tables("").prepare().await;
    // This moves a streaming standby to an address of its own.
    let mut standby = Postgres::stopped().unwrap();
    std::fs::create_dir(standby.data_directory()).unwrap();
    standby.set_settings(&[&format!("primary_conninfo={}", primary.url())]);
    let copy = Standby::of(&primary).await.unwrap();
    copy.take_over(&mut standby).await.unwrap();

    let hosts = format!("{},{}", standby.address(), primary.address());
    let url = format!("postgres://postgres@{hosts}/postgres?target_session_attrs=primary");
    start_on(&mut likes, &url).await;
    let api = likes.api(0);
    api.like("post", 1, 7).await.ok();
    api.settle().await;

    // A clean stop waits until the standby has everything.
    primary.stop().await.unwrap();
    standby.promote().await.unwrap();
    let liked = || async { (api.like("post", 1, 8).await.status == 200).then_some(()) };
    eventually("a like", liked).await;
    api.settle().await;
    let export = likectl(&likes, "export post.like").await.exits(0).stdout;
    assert_eq!(export.lines().skip(1).count(), 2, "{export}");
}

#[tokio::test]
async fn a_socket_may_be_named_in_the_query_beside_a_login() {
    // The path of a socket must be short, and Postgres may run as another user.
    let sockets = tempfile::tempdir_in("/tmp").unwrap();
    std::fs::set_permissions(&sockets, Permissions::from_mode(0o777)).unwrap();
    let directory = sockets.path().display();
    let setting = format!("unix_socket_directories={directory}");
    let postgres = Postgres::start_with(&[&setting]).await.unwrap();
    let stores = Stores {
        database_url: postgres.url(),
        ..Stores::shared()
    };
    let mut likes = Installation::on(stores).prepare().await;
    let port = postgres.port();
    let url = format!("postgres://postgres:unused@/postgres?host={directory}&port={port}");
    start_on(&mut likes, &url).await;
    like_reaches_postgres(&likes, 1).await;
}

#[tokio::test]
async fn settings_that_change_how_postgres_prints_values_change_no_answer() {
    let settings = [
        "bytea_output=escape",
        "DateStyle=SQL, DMY",
        "IntervalStyle=sql_standard",
        "TimeZone=Asia/Kathmandu",
        "extra_float_digits=-15",
        "client_encoding=LATIN1",
        "standard_conforming_strings=off",
        "array_nulls=off",
    ];
    let postgres = Postgres::start_with(&settings).await.unwrap();
    let stores = Stores {
        database_url: postgres.url(),
        ..Stores::shared()
    };
    let likes = Installation::on(stores).setting("user_ids = 'text'");
    let likes = likes.start().await;
    let (api, at) = (likes.api(0), "2020-03-04T05:06:07.008Z");
    let write = dated(toggle("post.like", 1, "赞\\", true), at.parse().unwrap());
    api.write(write).await.ok();
    api.settle().await;
    let list = api.users_of("post.like", 1, &Listing::new()).await.ok();
    assert_eq!(list["entries"], json!([{ "user": "赞\\", "at": at }]));

    let query = format!("SELECT 2 AS post_id, '赞' AS user_id, timestamptz '{at}' AS at");
    let url = postgres.url();
    let import = ["import", "post.like", "--from", &url, "--query", &query];
    Run::of(likes.likectl(&import)).await.exits(0);
    let export = likectl(&likes, "export post.like").await.exits(0).stdout;
    assert_eq!(export, format!("item,user,at\n1,赞\\,{at}\n2,赞,{at}\n"));
    like_reaches_postgres(&likes, 3).await;
    likectl(&likes, "verify").await.exits(0);
}
