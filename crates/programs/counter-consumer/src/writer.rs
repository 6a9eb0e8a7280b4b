//! Applies messages to the ledger in transactions that Postgres can finish in time.

use std::time::{Duration, Instant};

use like_core::{Body, Entry, Message, Origin};
use like_ledger::{BatchSize, LedgerError, LedgerWriter};
use like_runtime::telemetry::Task;

use crate::metrics::METRICS;

const FIRST_WRITES: usize = 1000;
/// More than a batch of messages can hold.
const MOST_WRITES: usize = 1 << 20;
const TARGET: Duration = Duration::from_secs(4);
const STATEMENT_LIMIT: Duration = Duration::from_secs(10);
const LONGEST_STATEMENT_LIMIT: Duration = Duration::from_secs(20 * 60);

pub struct BatchWriter {
    pub ledger: LedgerWriter,
    task: Task,
    writes: BatchSize,
    statement_limit: Duration,
}

impl BatchWriter {
    pub fn new(ledger: LedgerWriter) -> Self {
        Self {
            ledger,
            task: Task::on_demand("ledger", "applying writes to the ledger (database_url)"),
            writes: BatchSize::new(FIRST_WRITES, MOST_WRITES, TARGET),
            statement_limit: STATEMENT_LIMIT,
        }
    }

    /// Applies as much of the front of `messages` as fits in one transaction, and removes it.
    pub async fn apply_some(&mut self, messages: &mut Vec<Message>) -> Result<(), LedgerError> {
        let fitting = split_to_fit(messages, self.writes.get());
        let part = &messages[..fitting];
        let writes = part.iter().map(|message| entries(message).len()).sum();
        let started = Instant::now();
        let apply = self.ledger.apply(part, self.statement_limit);
        let result = self.task.attempt(self.writes.measure(writes, apply)).await;
        match &result {
            Ok(()) => {
                (METRICS.commit_seconds).observe(started.elapsed().as_secs_f64());
                METRICS.messages.observe(fitting as f64);
                messages.drain(..fitting);
                self.statement_limit = STATEMENT_LIMIT;
            }
            // A single write can be slow, such as the reset of a large tally. It gets more time.
            Err(error) if error.is_statement_timeout() && self.writes.get() == 1 => {
                self.statement_limit = LONGEST_STATEMENT_LIMIT.min(2 * self.statement_limit);
            }
            Err(_) => {}
        }
        result
    }
}

fn entries(message: &Message) -> &[Entry] {
    match &message.body {
        Body::Log { entries, .. } => entries,
        Body::Close | Body::Open { .. } => &[],
    }
}

/// Returns how many of the first messages hold at most `limit` writes. If the very first has more,
/// it is split in two.
fn split_to_fit(messages: &mut Vec<Message>, limit: usize) -> usize {
    let mut writes = 0;
    let fits = |message: &&Message| {
        writes += entries(message).len();
        writes <= limit
    };
    let fitting = messages.iter().take_while(fits).count();
    if fitting > 0 {
        return fitting;
    }
    let Some(Message {
        partition,
        epoch,
        body: Body::Log {
            run,
            first,
            entries,
        },
    }) = messages.first_mut()
    else {
        return 0;
    };
    let cut = split_index(entries, limit);
    let rest = Message {
        partition: *partition,
        epoch: *epoch,
        body: Body::Log {
            run: *run,
            first: *first + cut as i64,
            entries: entries.split_off(cut),
        },
    };
    messages.insert(1, rest);
    1
}

/// The writes of one Redis call share a timestamp, and stay together if they fit. The writes of a
/// switch within a group always stay together, so that the ledger never shows half of one.
fn split_index(entries: &[Entry], limit: usize) -> usize {
    let is_between_calls = |&cut: &usize| entries[cut - 1].at != entries[cut].at;
    let is_between_writes = |&cut: &usize| entries[cut - 1].write.origin != Origin::Group;
    ((1..=limit).rev().find(is_between_calls))
        .or_else(|| (limit..entries.len()).find(is_between_writes))
        .unwrap_or(entries.len())
}

#[cfg(test)]
mod tests {
    use like_core::{ActionName, Item, Write};

    use super::*;

    /// The first version and the number of writes of each transaction, for one message.
    fn parts(writes: &[(i64, Origin)], limit: usize) -> Vec<(i64, usize)> {
        let item = Item {
            action: ActionName::new("post", "like"),
            id: "1".parse().unwrap(),
        };
        let entry = |&(at, origin): &(i64, Origin)| Entry {
            write: Write {
                origin,
                ..Write::toggle(item.clone(), "7".parse().unwrap(), true)
            },
            changed: true,
            count: 1,
            at,
        };
        let mut messages = vec![Message {
            partition: 0,
            epoch: 100,
            body: Body::Log {
                run: 1,
                first: 100,
                entries: writes.iter().map(entry).collect(),
            },
        }];
        let mut parts = Vec::new();
        while !messages.is_empty() {
            assert_eq!(split_to_fit(&mut messages, limit), 1);
            if let Body::Log { first, entries, .. } = messages.remove(0).body {
                parts.push((first, entries.len()));
            }
        }
        parts
    }

    #[test]
    fn a_large_message_is_cut_between_redis_calls_if_that_is_enough() {
        let writes = [1, 1, 2, 2, 2, 2].map(|at| (at, Origin::User));
        assert_eq!(parts(&writes, 3), [(100, 2), (102, 3), (105, 1)]);
    }

    #[test]
    fn a_switch_within_a_group_is_never_cut() {
        let writes = [Origin::Group, Origin::User, Origin::User].map(|origin| (1, origin));
        assert_eq!(parts(&writes, 1), [(100, 2), (102, 1)]);
    }
}
