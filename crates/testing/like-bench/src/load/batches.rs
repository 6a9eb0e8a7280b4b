//! Likes through `/v1/batch`.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::history::likes_of_batch;
use super::pace::Schedule;
use super::{Connection, Edge, Endpoint, Exchange, History, Pace, Request};
use crate::usage::thread_cpu;

pub const BATCH: usize = 100;

pub struct Batches {
    /// One exchange for each request.
    pub requests: History,
    /// One for each like of a request that was not refused whole. The others must not happen.
    pub likes: History,
}

async fn send(
    connection: &mut Connection,
    edges: Vec<Edge>,
    due: Instant,
) -> Result<(Exchange, Vec<Exchange>)> {
    let batch = Request::Batch(edges);
    let (status, reply) = connection.send(&batch).await?;
    let text = || String::from_utf8_lossy(reply);
    ensure!(matches!(status, 200 | 503), "{status}: {}", text());
    let request = Exchange {
        edge: None,
        sent: due,
        answered: Instant::now(),
        refused: status == 503,
    };
    let likes = match request.refused {
        true => Vec::new(),
        false => likes_of_batch(&batch, request, reply)?,
    };
    Ok((request, likes))
}

pub async fn send_batches(
    endpoint: &Endpoint,
    size: usize,
    pace: Pace,
    duration: Duration,
    likes: impl Iterator<Item = Request>,
) -> Result<Batches> {
    let mut edges = likes.filter_map(|like| like.edge());
    let batches = std::iter::repeat_with(|| edges.by_ref().take(size).collect());
    let [mut requests, mut likes] = [1, 1].map(History::starting_now);
    let schedule = Schedule {
        endpoint,
        pace,
        duration,
        connections: usize::MAX,
    };
    let note = |(request, of_likes)| {
        requests.exchanges.push(request);
        likes.exchanges.extend(of_likes);
    };
    let cpu_before = thread_cpu();
    schedule.run(batches, send, note).await?;
    likes.generator_cpu = thread_cpu() - cpu_before;
    Ok(Batches { requests, likes })
}
