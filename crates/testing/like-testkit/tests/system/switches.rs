//! The fault switches do what they say. If one did not, the tests that use it would prove nothing.

use std::net::SocketAddr;
use std::time::Duration;

use like_testkit::{Postgres, Program, Proxy, RabbitMq, Redis, Server, Subscriber};
use nix::sys::signal::kill;
use nix::unistd::Pid;
use sqlx::{Connection, PgConnection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

/// How long to listen for an answer that must not come.
const MOMENT: Duration = Duration::from_millis(200);

async fn ping(address: SocketAddr) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(b"PING\r\n").await.unwrap();
    stream
}

async fn pong(stream: &mut TcpStream) {
    let mut answer = [0; 7];
    stream.read_exact(&mut answer).await.unwrap();
    assert_eq!(&answer, b"+PONG\r\n");
}

async fn stop_leaves_nothing<P: Program>(server: &mut Server<P>) {
    let main = Pid::from_raw(server.pid().unwrap().cast_signed());
    server.stop().await.unwrap();
    assert!(kill(main, None).is_err());
    assert!(server.pids().unwrap().is_empty());
}

#[tokio::test]
async fn postgres_freezes_when_paused_survives_a_kill_and_forgets_when_wiped() {
    let mut postgres = Postgres::start().await.unwrap();
    let url = postgres.url();
    let run = async |sql| {
        let mut connection = PgConnection::connect(&url).await.unwrap();
        sqlx::raw_sql(sql).execute(&mut connection).await
    };
    run("CREATE TABLE kept ()").await.unwrap();

    let mut open = PgConnection::connect(&url).await.unwrap();
    postgres.pause().unwrap();
    let mut answer = Box::pin(open.ping());
    assert!(timeout(MOMENT, &mut answer).await.is_err());
    postgres.resume().unwrap();
    answer.await.unwrap();

    postgres.kill().await.unwrap();
    postgres.start_again().await.unwrap();
    run("TABLE kept").await.unwrap();
    postgres.wipe().await.unwrap();
    assert!(run("TABLE kept").await.is_err());
    stop_leaves_nothing(&mut postgres).await;
}

#[tokio::test]
async fn rabbitmq_forgets_its_queues_when_wiped() {
    let mut rabbitmq = RabbitMq::start().await.unwrap();
    drop(Subscriber::start(&rabbitmq.url(), "events", "#").await);
    assert!(
        rabbitmq
            .ctl(&["list_queues"])
            .await
            .unwrap()
            .contains("subscriber")
    );
    rabbitmq.wipe().await.unwrap();
    assert!(
        !rabbitmq
            .ctl(&["list_queues"])
            .await
            .unwrap()
            .contains("subscriber")
    );
    stop_leaves_nothing(&mut rabbitmq).await;
}

#[tokio::test]
async fn a_proxy_goes_silent_is_cut_and_moves_to_another_server() {
    let (mut first, second) = (Redis::start().await.unwrap(), Redis::start().await.unwrap());
    let mut proxy = Proxy::to(&first.url()).await.unwrap();

    proxy.silence();
    let mut stream = ping(proxy.address()).await;
    assert!(timeout(MOMENT, stream.read_u8()).await.is_err());
    proxy.restore().await.unwrap();
    pong(&mut stream).await;
    assert_eq!(proxy.bytes_from_server(), 7);

    proxy.cut().await;
    assert!(stream.read_u8().await.is_err());

    stop_leaves_nothing(&mut first).await;
    proxy.retarget(&second.url()).unwrap();
    proxy.restore().await.unwrap();
    pong(&mut ping(proxy.address()).await).await;
}

#[tokio::test]
async fn a_sentinel_names_its_primary() {
    let primary = Redis::start().await.unwrap();
    let config = format!("sentinel monitor main 127.0.0.1 {} 1\n", primary.port());
    let sentinel = Redis::start_sentinel(&config).await.unwrap();
    let question = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"];
    let (_, port): (String, u16) = sentinel.command(&question).await.unwrap();
    assert_eq!(port, primary.port());
}

#[test]
fn kept_logs_lie_outside_the_temporary_files_that_a_test_run_removes() {
    let kept = like_testkit::lasting_directory("likes-kept-").unwrap();
    std::fs::remove_dir(&kept).unwrap();
    assert!(!kept.starts_with(std::env::temp_dir()), "{kept:?}");
}
