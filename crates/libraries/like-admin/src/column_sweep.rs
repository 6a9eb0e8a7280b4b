//! Finds rows whose count was changed by something other than the service, and has them corrected.
//!
//! The sweep writes no row itself. It makes the item dirty, and the column's sink then writes the
//! latest count, as it does after a like. The sweep runs in like-api because only Redis can tell
//! whether the ledger is behind the column, as it is for a while after a failover.

use std::time::Duration;

use like_core::Version;
use like_engine::{Engine, EngineError, Unavailable};
use like_events::Id;
use like_ledger::{
    BatchSize, ColumnSource, CountColumn, Ledger, Owner, Sink, SinkSpec, SweepPass, WrongRow,
};
use like_runtime::{
    config::ConfigError,
    telemetry::{Task, metrics::IntCounter},
};
use tokio::time::{Instant, sleep_until};

use crate::metrics::METRICS;

/// After each page the sweep sleeps this many times as long as it worked. That keeps it under 5% of
/// a core, in this process and Postgres together, whatever the number and size of the tables.
const REST_FACTOR: u32 = 20;
const LONGEST_REST: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(3);
/// The least time from the start of one pass over a column to the start of the next.
const PASS_INTERVAL: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_secs(1);
/// The wait for the ledger happens inside a transaction, so this is less than its idle timeout.
const LEDGER_LIMIT: Duration = Duration::from_secs(3);
const LARGEST_PAGE: usize = 10_000;
const FIRST_PAGE: usize = 2500;
const PAGE_TARGET: Duration = Duration::from_secs(1);
/// How many corrections wait for the end of a pass. The next pass finds the others again.
const MOST_DEFERRED: usize = 100_000;

struct ColumnSweep<'a> {
    engine: &'a Engine,
    ledger: Ledger,
    spec: &'a SinkSpec,
    source: ColumnSource,
    page_size: BatchSize,
    /// When the next pass may start. It is in the past during a pass.
    due: Instant,
    pass_started: Instant,
    /// Corrections that wait until the whole column has been compared.
    deferred: Vec<Id>,
    /// How much of this page's time went into waiting for the ledger, which costs nothing.
    waited: Duration,
    corrections: IntCounter,
    task: Task,
    is_failing: bool,
}

/// Sweeps the columns a page at a time, while this instance is the leader.
pub async fn run(engine: &Engine) -> Result<(), ConfigError> {
    let ledger = Ledger::new(&engine.config, 1)?;
    let sources = ColumnSource::all(&engine.config, 1)?;
    let swept = engine.sinks.iter().filter(|spec| spec.is_swept());
    let sweeps = swept.filter_map(|spec| {
        Some(ColumnSweep {
            engine,
            ledger: ledger.clone(),
            spec,
            source: sources.get(&spec.action)?.clone(),
            page_size: BatchSize::new(FIRST_PAGE, LARGEST_PAGE, PAGE_TARGET),
            due: Instant::now() + PASS_INTERVAL,
            pass_started: Instant::now(),
            deferred: Vec::new(),
            waited: Duration::ZERO,
            corrections: METRICS.corrections.with_label_values(&[spec.name()]),
            task: Task::periodic(
                format!("{}.sweep", spec.action),
                format!("the sweep of {}", spec.name()),
            ),
            is_failing: false,
        })
    });
    let mut sweeps: Vec<_> = sweeps.collect();
    loop {
        let mut is_idle = true;
        for index in 0..sweeps.len() {
            let sweep = &mut sweeps[index];
            if !engine.is_leader() {
                (sweep.deferred, sweep.is_failing) = (Vec::new(), false);
            } else if sweep.due <= Instant::now() {
                let pause = sweep.paced_page().await;
                rest(&sweeps, pause).await;
                is_idle = false;
            }
        }
        if is_idle {
            rest(&sweeps, POLL).await;
        }
    }
}

/// Sleeps, and meanwhile reports that the sweeps which are not failing have nothing to do.
async fn rest(sweeps: &[ColumnSweep<'_>], pause: Duration) {
    let until = Instant::now() + pause;
    while Instant::now() < until {
        for sweep in sweeps.iter().filter(|sweep| !sweep.is_failing) {
            sweep.task.idle();
        }
        sleep_until(until.min(Instant::now() + POLL)).await;
    }
}

impl ColumnSweep<'_> {
    /// Sweeps one page, and returns how long to rest after it.
    async fn paced_page(&mut self) -> Duration {
        let (started, size) = (Instant::now(), self.page_size.get());
        let swept = self.sweep_page().await;
        let waited = std::mem::take(&mut self.waited);
        let worked = started.elapsed().saturating_sub(waited);
        let pause = LONGEST_REST.min(worked * REST_FACTOR);
        self.is_failing = false;
        match swept {
            Ok(has_more) => {
                self.task.progressed();
                self.page_size.grow(size, worked);
                if !has_more {
                    self.due = self.pass_started + PASS_INTERVAL;
                }
                pause
            }
            // The ledger reports its own lag. The page is compared again once it has caught up.
            Err(EngineError::Unavailable(Unavailable::Behind)) => pause,
            Err(error) => {
                self.task.failed(&error);
                (self.is_failing, self.due) = (true, Instant::now() + RETRY);
                match error {
                    EngineError::Ledger(error) if error.is_statement_timeout() => {
                        self.page_size.shrink(size);
                        pause
                    }
                    // The time was spent waiting for a store, so it earns no long rest.
                    _ => pause.min(RETRY),
                }
            }
        }
    }

    /// Returns whether the pass has more pages.
    async fn sweep_page(&mut self) -> Result<bool, EngineError> {
        let sink = self.ledger.sinks.find(self.spec).await?;
        if sink.owner() != Owner::Service || sink.resend_after.is_some() {
            self.pass_started = Instant::now();
            return Ok(false);
        }
        let saved = self.ledger.audit.sweep_pass(&sink).await?;
        let mut pass = saved.clone();
        if pass.after_key.is_none() {
            (pass.non_zero, pass.falling, self.deferred) = (0, 0, Vec::new());
            self.pass_started = Instant::now();
        }
        let column = self.source.find().await?;
        let wrong = self.find_wrong_rows(&sink, &column, &mut pass).await?;

        // A count that is lowered is gone for good, so lowering waits until the whole column has been compared.
        let may_raise = pass.stopped.is_none() && !pass.is_suspicious();
        let (mut correct_now, mut later) = (Vec::new(), Vec::new());
        for row in wrong {
            match may_raise && !row.would_fall() {
                true => correct_now.push(row.id),
                false => later.push(row.id),
            }
        }
        if pass.after_key.is_none() {
            pass.stopped = pass.is_suspicious().then(|| self.why_stopped(&pass));
            match &pass.stopped {
                None => correct_now.extend(self.deferred.iter().cloned().chain(later.drain(..))),
                Some(why) if saved.stopped.is_none() => tracing::warn!("{why}"),
                Some(_) => {}
            }
        }
        self.correct(&sink, &correct_now).await?;
        if pass != saved {
            self.ledger.audit.save_sweep_pass(&pass).await?;
        }
        later.truncate(MOST_DEFERRED - self.deferred.len());
        self.deferred.extend(later);
        Ok(pass.after_key.is_some())
    }

    /// Compares the next page, and moves the pass on.
    async fn find_wrong_rows(
        &mut self,
        sink: &Sink,
        column: &CountColumn,
        pass: &mut SweepPass,
    ) -> Result<Vec<WrongRow>, EngineError> {
        let after = pass.after_key.take();
        let size = self.page_size.get();
        let rows = column.rows_after(after.as_deref(), size).await?;
        let mut compared = self.ledger.audit.compare_rows(sink, &rows).await?;
        pass.after_key = rows.next;
        pass.non_zero += compared.non_zero as i64;
        // A dirty item is about to be written anyway, and a row that refuses its count cannot be.
        (compared.suspects).retain(|row| !row.expected.pending && row.expected.refusal.is_none());
        if compared.suspects.is_empty() {
            return Ok(Vec::new());
        }
        // After a failover a row can be ahead of the ledger without being wrong.
        catch_up(self.engine, &mut self.waited).await?;
        let again = column.counts_of(&compared.suspect_ids()).await?;
        let confirmed = self
            .ledger
            .audit
            .confirm_rows(sink, &compared, &again)
            .await?;
        let wrong = confirmed.wrong;
        pass.falling += wrong.iter().filter(|row| row.would_fall()).count() as i64;
        Ok(wrong)
    }

    async fn correct(&mut self, sink: &Sink, items: &[Id]) -> Result<(), EngineError> {
        if items.is_empty() {
            return Ok(());
        }
        let heads = catch_up(self.engine, &mut self.waited);
        if !self
            .ledger
            .audit
            .mark_dirty_if_current(sink, items, heads)
            .await?
        {
            return Err(Unavailable::Behind.into());
        }
        self.corrections.inc_by(items.len() as u64);
        Ok(())
    }

    fn why_stopped(&self, pass: &SweepPass) -> String {
        let SinkSpec { target, action, .. } = self.spec;
        format!(
            "the sweep has stopped correcting {target}, because {} of its {} non-zero rows would \
             fall. Run `likectl verify {action}` to see them. If the ledger is right, run \
             `likectl repair {action}`; otherwise import the likes that it lacks",
            pass.falling, pass.non_zero
        )
    }
}

/// Waits until the ledger has every write so far, and returns each partition's last version.
async fn catch_up(engine: &Engine, waited: &mut Duration) -> Result<Vec<Version>, EngineError> {
    let started = Instant::now();
    let heads = engine.catch_up(Some(LEDGER_LIMIT)).await;
    *waited += started.elapsed();
    Ok(heads?)
}
