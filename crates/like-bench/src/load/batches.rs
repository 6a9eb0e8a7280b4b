//! Likes through `/v1/batch`, in a closed loop or an open one.
//!
//! The open loop sends on a fixed schedule whatever comes back, on as many connections as that
//! takes. A request's time runs from when it was due, so a generator that falls behind hides nothing.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::Value;

use super::{Connection, Edge, Endpoint, Exchange, History, Request};

pub const BATCH: usize = 100;

#[derive(Clone, Copy)]
pub enum Pace {
    /// This many requests are in flight.
    Closed(usize),
    /// This many requests a second.
    Open(f64),
}

pub struct Batches {
    /// One exchange for each request.
    pub requests: History,
    /// One for each like of a request that was not refused whole. The others must not happen.
    pub likes: History,
}

async fn send(
    endpoint: &Endpoint,
    connection: Option<Connection>,
    edges: Vec<Edge>,
    due: Instant,
) -> Result<(Connection, Exchange, Vec<Exchange>)> {
    let mut connection = match connection {
        Some(connection) => connection,
        None => Connection::open(endpoint).await?,
    };
    let (mut body, mut number) = (Vec::with_capacity(BATCH * 80), itoa::Buffer::new());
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
    Ok((connection, request, taken.enumerate().map(like).collect()))
}

pub async fn send_batches(
    endpoint: &Endpoint,
    pace: Pace,
    duration: Duration,
    likes: impl Iterator<Item = Request>,
) -> Result<Batches> {
    let mut edges = likes.filter_map(|like| like.edge());
    let [mut requests, mut likes] = [1, 1].map(History::starting_now);
    let (started, end) = (requests.started, requests.started + duration);
    let (mut idle, mut flying, mut sent) = (Vec::new(), FuturesUnordered::new(), 0);
    loop {
        let due = match pace {
            Pace::Closed(most) => (flying.len() < most).then(Instant::now),
            Pace::Open(rate) => Some(started + Duration::from_secs_f64(f64::from(sent) / rate)),
        };
        let due = due.filter(|due| *due < end);
        let wait = async || {
            // A timer takes up to a millisecond even when it is due.
            if due? > Instant::now() {
                tokio::time::sleep_until(due?.into()).await;
            }
            due
        };
        tokio::select! {
            // A reply frees a connection for the next request.
            biased;
            Some(answered) = flying.next() => {
                let (connection, request, of_likes): (_, _, Vec<_>) = answered?;
                idle.push(connection);
                requests.exchanges.push(request);
                likes.exchanges.extend(of_likes);
            }
            Some(due) = wait() => {
                flying.push(send(endpoint, idle.pop(), edges.by_ref().take(BATCH).collect(), due));
                sent += 1;
            }
            else => return Ok(Batches { requests, likes }),
        }
    }
}
