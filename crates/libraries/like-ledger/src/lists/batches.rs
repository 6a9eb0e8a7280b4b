//! Batches requests of one kind that arrive while Postgres is busy with earlier ones. There is no
//! timer, and a request is never answered by a query that started before the request arrived.

use std::{hash::Hash, sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{LedgerError, Result};

/// With two, Postgres works on one batch while the replies of the other are written.
const QUERIES_AT_ONCE: usize = 2;
const REQUESTS_PER_QUERY: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(4);

type Reply<A> = oneshot::Sender<Result<A>>;

struct Queue<Q, A> {
    waiting: Vec<(Q, Reply<A>)>,
    queries: usize,
}

/// A queue for each kind of request. It exists only while such requests are in progress.
pub(crate) struct Batches<K, Q, A>(Arc<Mutex<HashMap<K, Queue<Q, A>>>>);

impl<K, Q, A> Default for Batches<K, Q, A> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Clone + Eq + Hash + Send + Sync + 'static, Q: Send + 'static, A: Send + 'static>
    Batches<K, Q, A>
{
    /// `query` answers any requests of this kind, in order.
    pub async fn ask<F: Future<Output = Result<Vec<A>>> + Send>(
        &self,
        kind: K,
        request: Q,
        query: impl Fn(Vec<Q>) -> F + Send + 'static,
    ) -> Result<A> {
        let (reply, answer) = oneshot::channel();
        if self.join(kind.clone(), request, reply) {
            let batches = Self(self.0.clone());
            // The query runs in its own task, because any one caller may give up.
            tokio::spawn(async move {
                while let Some((requests, replies)) = batches.next(&kind) {
                    let answers = query(requests);
                    share(answers.await, replies);
                }
            });
        }
        let answer = tokio::time::timeout(TIMEOUT, answer).await;
        (answer.ok().and_then(Result::ok)).ok_or(LedgerError::Timeout)?
    }

    /// True if the caller is to start a task that queries.
    fn join(&self, kind: K, request: Q, reply: Reply<A>) -> bool {
        let mut queues = self.0.lock();
        let queue = queues.entry(kind).or_insert_with(|| Queue {
            waiting: Vec::new(),
            queries: 0,
        });
        queue.waiting.push((request, reply));
        let has_room = queue.queries < QUERIES_AT_ONCE;
        queue.queries += usize::from(has_room);
        has_room
    }

    /// A task's next batch. If there is none, the task must end.
    fn next(&self, kind: &K) -> Option<(Vec<Q>, Vec<Reply<A>>)> {
        let mut queues = self.0.lock();
        let queue = queues.get_mut(kind)?;
        queue.waiting.retain(|(_, reply)| !reply.is_closed());
        let size = queue.waiting.len().min(REQUESTS_PER_QUERY);
        if size > 0 {
            return Some(queue.waiting.drain(..size).unzip());
        }
        queue.queries -= 1;
        if queue.queries == 0 {
            queues.remove(kind);
        }
        None
    }
}

fn share<A>(answers: Result<Vec<A>>, replies: Vec<Reply<A>>) {
    let answers: Vec<_> = match answers.map_err(Arc::new) {
        Ok(answers) => answers.into_iter().map(Ok).collect(),
        Err(error) => (replies.iter())
            .map(|_| Err(LedgerError::Shared(error.clone())))
            .collect(),
    };
    for (reply, answer) in replies.into_iter().zip(answers) {
        let _ = reply.send(answer);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_crowd_shares_a_few_queries_and_each_gets_its_own_answer_or_the_failure() {
        let (batches, sizes) = (Batches::default(), Arc::new(Mutex::new(Vec::new())));
        let ask = |number: usize| {
            let (kind, sizes) = (number % 2, sizes.clone());
            batches.ask(kind, number, move |numbers: Vec<usize>| {
                sizes.lock().push(numbers.len());
                let doubled = (kind == 0).then(|| numbers.iter().map(|n| 2 * n).collect());
                std::future::ready(doubled.ok_or(LedgerError::Corrupt("odd")))
            })
        };
        for (number, answer) in join_all((0..20).map(ask)).await.into_iter().enumerate() {
            match answer {
                Ok(doubled) => assert_eq!((number % 2, doubled), (0, 2 * number)),
                Err(error) => assert_eq!(error.to_string(), "the ledger holds odd"),
            }
        }
        assert_eq!(*sizes.lock(), [10, 10]);
        assert!(batches.0.lock().is_empty());
    }
}
