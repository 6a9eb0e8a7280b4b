//! What a load sent, when, and what came back.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Edge, Request};

#[derive(Clone, Copy, Debug)]
pub struct Exchange {
    /// What was written; `None` for a read or a batch.
    pub edge: Option<Edge>,
    pub sent: Instant,
    pub answered: Instant,
    /// Answered 503, so a like may or may not have happened.
    pub refused: bool,
}

impl Exchange {
    pub fn took(&self) -> Duration {
        self.answered - self.sent
    }
}

/// An exchange for each like of a batch, and none for any other request.
pub fn likes_of_batch(request: &Request, batch: Exchange, reply: &[u8]) -> Result<Vec<Exchange>> {
    let Request::Batch(edges) = request else {
        return Ok(Vec::new());
    };
    // Parsing every reply would take the generator longer than it took the service to write it.
    let reply: Value = match str::from_utf8(reply)?.contains("\"error\"") {
        true => serde_json::from_slice(reply)?,
        false => Value::Null,
    };
    let like = |(place, edge): (usize, &Edge)| {
        let error = &reply["results"][place]["error"];
        ensure!(
            error.is_null() || error["status"] == 503,
            "{edge:?}: {error}"
        );
        Ok(Exchange {
            edge: Some(*edge),
            refused: batch.refused || !error.is_null(),
            ..batch
        })
    };
    edges.iter().enumerate().map(like).collect()
}

/// A successful exchange that was kept whole.
pub struct Sample {
    pub exchange: Exchange,
    pub request: Request,
    pub body: Vec<u8>,
}

pub struct History {
    pub started: Instant,
    /// In the order of their replies.
    pub exchanges: Vec<Exchange>,
    /// One for each like of a batch.
    pub batched: Vec<Exchange>,
    pub samples: Vec<Sample>,
    /// The body of the first 503.
    pub first_refusal: Option<String>,
    /// In seconds.
    pub generator_cpu: f64,
    sample_every: usize,
}

impl History {
    pub fn starting_now(sample_every: usize) -> Self {
        Self {
            started: Instant::now(),
            exchanges: Vec::new(),
            batched: Vec::new(),
            samples: Vec::new(),
            first_refusal: None,
            generator_cpu: 0.0,
            sample_every,
        }
    }

    pub fn note(&mut self, exchange: Exchange, request: Request, body: &[u8]) {
        if exchange.refused {
            self.first_refusal
                .get_or_insert_with(|| String::from_utf8_lossy(body).into_owned());
        } else if self.exchanges.len().is_multiple_of(self.sample_every) {
            self.samples.push(Sample {
                exchange,
                request,
                body: body.to_vec(),
            });
        }
        self.exchanges.push(exchange);
    }

    pub fn check_samples(&self, check: impl Fn(&Sample) -> Result<()>) -> Result<()> {
        self.samples.iter().try_for_each(|sample| {
            check(sample).with_context(|| {
                let body = String::from_utf8_lossy(&sample.body);
                format!("wrong reply to {:?}: {body}", sample.request)
            })
        })
    }

    /// Each edge that was written, alone or in a batch, with its exchange.
    pub fn writes(&self) -> impl DoubleEndedIterator<Item = (Edge, &Exchange)> {
        let all = self.exchanges.iter().chain(&self.batched);
        all.filter_map(|exchange| Some((exchange.edge?, exchange)))
    }

    /// When the last reply came.
    pub fn ended(&self) -> Instant {
        self.exchanges
            .last()
            .map_or(self.started, |last| last.answered)
    }

    pub fn refusals(&self) -> usize {
        self.exchanges.iter().filter(|one| one.refused).count()
    }

    /// Successful requests a second, with the clock stopped at `end`.
    pub fn rate_until(&self, end: Instant) -> f64 {
        (self.exchanges.len() - self.refusals()) as f64 / (end - self.started).as_secs_f64()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Latency {
    pub p50: Duration,
    pub p99: Duration,
    pub max: Duration,
}

impl Latency {
    /// Nearest-rank percentiles; `None` of no exchanges.
    pub fn of<'a>(exchanges: impl IntoIterator<Item = &'a Exchange>) -> Option<Self> {
        let mut times: Vec<Duration> = exchanges.into_iter().map(Exchange::took).collect();
        times.sort_unstable();
        let max = *times.last()?;
        let percentile = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
        Some(Self {
            p50: percentile(50),
            p99: percentile(99),
            max,
        })
    }
}

impl fmt::Display for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { p50, p99, max } = self;
        write!(f, "p50 {p50:.2?}, p99 {p99:.2?}, longest {max:.2?}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_like_of_a_batch_may_be_refused_but_may_not_fail() {
        let request = Request::Batch(vec![Edge { item: 1, user: 7 }; 2]);
        let batch = Exchange {
            edge: None,
            sent: Instant::now(),
            answered: Instant::now(),
            refused: false,
        };
        let likes = |status: u16| {
            let reply = format!(r#"{{"results":[{{}},{{"error":{{"status":{status}}}}}]}}"#);
            likes_of_batch(&request, batch, reply.as_bytes())
        };
        let refused: Vec<bool> = likes(503).unwrap().iter().map(|one| one.refused).collect();
        assert_eq!(refused, [false, true]);
        assert!(likes(400).is_err());
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let sent = Instant::now();
        let exchanges: Vec<_> = (1..=200)
            .rev()
            .map(|millis| Exchange {
                edge: None,
                sent,
                answered: sent + Duration::from_millis(millis),
                refused: false,
            })
            .collect();
        let [p50, p99, max] = [100, 198, 200].map(Duration::from_millis);
        assert_eq!(Latency::of(&exchanges), Some(Latency { p50, p99, max }));
        assert_eq!(Latency::of(&[]), None);
    }
}
