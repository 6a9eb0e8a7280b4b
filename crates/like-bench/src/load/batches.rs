//! Likes through `/v1/batch`.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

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
    let (mut body, mut number) = (Vec::with_capacity(edges.len() * 80), itoa::Buffer::new());
    body.write_all(br#"{"writes":["#)?;
    for edge in &edges {
        body.write_all(br#"{"kind":"post","action":"like","active":true,"item":"#)?;
        body.write_all(number.format(edge.item).as_bytes())?;
        body.write_all(br#","user":"#)?;
        body.write_all(number.format(edge.user).as_bytes())?;
        body.write_all(b"},")?;
    }
    body.pop();
    body.write_all(b"]}")?;
    let (status, reply) = connection.post("/v1/batch", &body).await?;
    let reply = str::from_utf8(reply)?;
    ensure!(matches!(status, 200 | 503), "{status}: {reply}");
    let request = Exchange {
        edge: None,
        sent: due,
        answered: Instant::now(),
        refused: status == 503,
    };
    let results: Value = match reply.contains("\"error\"") {
        true => serde_json::from_str(reply)?,
        false => Value::Null,
    };
    let like = |(place, edge): (usize, Edge)| Exchange {
        edge: Some(edge),
        refused: results["results"][place]["error"].is_object(),
        ..request
    };
    let taken = edges.into_iter().take_while(|_| !request.refused);
    Ok((request, taken.enumerate().map(like).collect()))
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
