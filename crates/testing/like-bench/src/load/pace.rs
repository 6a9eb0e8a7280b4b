//! When requests are sent: in a closed loop, or in an open one.
//!
//! The open loop sends on a fixed schedule whatever comes back. A request's time runs from when it
//! was due, so a generator that falls behind hides nothing. That adds up to a millisecond, which is
//! the step of its timer.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::{Connection, Endpoint, GRACE, Ids};

/// What is still unsent this long after the end of its schedule is left out.
const OVERTIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Pace {
    /// This many requests are in flight.
    Closed(usize),
    /// This many requests a second.
    Open(f64),
}

pub struct Schedule<'a> {
    pub endpoint: &'a Endpoint,
    pub pace: Pace,
    /// Sending stops after this long, or earlier if the requests run out.
    pub duration: Duration,
    /// A request that is due waits while this many are in flight.
    pub connections: usize,
}

impl Schedule<'_> {
    /// Gives `send` each request when it is due, and `note` what came of it. Takes from `requests`
    /// only what it sends.
    pub async fn run<R, T>(
        &self,
        mut requests: impl Iterator<Item = R>,
        send: impl AsyncFn(&mut Connection, R, Instant) -> Result<T>,
        mut note: impl FnMut(T),
    ) -> Result<()> {
        let call = async |idle: Option<Connection>, request, due| {
            let mut connection = match idle.filter(|idle| !idle.is_spent) {
                Some(connection) => connection,
                None => Connection::open(self.endpoint, Ids::Int, None).await?,
            };
            let outcome = send(&mut connection, request, due).await?;
            anyhow::Ok((connection, outcome))
        };
        // Connections take turns, so that the service closes none for being idle.
        let (mut idle, mut flying) = (VecDeque::new(), FuturesUnordered::new());
        let (started, mut sent, mut has_more) = (Instant::now(), 0, true);
        let all = async {
            loop {
                let due = self.next(started, sent, flying.len());
                tokio::select! {
                    // A reply frees a connection for the next request.
                    biased;
                    Some(answered) = flying.next() => {
                        let (connection, outcome) = answered?;
                        idle.push_back(connection);
                        note(outcome);
                    }
                    Some(due) = wait_until(due), if has_more => match requests.next() {
                        Some(request) => {
                            flying.push(call(idle.pop_front(), request, due));
                            sent += 1;
                        }
                        None => has_more = false,
                    },
                    else => return Ok(()),
                }
            }
        };
        // Tokio's budget would make every call yield once the first hundred had been served.
        let all = tokio::time::timeout(self.duration + GRACE, tokio::task::unconstrained(all));
        all.await.context("a request was never answered")?
    }

    /// When the next request is due, if there is time and room for it.
    fn next(&self, started: Instant, sent: u32, flying: usize) -> Option<Instant> {
        let (now, end) = (Instant::now(), started + self.duration);
        let due = match self.pace {
            Pace::Closed(most) => (flying < most).then_some(now)?,
            Pace::Open(rate) => started + Duration::from_secs_f64(f64::from(sent) / rate),
        };
        (flying < self.connections && due < end && now < end + OVERTIME).then_some(due)
    }
}

async fn wait_until(due: Option<Instant>) -> Option<Instant> {
    // A timer takes up to a millisecond even when it is due.
    if due? > Instant::now() {
        tokio::time::sleep_until(due?.into()).await;
    }
    due
}
