//! Likes and feed pages through like-client on one thread, beside the bare generator.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use like_client::{Client, Edge, Feed, wire::Page};
use like_testkit::Servers;

use crate::input::{Requests, Route, Stock, Traffic};
use crate::load::{Exchange, History};
use crate::site::{Layout, Site};
use crate::usage::thread_cpu;

pub async fn run(seconds: u64) -> Result<()> {
    let (mut servers, duration) = (Servers::start().await?, Duration::from_secs(seconds));
    let (items, top) = (5000, 10_000);
    let mut site = Site::product(&mut servers, &Layout::with_ledger(Stock { items, top })).await?;
    site.make_resident(items, 0).await?;
    let client = Client::new(site.api().url(), &site.app.token)?;
    for mut traffic in [Traffic::default(), Traffic::pages(0.0)] {
        traffic.ranks = (1, items);
        for tasks in [1, 64] {
            println!("\n{:?}, {tasks} at a time:\n", traffic.route);
            for caller in ["generator", "like-client"] {
                let requests = site.requests(traffic);
                let history = match caller {
                    "generator" => site.load(tasks, duration).start(requests).await?,
                    _ => send(&client, requests, tasks, duration).await?,
                };
                site.check(&history).await?;
                let cpu = history.generator_cpu * 1e6 / history.exchanges.len() as f64;
                println!("- {caller}: {history}; {cpu:.1} µs of its CPU a call");
            }
        }
    }
    site.remove().await
}

async fn send(
    client: &Client,
    requests: Requests,
    tasks: usize,
    duration: Duration,
) -> Result<History> {
    let (end, cpu_before) = (Instant::now() + duration, thread_cpu());
    let (requests, history) = (RefCell::new(requests), RefCell::new(History::new(32)));
    let next = || (Instant::now() < end).then(|| requests.borrow_mut().next())?;
    let caller = async || {
        while let Some(request) = next() {
            let (edge, sent) = (request.edges[0], Instant::now());
            let (mut like, mut page) = (None, None);
            if request.route == Route::Like {
                let edge = Edge::new("post", edge.item, "like", edge.user);
                like = Some(client.toggle(&edge, true).await?);
            } else {
                let feed = Feed::new("post", request.edges.iter().map(|edge| edge.item));
                page = Some(client.feed(&feed.user(edge.user)).await?);
            }
            let exchange = Exchange::new(&request, sent, Instant::now(), false);
            let mut history = history.borrow_mut();
            // Only a reply that will be sampled is turned back into JSON.
            let body = match page {
                _ if !history.wants_sample() => Vec::new(),
                Some(items) => serde_json::to_vec(&Page { items })?,
                None => serde_json::to_vec(&like)?,
            };
            history.record(&request, exchange, &body)?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..tasks).map(|_| caller())).await?;
    history.borrow_mut().generator_cpu = thread_cpu() - cpu_before;
    Ok(history.into_inner())
}
