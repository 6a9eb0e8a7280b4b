//! Samples whether work is getting done, and what the status says meanwhile.
//!
//! Progress is read from Postgres and from the clients' own results, never from the status.

use std::{sync::Arc, time::Duration};

use like_testkit::Installation;
use sqlx::{AssertSqlSafe, PgPool};
use tokio::{task::JoinSet, time::sleep};

use crate::{
    caller::Caller,
    history::{Health, PARTITIONS, Sample, Time, Work},
    recorder::Recorder,
};

const EVERY: Duration = Duration::from_millis(500);
/// After a list has failed, the next ends within this time. If none does, the clients are held for a
/// calm, and no list is waiting.
const ASKS_AGAIN_WITHIN: Time = 5_000_000_000;

/// The ledger's positions, a checksum of how far any running jobs have come, a checksum of the
/// column, and whether the column differs from the ledger.
type Reading = (Vec<i64>, Option<i64>, i64, bool);

/// The sampling stops when the result is dropped.
pub fn start(likes: &Installation, callers: &[Caller; 2]) -> JoinSet<()> {
    let (mut tasks, recorder) = (JoinSet::new(), &callers[0].recorder);
    for caller in callers {
        tasks.spawn(watch_status(caller.clone()));
    }
    let (database, ledger) = (likes.database.clone(), likes.namespace.clone());
    tasks.spawn(watch_database(database, ledger, recorder.clone()));
    tasks.spawn(watch_lists(recorder.clone()));
    tasks
}

async fn watch_status(caller: Caller) {
    let (client, recorder) = (caller.api.client(), &caller.recorder);
    loop {
        let start = recorder.now();
        if let Ok(status) = client.status().await {
            recorder.history().health.push(Health {
                start,
                end: recorder.now(),
                instance: caller.instance,
                healthy: status.healthy,
            });
        }
        sleep(EVERY).await;
    }
}

async fn watch_database(database: PgPool, ledger: String, recorder: Arc<Recorder>) {
    let query = format!(
        "SELECT ARRAY(SELECT position FROM {ledger}.partitions ORDER BY id),
                (SELECT sum(hashtext(id || stage || changed)) FROM {ledger}.jobs
                 WHERE state = 'running'),
                sum(like_count * (posts.id + 1))::bigint, bool_or(like_count <> coalesce(count, 0))
         FROM posts LEFT JOIN {ledger}.counts ON item = posts.id::text
             AND action = (SELECT id FROM {ledger}.actions WHERE name = 'post.like')"
    );
    // Each partition's position, and when it was first seen.
    let mut reached: [(i64, Time); PARTITIONS] = [(-1, 0); PARTITIONS];
    loop {
        sleep(EVERY).await;
        // A write that was sent after a position was read, and is acknowledged, lies beyond it.
        let flow = recorder.flow();
        let row = sqlx::query_as::<_, Reading>(AssertSqlSafe(query.as_str()));
        let Ok((positions, jobs, checksum, differs)) = row.fetch_one(&database).await else {
            continue;
        };
        note(&recorder, Work::Jobs, jobs.unwrap_or(0), jobs.is_some());
        note(&recorder, Work::Column, checksum, differs);
        for ((partition, position), reached) in (0..).zip(positions).zip(&mut reached) {
            if position != reached.0 {
                *reached = (position, recorder.now());
            }
            let waiting = flow.last_sent(partition) > reached.1;
            note(&recorder, Work::Ledger { partition }, position, waiting);
        }
    }
}

async fn watch_lists(recorder: Arc<Recorder>) {
    loop {
        sleep(EVERY).await;
        for (instance, lists) in (0..).zip(recorder.flow().lists) {
            let work = Work::Lists { instance };
            let is_asked = |failed_at: Time| recorder.now() < failed_at + ASKS_AGAIN_WITHIN;
            let waiting = lists.failed_at.is_some_and(is_asked);
            note(&recorder, work, lists.answered, waiting);
        }
    }
}

fn note(recorder: &Recorder, work: Work, progress: i64, waiting: bool) {
    recorder.history().samples.push(Sample {
        at: recorder.now(),
        work,
        progress,
        waiting,
    });
}
