//! Likes and feed pages through like-client, beside the bare generator.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use clap::{Args, value_parser};
use like_client::{Client, Feed, wire::Page};
use serde::Serialize;
use tokio::task::JoinSet;

use crate::load::{Exchange, History, Latency, Request, Traffic};
use crate::markdown::{grouped, judge, millis, row, table};
use crate::scale::Scene;
use crate::stock::Stock;
use crate::usage::thread_cpu;

/// Few enough items for all to be resident, so that neither caller waits for a load.
const STOCK: Stock = Stock {
    items: 5000,
    top: 10_000,
};
/// The client's microseconds of CPU for a call.
const CPU_LIMIT: f64 = 50.0;
const SAMPLE_EVERY: usize = 32;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// Seconds of load in each run
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u64).range(1..=60))]
    seconds: u64,
}

pub async fn run(options: Options) -> Result<()> {
    let mut scene = Scene::start(STOCK).await?;
    let outcome = measure(&mut scene, Duration::from_secs(options.seconds)).await;
    outcome.inspect_err(|_| scene.product.print_logs())
}

async fn measure(scene: &mut Scene, duration: Duration) -> Result<()> {
    let again = STOCK.first_likes().map(Request::Like);
    let warm_up = scene.send_each(again.collect()).await?;
    scene.check(&[&warm_up]).await?;
    let endpoint = &scene.product.endpoint;
    let client = Client::new(&format!("http://{}", endpoint.address), &endpoint.token)?;
    println!(
        "\n## like-client\n\nEach caller has one thread, and runs for {duration:?} on resident \
         items (Zipf). The generator parses no reply. Rates are of replies."
    );
    table(&[
        "Calls",
        "Caller",
        "A second",
        "p50, ms",
        "p99, ms",
        "Its CPU a call, µs",
    ]);
    let mut dearest = 0.0_f64;
    for (calls, pages) in [("likes", 0.0), ("feed pages of 20", 1.0)] {
        let ranks = (1, STOCK.items);
        let traffic = Traffic { ranks, pages };
        for tasks in [1, 64] {
            let calls = format!("{calls}, {tasks} at a time");
            let bare = scene.send(traffic, tasks, duration).finish().await?;
            scene.check(&[&bare]).await?;
            print(&calls, "generator", &bare)?;
            let history = send(&client, scene.requests(traffic), tasks, duration).await?;
            scene.check(&[&history]).await?;
            dearest = dearest.max(print(&calls, "like-client", &history)?);
        }
    }
    println!();
    let claim = format!("a call takes the client up to {dearest:.0} µs of CPU");
    let claim = format!("{claim} (at most {CPU_LIMIT})");
    judge(dearest <= CPU_LIMIT, &claim);
    Ok(())
}

/// Returns the caller's microseconds of CPU for a call.
fn print(calls: &str, caller: &str, history: &History) -> Result<f64> {
    let latency = Latency::of(&history.exchanges).context("nothing was sent")?;
    let cpu = history.generator_cpu * 1e6 / history.exchanges.len() as f64;
    row(&[
        calls,
        caller,
        &grouped(history.rate_until(history.ended())),
        &format!("{:.3}", millis(latency.p50)),
        &format!("{:.3}", millis(latency.p99)),
        &format!("{cpu:.1}"),
    ]);
    Ok(cpu)
}

async fn send(
    client: &Client,
    requests: impl Iterator<Item = Request> + Send + 'static,
    tasks: usize,
    duration: Duration,
) -> Result<History> {
    let (end, cpu_before) = (Instant::now() + duration, thread_cpu());
    let shared = Arc::new(Mutex::new((requests, History::starting_now(SAMPLE_EVERY))));
    let mut callers = JoinSet::new();
    for _ in 0..tasks {
        let (client, shared) = (client.clone(), shared.clone());
        callers.spawn(async move {
            let lock = || shared.lock().map_err(|_| anyhow!("a task has failed"));
            while Instant::now() < end {
                let request = lock()?.0.next().context("the requests ran out")?;
                let sent = Instant::now();
                let reply = call(&client, &request).await?;
                note(&mut lock()?.1, request, sent, &reply)?;
            }
            anyhow::Ok(())
        });
    }
    callers
        .join_all()
        .await
        .into_iter()
        .try_for_each(|outcome| outcome)?;
    let shared = Arc::into_inner(shared).and_then(|shared| shared.into_inner().ok());
    let (_, mut history) = shared.context("a task has failed")?;
    history.generator_cpu = thread_cpu() - cpu_before;
    Ok(history)
}

#[derive(Serialize)]
#[serde(untagged)]
enum Reply {
    Like(like_client::wire::Written),
    Page(Page),
}

async fn call(client: &Client, request: &Request) -> Result<Reply> {
    Ok(match request {
        Request::Like(edge) => {
            let edge = like_client::Edge::new("post", edge.item, "like", edge.user);
            Reply::Like(client.toggle(&edge, true).await?)
        }
        Request::Page { items, user } => {
            let items = client.feed(&Feed::new("post", items).user(user)).await?;
            Reply::Page(Page { items })
        }
        other => bail!("{other:?} is no part of this measurement"),
    })
}

/// Only a reply that will be sampled is turned back into JSON, for the model to check.
fn note(history: &mut History, request: Request, sent: Instant, reply: &Reply) -> Result<()> {
    let exchange = Exchange {
        edge: request.edge(),
        sent,
        answered: Instant::now(),
        refused: false,
    };
    match history.exchanges.len().is_multiple_of(SAMPLE_EVERY) {
        true => history.note(exchange, request, &serde_json::to_vec(reply)?),
        false => history.exchanges.push(exchange),
    }
    Ok(())
}
