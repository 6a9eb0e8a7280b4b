//! What a load sent, when, and what came back.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::input::{Edge, Request, Route};
use crate::report::Latency;

#[derive(Clone, Copy)]
pub struct Exchange {
    /// The edge that was written, and its new state. It is `None` for a read or a whole batch.
    pub write: Option<(Edge, bool)>,
    pub sent: Instant,
    pub answered: Instant,
    /// The reply was 503. A single write may have happened even so, but no part of a batch has.
    pub refused: bool,
}

impl Exchange {
    pub fn new(request: &Request, sent: Instant, answered: Instant, refused: bool) -> Self {
        let state = request.route.writes();
        let state = state.filter(|_| request.route != Route::Batch);
        Self {
            write: state.map(|state| (request.edges[0], state)),
            sent,
            answered,
            refused,
        }
    }

    pub fn took(&self) -> Duration {
        self.answered - self.sent
    }
}

/// A successful exchange that was kept whole, to be checked against the model.
pub struct Sample {
    pub exchange: Exchange,
    pub request: Request,
    pub body: Vec<u8>,
}

pub struct History {
    pub started: Instant,
    /// One for each request, in the order of the replies.
    pub exchanges: Vec<Exchange>,
    /// One for each like of a batch that was not refused as a whole.
    pub batched: Vec<Exchange>,
    pub samples: Vec<Sample>,
    /// In seconds.
    pub generator_cpu: f64,
    sample_every: usize,
}

impl History {
    pub fn new(sample_every: usize) -> Self {
        Self {
            started: Instant::now(),
            exchanges: Vec::new(),
            batched: Vec::new(),
            samples: Vec::new(),
            generator_cpu: 0.0,
            sample_every,
        }
    }

    pub fn wants_sample(&self) -> bool {
        self.exchanges.len().is_multiple_of(self.sample_every)
    }

    /// Returns whether the request, or any like in it, was refused.
    pub fn record(&mut self, request: &Request, exchange: Exchange, body: &[u8]) -> Result<bool> {
        let mut refused = exchange.refused;
        if request.route == Route::Batch && !refused {
            // Parsing every reply would take the generator longer than the service took to write it.
            let reply: Value = match str::from_utf8(body)?.contains("\"error\"") {
                true => serde_json::from_slice(body)?,
                false => Value::Null,
            };
            for (place, edge) in request.edges.iter().enumerate() {
                let (error, mut like) = (&reply["results"][place]["error"], exchange);
                like.write = Some((*edge, true));
                like.refused = !error.is_null();
                ensure!(!like.refused || error["status"] == 503, "{edge:?}: {error}");
                refused |= like.refused;
                self.batched.push(like);
            }
        }
        if !refused && self.wants_sample() {
            self.samples.push(Sample {
                exchange,
                request: request.clone(),
                body: body.to_vec(),
            });
        }
        self.exchanges.push(exchange);
        Ok(refused)
    }

    /// Each edge that was written, alone or in a batch, with its new state and its exchange.
    pub fn writes(&self) -> impl DoubleEndedIterator<Item = (Edge, bool, &Exchange)> {
        let all = self.exchanges.iter().chain(&self.batched);
        all.filter_map(|one| one.write.map(|(edge, state)| (edge, state, one)))
    }

    /// When the last reply came.
    pub fn ended(&self) -> Instant {
        let last = self.exchanges.last();
        last.map_or(self.started, |last| last.answered)
    }

    /// The requests, except that each like of a batch counts by itself.
    pub fn operations(&self) -> &[Exchange] {
        match self.batched.is_empty() {
            true => &self.exchanges,
            false => &self.batched,
        }
    }

    pub fn refusals(&self) -> usize {
        let all = self.exchanges.iter().chain(&self.batched);
        all.filter(|one| one.refused).count()
    }

    /// Successful operations a second, with the clock stopped at `end`.
    pub fn rate_until(&self, end: Instant) -> f64 {
        let successes = self.operations().iter().filter(|one| !one.refused);
        successes.count() as f64 / (end - self.started).as_secs_f64()
    }

    /// The latency of the requests that meet a condition.
    pub fn latency(&self, condition: impl Fn(&Exchange) -> bool) -> Latency {
        let chosen = self.exchanges.iter().filter(|one| condition(one));
        Latency::of(chosen.map(Exchange::took))
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rate, latency) = (self.rate_until(self.ended()), self.latency(|_| true));
        let (refusals, all) = (self.refusals(), self.exchanges.len());
        write!(f, "{rate:.0}/s, {latency}; {refusals} of {all} refused")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_like_of_a_batch_may_be_refused_but_may_not_fail() {
        let request = Request::new(Route::Batch, [Edge { item: 1, user: 7 }; 2]);
        let (mut history, now) = (History::new(1), Instant::now());
        let mut record = |status: u16| {
            let reply = format!(r#"{{"results":[{{}},{{"error":{{"status":{status}}}}}]}}"#);
            let exchange = Exchange::new(&request, now, now, false);
            history.record(&request, exchange, reply.as_bytes())
        };
        assert!(record(503).unwrap());
        assert!(record(400).is_err());
        assert!(!history.batched[0].refused && history.batched[1].refused);
    }
}
