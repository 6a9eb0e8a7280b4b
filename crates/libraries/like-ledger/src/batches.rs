//! Questions of one kind that arrive while Postgres is at work on others go to it together. There is
//! no timer, and no question is answered by a query that started before it was asked.

use std::{hash::Hash, sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::LedgerError;

/// With two, Postgres works on one batch while the replies of the other are written.
const QUERIES_AT_ONCE: usize = 2;
const QUESTIONS_PER_QUERY: usize = 64;
const PATIENCE: Duration = Duration::from_secs(4);

type Reply<A> = oneshot::Sender<Result<A, LedgerError>>;

struct Line<Q, A> {
    waiting: Vec<(Q, Reply<A>)>,
    queries: usize,
}

/// By kind of question. A kind has a line only while it is being asked.
pub(crate) struct Batches<K, Q, A>(Arc<Mutex<HashMap<K, Line<Q, A>>>>);

impl<K, Q, A> Default for Batches<K, Q, A> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K, Q, A> Clone for Batches<K, Q, A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Clone + Eq + Hash + Send + Sync + 'static, Q: Send + 'static, A: Send + 'static>
    Batches<K, Q, A>
{
    /// `query` answers any questions of this kind, in order.
    pub async fn ask<F: Future<Output = Result<Vec<A>, LedgerError>> + Send>(
        &self,
        kind: K,
        question: Q,
        query: impl Fn(Vec<Q>) -> F + Send + 'static,
    ) -> Result<A, LedgerError> {
        let (reply, answer) = oneshot::channel();
        if self.join(kind.clone(), question, reply) {
            let batches = self.clone();
            // A task of its own, since any one asker may give up.
            tokio::spawn(async move {
                while let Some((questions, replies)) = batches.next(&kind) {
                    let answers = query(questions);
                    share(answers.await, replies);
                }
            });
        }
        let answer = tokio::time::timeout(PATIENCE, answer).await;
        (answer.ok().and_then(Result::ok)).ok_or(LedgerError::Timeout)?
    }

    /// True if the asker is to start a task that queries.
    fn join(&self, kind: K, question: Q, reply: Reply<A>) -> bool {
        let mut lines = self.0.lock();
        let line = lines.entry(kind).or_insert_with(|| Line {
            waiting: Vec::new(),
            queries: 0,
        });
        line.waiting.push((question, reply));
        let has_room = line.queries < QUERIES_AT_ONCE;
        line.queries += usize::from(has_room);
        has_room
    }

    /// A task's next batch. Without one, the task no longer counts.
    fn next(&self, kind: &K) -> Option<(Vec<Q>, Vec<Reply<A>>)> {
        let mut lines = self.0.lock();
        let line = lines.get_mut(kind)?;
        line.waiting.retain(|(_, reply)| !reply.is_closed());
        let size = line.waiting.len().min(QUESTIONS_PER_QUERY);
        if size > 0 {
            return Some(line.waiting.drain(..size).unzip());
        }
        line.queries -= 1;
        if line.queries == 0 {
            lines.remove(kind);
        }
        None
    }
}

fn share<A>(answers: Result<Vec<A>, LedgerError>, replies: Vec<Reply<A>>) {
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
