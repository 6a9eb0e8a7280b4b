//! The load generator, which uses keep-alive connections on one thread.
//!
//! It shares the machine with what it measures, so it only writes requests and records what came
//! back. Percentiles and checks are worked out afterwards, from the [`History`].

mod connection;
mod history;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::watch;
use tokio::task::unconstrained;
use tokio::time::{sleep, sleep_until, timeout};

use crate::input::{Ids, Request, Requests, Route};
use crate::usage::thread_cpu;
use connection::Connection;
pub use history::{Exchange, History, Sample};

/// How long a connection rests after a refusal, as a caller would.
const BACK_OFF: Duration = Duration::from_millis(50);
/// A reply that is this late at the end of a run will never come.
const GRACE: Duration = Duration::from_secs(60);
/// An open loop leaves out what is still unsent this long after the end of its schedule.
const OVERTIME: Duration = Duration::from_secs(1);

/// What the generator does after a 503. Any other error always fails the run.
#[derive(Clone, Copy, PartialEq)]
pub enum OnRefusal {
    Fail,
    Continue,
    Retry,
}

pub struct Load {
    /// New connections go to each of these in turn, as through a load balancer.
    pub addresses: watch::Receiver<Vec<SocketAddr>>,
    pub connections_opened: Cell<usize>,
    pub ids: Ids,
    pub key: String,
    /// The JWTs of users 1, 2 and so on. A request whose user has none carries the key.
    pub tokens: Arc<[String]>,
    /// The most requests in flight.
    pub connections: usize,
    /// The requests a second of an open loop. Without it the loop is closed.
    pub rate: Option<f64>,
    /// Sending stops after this long, or earlier if the requests run out.
    pub duration: Duration,
    pub on_refusal: OnRefusal,
    /// One reply in this many is kept whole.
    pub sample_every: usize,
}

impl Load {
    /// Starts sending at once, on a thread of its own.
    pub fn start(self, requests: Requests) -> impl Future<Output = Result<History>> {
        let thread = tokio::task::spawn_blocking(move || {
            let history = RefCell::new(History::new(self.sample_every));
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_all().build()?;
            runtime.block_on(self.send(requests, &history))?;
            Ok(history.into_inner())
        });
        async { thread.await? }
    }

    /// Sends on the calling thread, so that a long run can empty `history` as it goes.
    pub async fn send(&self, requests: Requests, history: &RefCell<History>) -> Result<()> {
        let cpu_before = thread_cpu();
        let sending = async {
            match self.rate {
                None => self.closed_loop(requests, history).await,
                Some(rate) => self.open_loop(rate, requests, history).await,
            }
        };
        // Tokio's budget would make every caller yield once the first hundred had been served.
        let sent = timeout(self.duration + GRACE, unconstrained(sending)).await;
        history.borrow_mut().generator_cpu = thread_cpu() - cpu_before;
        sent.context("a request was never answered")?
    }

    async fn closed_loop(&self, requests: Requests, history: &RefCell<History>) -> Result<()> {
        let mut connections = Vec::new();
        for _ in 0..self.connections {
            connections.push(self.connect().await?);
        }
        let (requests, started) = (RefCell::new(requests), Instant::now());
        history.borrow_mut().started = started;
        let next = || {
            let now = Some(Instant::now()).filter(|now| *now < started + self.duration)?;
            Some((requests.borrow_mut().next()?, now))
        };
        let caller = async |mut connection| {
            while let Some((request, now)) = next() {
                self.call(&mut connection, &request, now, history).await?;
            }
            anyhow::Ok(())
        };
        let callers: FuturesUnordered<_> = connections.into_iter().map(caller).collect();
        callers.try_collect().await
    }

    /// Sends on a fixed schedule whatever comes back. A request is timed from when it was due, so
    /// a generator that falls behind hides nothing. Its timer adds up to a millisecond.
    async fn open_loop(
        &self,
        rate: f64,
        mut all: Requests,
        history: &RefCell<History>,
    ) -> Result<()> {
        let call = async |idle: Option<Connection>, request: Request, due| {
            let mut connection = match idle {
                Some(connection) => connection,
                None => self.connect().await?,
            };
            self.call(&mut connection, &request, due, history).await?;
            anyhow::Ok(connection)
        };
        // Connections take turns, so that the service closes none for being idle.
        let (mut idle, mut in_flight) = (VecDeque::new(), FuturesUnordered::new());
        let (started, mut sent, mut has_more) = (Instant::now(), 0.0, true);
        loop {
            let due = started + Duration::from_secs_f64(sent / rate);
            has_more &= due < started + self.duration;
            has_more &= started.elapsed() < self.duration + OVERTIME;
            let is_due = async {
                if due > Instant::now() {
                    sleep_until(due.into()).await;
                }
            };
            let may_send = has_more && in_flight.len() < self.connections;
            tokio::select! {
                biased;
                Some(connection) = in_flight.next() => idle.push_back(connection?),
                () = is_due, if may_send => {
                    let request = all.next();
                    has_more = request.is_some();
                    sent += 1.0;
                    in_flight.extend(request.map(|request| call(idle.pop_front(), request, due)));
                }
                else => return Ok(()),
            }
        }
    }

    async fn connect(&self) -> Result<Connection> {
        let addresses = self.addresses.borrow().clone();
        let turn = self.connections_opened.get();
        self.connections_opened.set(turn + 1);
        Connection::open(addresses[turn % addresses.len()]).await
    }

    async fn call(
        &self,
        connection: &mut Connection,
        request: &Request,
        due: Instant,
        history: &RefCell<History>,
    ) -> Result<()> {
        let token = self.tokens.get(request.edges[0].user as usize - 1);
        let token = token.unwrap_or(&self.key);
        let starts_job = request.route == Route::EraseItem;
        let success = if starts_job { 202 } else { 200 };
        loop {
            if connection.is_closed {
                *connection = self.connect().await?;
            }
            let reply = connection.send(request, self.ids, token).await;
            let (status, body) = reply.with_context(|| format!("no reply to {request:?}"))?;
            let exchange = Exchange::new(request, due, Instant::now(), status == 503);
            let refused = history.borrow_mut().record(request, exchange, body)?;
            let is_allowed = match refused {
                true => self.on_refusal != OnRefusal::Fail,
                false => status == success,
            };
            let text = || String::from_utf8_lossy(body);
            ensure!(is_allowed, "{request:?} got {status}: {}", text());
            let retries = refused && self.on_refusal == OnRefusal::Retry;
            if retries || refused && self.rate.is_none() {
                sleep(BACK_OFF).await;
            }
            if !retries {
                return Ok(());
            }
        }
    }
}
