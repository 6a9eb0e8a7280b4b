//! Sends an import's staged rows, one page in each step.
//!
//! An import stays only a little ahead of the ledger, which leaves the backlog to live traffic. It
//! evicts the items that it has loaded, so that they do not push items in use out of Redis.

use std::time::Duration;

use foldhash::HashMap;
use like_core::{ActionName, Item, Op, Origin, Write};
use like_engine::{
    EngineError, Unavailable,
    operations::{Outcome, WriteStatus},
};
use like_ledger::{RowOutcomes, StagedPage, StagedRow, USER_BLOCKED};
use like_runtime::config::Action;
use tokio::time::{Instant, timeout};

use super::step::{Step, StepOutcome, StepResult};

/// How many writes may wait for the ledger. Two of its largest transactions keep it busy.
const MAX_AHEAD: usize = 40_000;
/// Roughly what a write takes in the outbox and in its set, without its ids.
const WRITE_BYTES: usize = 100;
/// An id is stored in the outbox and in its set. It also appears three times in the script call, of
/// which Redis keeps two copies. A call that does not fit in memory would be refused on every try.
const ID_COPIES: usize = 8;
/// The end of a step is reserved for saving its results.
const SAVING_TIME: Duration = Duration::from_secs(2);
const PACING_LIMIT: Duration = Duration::from_secs(2);
/// If the ledger takes longer to apply a page, its items are left to ordinary eviction.
const EVICTION_LIMIT: Duration = Duration::from_secs(30);

/// The configured actions, by their numbers in the ledger.
type Actions<'a> = HashMap<i32, &'a Action>;
type Results = [Result<Outcome, Unavailable>];

impl Step<'_> {
    pub async fn import_page(&mut self) -> StepResult {
        let _importing = self.context.importing.read().await;
        let Some(mut page) = self.ledger.imports.first_page(self.job.id).await? else {
            return match self.ledger.imports.find(self.job.id).await? {
                Some(_) => Ok(StepOutcome::StageFinished),
                None => self.abandon("nothing is staged under this id").await,
            };
        };
        let actions = self.engine.config.actions();
        let actions: Actions = actions.map(|a| (a.name.number(), a)).collect();
        let ahead = self.max_ahead(&page.rows)?;
        let later = page.rows.split_off(page.rows.len().min(ahead.div_ceil(2)));
        let writes = page.rows.iter().map(|row| write(row, &actions));
        let Some(writes) = writes.collect::<Option<Vec<Write>>>() else {
            let problem = "it has rows of an action that like-api is not configured with";
            return self.abandon(problem).await;
        };
        if page.tried > 0 {
            // Only the ledger can tell which of these rows an interrupted step has written.
            self.catch_up().await?;
        }
        self.wait_for_lag(ahead - writes.len()).await?;
        let loaded = self.items_to_evict(&writes).await?;
        self.ledger.imports.record_attempt(&page).await?;

        let deadline = (self.deadline - SAVING_TIME).max(Instant::now());
        let results = self.engine.write_until(writes, None, deadline).await;
        let engine = self.context.engine.clone();
        tokio::spawn(
            async move { timeout(EVICTION_LIMIT, engine.evict_once_applied(loaded)).await },
        );
        let oversized = self.oversized_sets(&page.rows, &results, &actions)?;
        self.save_results(page, later, &results).await?;
        // After the eviction, their next rows go to a partial set.
        self.engine.evict_once_applied(oversized).await?;
        let mut failures = results.into_iter().filter_map(Result::err);
        let failure = failures.find(|why| *why != Unavailable::TooLarge);
        failure.map_or(Ok(StepOutcome::Continue), |why| Err(why.into()))
    }

    async fn abandon(&self, problem: &str) -> StepResult {
        self.ledger.imports.delete(self.job.id).await?;
        Ok(StepOutcome::JobFailed(problem.into()))
    }

    /// How many writes of this size may wait for the ledger. They take at most half of
    /// `max_backlog`, and an eighth of Redis's memory.
    fn max_ahead(&self, rows: &[StagedRow]) -> Result<usize, Unavailable> {
        let bytes = |row: &StagedRow| WRITE_BYTES + ID_COPIES * row.id_bytes();
        let total: usize = rows.iter().map(bytes).sum();
        let each = total.div_ceil(rows.len().max(1)).max(1);
        let memory = (self.engine.memory_limit()?).map_or(usize::MAX, |limit| limit as usize / 8);
        let backlog = self.engine.config.max_backlog as usize / 2;
        Ok(MAX_AHEAD.min(backlog).min(memory / each).max(1))
    }

    /// Waits until the ledger lacks at most `lag` of the writes so far.
    async fn wait_for_lag(&self, lag: usize) -> Result<(), Unavailable> {
        let heads = self.engine.heads().await?;
        let share = (lag / heads.len()) as i64;
        let versions = Vec::from_iter(heads.iter().map(|head| head - share));
        self.engine.wait_for_ledger(&versions, PACING_LIMIT).await
    }

    /// The items that these writes will load. The last item stays for the next page, which may
    /// continue it. For the same reason, the first is evicted even if it is already resident.
    async fn items_to_evict(&self, writes: &[Write]) -> Result<Vec<Item>, EngineError> {
        let mut items: Vec<&Item> = writes.iter().map(|write| &write.item).collect();
        items.dedup();
        let first = items.first().map(|item| &item.id);
        let last = items.last().map(|item| &item.id);
        items.retain(|item| Some(&item.id) != last);
        let items = items.into_iter().flat_map(|item| self.group_of(item));
        let (mut evict, others): (Vec<_>, _) = items.partition(|item| Some(&item.id) == first);
        evict.extend(self.engine.cold_among(others).await?);
        Ok(evict)
    }

    /// The sets that these rows have made too large for Redis.
    fn oversized_sets(
        &self,
        rows: &[StagedRow],
        results: &Results,
        actions: &Actions,
    ) -> Result<Vec<Item>, Unavailable> {
        let written: Vec<_> = rows.iter().zip(results).collect();
        let mut items = Vec::new();
        for run in written.chunk_by(|(a, _), (b, _)| (a.action, &a.item) == (b.action, &b.item)) {
            let counts = run.iter().filter_map(|(_, result)| result.ok());
            let users = run.iter().filter_map(|(row, _)| row.user.as_ref());
            let id_length = users.map(|user| user.as_str().len()).sum::<usize>() / run.len();
            if let Some(count) = counts.map(|outcome| outcome.count).max()
                && let Some(write) = write(run[0].0, actions)
                && write.user.is_some()
                && self.engine.is_too_large(&write.item, count, id_length)?
            {
                items.extend(self.group_of(&write.item));
            }
        }
        Ok(items)
    }

    /// An item's sets for all the actions of its group, which are loaded together.
    fn group_of(&self, item: &Item) -> Vec<Item> {
        let with_action = |action: &ActionName| Item {
            action: action.clone(),
            id: item.id.clone(),
        };
        let group = self.engine.config.with_rivals(&item.action);
        group.iter().map(with_action).collect()
    }

    /// Counts the rows that have an outcome. The others stay in the page, ahead of `later`.
    async fn save_results(
        &mut self,
        mut page: StagedPage,
        later: Vec<StagedRow>,
        results: &Results,
    ) -> Result<(), EngineError> {
        let (mut outcomes, mut rejections, mut doubtful) =
            (RowOutcomes::default(), Vec::new(), Vec::new());
        let sent = std::mem::take(&mut page.rows).into_iter().zip(results);
        for (index, (row, result)) in sent.enumerate() {
            let is_retry = index < page.tried;
            match result.map(|outcome| outcome.write_status) {
                Ok(WriteStatus::Changed) => outcomes.note_written(&row),
                // Only a higher total is staged, so the interrupted step must have written this one.
                Ok(WriteStatus::Unchanged) if is_retry && row.user.is_none() => {
                    outcomes.note_written(&row)
                }
                Ok(WriteStatus::Superseded) if is_retry => doubtful.push(row),
                Ok(WriteStatus::Unchanged) => outcomes.already_there += 1,
                Ok(WriteStatus::Superseded) => outcomes.superseded += 1,
                Ok(WriteStatus::UserBlocked | WriteStatus::ItemErased) => {
                    rejections.push((row.line, USER_BLOCKED.into()))
                }
                Err(why @ Unavailable::TooLarge) => rejections.push((row.line, why.to_string())),
                Err(_) => page.rows.push(row),
            }
        }
        if !doubtful.is_empty() {
            for (row, agrees) in doubtful
                .iter()
                .zip(self.ledger.imports.are_applied(&doubtful).await?)
            {
                match agrees {
                    true => outcomes.note_written(row),
                    false => outcomes.superseded += 1,
                }
            }
        }
        outcomes.rejected = rejections.len() as i64;
        page.tried = page.rows.len() + page.tried.saturating_sub(results.len());
        page.rows.extend(later);
        self.ledger
            .imports
            .record_outcomes(&page, outcomes, &rejections)
            .await?;
        self.changed += outcomes.added + outcomes.removed;
        Ok(())
    }
}

/// Returns `None` if the row's action is not configured.
fn write(row: &StagedRow, actions: &Actions) -> Option<Write> {
    let item = Item {
        action: actions.get(&row.action)?.name.clone(),
        id: row.item.clone(),
    };
    let (write, at) = match row.user.clone() {
        Some(user) => (Write::toggle(item, user, row.active), Some(row.value)),
        None => (Write::new(item, None, Op::Raise(row.value)), None),
    };
    Some(Write {
        origin: Origin::Import,
        at,
        ..write
    })
}
