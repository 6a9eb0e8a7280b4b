//! The load generator: a closed loop over keep-alive connections, on one thread.
//!
//! It shares the machine with what it measures, so it only writes requests and notes what came
//! back. Percentiles and checks are worked out afterwards, from the [`History`].

mod batches;
mod connection;
mod history;
mod ids;
mod pace;
mod request;
mod steady;
mod traffic;

use std::cell::RefCell;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use rand::seq::IndexedRandom;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::usage;
pub use batches::{BATCH, Batches, send_batches};
use connection::Connection;
pub use history::{Exchange, History, Latency, Sample};
pub use ids::Ids;
pub use pace::Pace;
pub use request::{Edge, List, Request};
pub use steady::{CONNECTIONS, Liked, send_likes};
pub use traffic::{Draws, ITEMS, PAGE, Traffic, USERS, item_of_rank};

/// How long a connection rests after a refusal, as a caller would.
const BACK_OFF: Duration = Duration::from_millis(50);
/// A reply that is this late at the end of a run will never come.
const GRACE: Duration = Duration::from_secs(60);

/// Where a service listens, and the key that it takes.
#[derive(Clone)]
pub struct Endpoint {
    pub address: SocketAddr,
    pub token: String,
}

/// The JWTs of users 1, 2 and so on.
pub type Tokens = Arc<[String]>;

pub struct Load {
    pub endpoint: Endpoint,
    pub ids: Ids,
    /// With these, a request has its user's token in place of the key.
    pub tokens: Option<Tokens>,
    /// A new connection goes to any of these, as through a load balancer, if there is one.
    pub balancer: Option<watch::Receiver<Vec<SocketAddr>>>,
    pub connections: usize,
    /// Sending stops after this long, or earlier if the requests run out.
    pub duration: Duration,
    /// Whether a 503 is noted. Otherwise it fails the run, as any other error does.
    pub allow_refusals: bool,
    /// One reply in this many is kept whole, to be checked against the model.
    pub sample_every: usize,
}

/// A load that is being sent.
pub struct Running(JoinHandle<Result<History>>);

impl Running {
    pub async fn finish(self) -> Result<History> {
        self.0.await?
    }
}

impl Load {
    pub fn new(endpoint: Endpoint, connections: usize, duration: Duration) -> Self {
        Self {
            endpoint,
            ids: Ids::Int,
            tokens: None,
            balancer: None,
            connections,
            duration,
            allow_refusals: false,
            sample_every: 32,
        }
    }

    pub fn start(self, requests: impl Iterator<Item = Request> + Send + 'static) -> Running {
        Running(tokio::task::spawn_blocking(move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            runtime.block_on(async {
                tokio::time::timeout(self.duration + GRACE, self.send(requests))
                    .await
                    .context("a request was never answered")?
            })
        }))
    }

    pub async fn run(
        self,
        requests: impl Iterator<Item = Request> + Send + 'static,
    ) -> Result<History> {
        self.start(requests).finish().await
    }

    async fn send(&self, requests: impl Iterator<Item = Request>) -> Result<History> {
        let mut connections = Vec::new();
        for _ in 0..self.connections {
            connections.push(self.connect().await?);
        }
        let cpu_before = usage::thread_cpu();
        let requests = RefCell::new(requests);
        let history = RefCell::new(History::starting_now(self.sample_every));
        let callers: FuturesUnordered<_> = connections
            .into_iter()
            .map(|connection| self.call(connection, &requests, &history))
            .collect();
        // Tokio's budget would make every caller yield once the first hundred had been served.
        tokio::task::unconstrained(callers.try_collect::<()>()).await?;
        let mut history = history.into_inner();
        history.generator_cpu = usage::thread_cpu() - cpu_before;
        Ok(history)
    }

    async fn connect(&self) -> Result<Connection> {
        let mut endpoint = self.endpoint.clone();
        if let Some(balancer) = &self.balancer {
            let chosen = balancer.borrow().choose(&mut rand::rng()).copied();
            endpoint.address = chosen.context("no instance is in rotation")?;
        }
        Connection::open(&endpoint, self.ids, self.tokens.clone()).await
    }

    async fn call(
        &self,
        mut connection: Connection,
        requests: &RefCell<impl Iterator<Item = Request>>,
        history: &RefCell<History>,
    ) -> Result<()> {
        let end = history.borrow().started + self.duration;
        loop {
            let sent = Instant::now();
            if sent >= end {
                return Ok(());
            }
            let Some(request) = requests.borrow_mut().next() else {
                return Ok(());
            };
            if connection.is_spent {
                connection = self.connect().await?;
            }
            let (status, body) = connection
                .send(&request)
                .await
                .with_context(|| format!("no reply to {request:?}"))?;
            let mut exchange = Exchange {
                edge: request.edge(),
                sent,
                answered: Instant::now(),
                refused: status == 503,
            };
            let likes = history::likes_of_batch(&request, exchange, body)?;
            exchange.refused |= likes.iter().any(|like| like.refused);
            ensure!(
                match exchange.refused {
                    true => self.allow_refusals,
                    false => status == request.success(),
                },
                "{request:?} was answered {status}: {}",
                String::from_utf8_lossy(body)
            );
            history.borrow_mut().batched.extend(likes);
            history.borrow_mut().note(exchange, request, body);
            if exchange.refused {
                tokio::time::sleep(BACK_OFF).await;
            }
        }
    }
}
