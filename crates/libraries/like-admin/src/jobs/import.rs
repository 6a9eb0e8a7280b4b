//! Sends an import's staged rows, a page at a time.
//!
//! It keeps only a little ahead of the ledger, so the backlog is left to live traffic, and it makes
//! the items that it loaded cold again, so that they push no item in use out of Redis.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use futures_util::future::try_join_all;
use like_core::{Item, Op, Origin, Write};
use like_engine::{EngineError, Unavailable, residency, serving::Serving};
use like_ledger::{BARRED, Fates, StagedPage, StagedRow};
use like_redis::{Outcome, Verdict};
use like_runtime::config::Action;
use tokio::time::{Instant, timeout};

use super::{Step, step::Finished};

/// How many writes may wait for the ledger: two of its largest transactions, so that it never idles.
const AHEAD: usize = 40_000;
/// About what a write takes in the outbox and in its set, beside its ids.
const WRITE_BYTES: usize = 100;
/// An id is in the outbox and in its set, and three times in the call, which Redis holds twice over
/// while it runs. A call that does not fit is refused every time.
const ID_COPIES: usize = 8;
/// The part of a step that is kept for recording what it did.
const RECORDING: Duration = Duration::from_secs(2);
/// If the ledger takes longer to get a page, its items are left to the evictor.
const COOLING: Duration = Duration::from_secs(30);

type Actions<'a> = HashMap<i32, &'a Action>;

/// Some of a page's items, all of one partition.
struct Loaded {
    serving: Arc<Serving>,
    items: Vec<Item>,
}

impl Step<'_> {
    pub(super) async fn import(&mut self) -> Finished {
        let _importing = self.likes.jobs.importing.read().await;
        let Some(mut page) = self.ledger.first_page(self.job.id).await? else {
            if self.ledger.import(self.job.id).await?.is_none() {
                return self.give_up("nothing is staged under this id".into()).await;
            }
            return Ok(true);
        };
        let actions = self.likes.instance.config.actions();
        let actions: Actions = actions.map(|a| (a.name.number(), a)).collect();
        let ahead = self.allowance(&page.rows)?;
        let later = page.rows.split_off(page.rows.len().min(ahead.div_ceil(2)));
        let writes = page.rows.iter().map(|row| write(row, &actions));
        let Some(writes) = writes.collect::<Option<Vec<Write>>>() else {
            let problem = "it has rows of an action that like-api is not configured with";
            return self.give_up(problem.into()).await;
        };
        if page.tried > 0 {
            // The ledger is to tell which of those rows an earlier step wrote.
            self.catch_up().await?;
        }
        self.keep_pace(ahead - writes.len()).await?;
        let loaded = self.cold_among(&writes).await?;
        self.ledger.note_tried(&page).await?;

        let until = (self.until - RECORDING).max(Instant::now());
        let results = self.likes.write_until(writes, None, until).await;
        for loaded in loaded {
            tokio::spawn(timeout(COOLING, loaded.cool()));
        }
        let overgrown = self.overgrown(&page.rows, &results, &actions)?;
        self.record(page, later, &results).await?;
        // Their next rows then go to a partial set.
        try_join_all(overgrown.into_iter().map(Loaded::cool)).await?;
        let mut failures = results.into_iter().filter_map(Result::err);
        let failure = failures.find(|why| *why != Unavailable::TooLarge);
        failure.map_or(Ok(false), |why| Err(why.into()))
    }

    async fn give_up(&mut self, problem: String) -> Finished {
        self.ledger.drop_import(self.job.id).await?;
        self.fail(problem);
        Ok(false)
    }

    /// How many writes like these may wait for the ledger: at most half of the backlog's bound, and
    /// an eighth of Redis.
    fn allowance(&self, rows: &[StagedRow]) -> Result<usize, Unavailable> {
        let bytes: usize = rows
            .iter()
            .map(|r| WRITE_BYTES + ID_COPIES * r.id_bytes())
            .sum();
        let each = bytes.div_ceil(rows.len().max(1)).max(1);
        let mut most = AHEAD.min(self.likes.instance.config.max_backlog as usize / 2);
        for partition in self.likes.partitions() {
            if let limit @ 1.. = partition.serving()?.memory_limit() as usize {
                most = most.min(limit / 8 / each);
            }
        }
        Ok(most.max(1))
    }

    /// Waits until the ledger lacks at most this many of the writes so far.
    async fn keep_pace(&self, lag: usize) -> Result<(), Unavailable> {
        let partitions = self.likes.partitions();
        let share = (lag / partitions.len()) as i64;
        let waits = partitions.iter().map(async |partition| {
            let head = partition.serving()?.head().await?;
            let reached = self.likes.instance.gate.reach(partition.id, head - share);
            let reached = timeout(RECORDING, reached).await;
            reached.unwrap_or(Err(Unavailable::Behind))
        });
        try_join_all(waits).await.map(drop)
    }

    /// The items that these writes will load. The first may have been loaded for the page before,
    /// and the last is left for the page after.
    async fn cold_among(&self, writes: &[Write]) -> Result<Vec<Loaded>, EngineError> {
        let mut items: Vec<&Item> = writes.iter().map(|write| &write.item).collect();
        items.dedup();
        let first = items.first().map(|item| &item.id);
        let last = items.last().map(|item| &item.id);
        items.retain(|item| Some(&item.id) != last);
        let mut all = self.by_partition(items)?;
        for Loaded { serving, items } in &mut all {
            let mut session = serving.store.session().await?;
            let mut resident = session.are_resident(items).await?.into_iter();
            items.retain(|item| resident.next() != Some(true) || Some(&item.id) == first);
        }
        Ok(all)
    }

    /// The sets that these rows have made too large for Redis.
    fn overgrown(
        &self,
        rows: &[StagedRow],
        results: &[Result<Outcome, Unavailable>],
        actions: &Actions,
    ) -> Result<Vec<Loaded>, Unavailable> {
        let usual = residency::usual_length(self.likes.instance.config.user_ids);
        let written: Vec<_> = rows.iter().zip(results).collect();
        let mut items = Vec::new();
        for run in written.chunk_by(|(a, _), (b, _)| (a.action, &a.item) == (b.action, &b.item)) {
            let counts = run
                .iter()
                .filter_map(|(_, result)| Some(result.ok()?.count));
            let users = run.iter().filter_map(|(row, _)| row.user.as_ref());
            let (Some(count), Some(write @ Write { user: Some(_), .. })) =
                (counts.max(), write(run[0].0, actions))
            else {
                continue;
            };
            let length = users.map(|user| user.as_str().len()).sum::<usize>() / run.len();
            let partition = &self.likes.partitions()[self.likes.partition_of(&write.item)];
            let limit = partition.serving()?.memory_limit();
            if residency::is_too_large(count, length.max(usual), limit) {
                items.push(write.item);
            }
        }
        self.by_partition(&items)
    }

    /// Each item comes with the others of its group, which are loaded with it.
    fn by_partition<'a>(
        &self,
        items: impl IntoIterator<Item = &'a Item>,
    ) -> Result<Vec<Loaded>, Unavailable> {
        let mut parts: HashMap<usize, Vec<Item>> = HashMap::default();
        for item in items {
            let group = self.likes.instance.config.with_rivals(&item.action);
            let part = parts.entry(self.likes.partition_of(item)).or_default();
            part.extend(group.iter().map(|action| Item {
                action: action.clone(),
                id: item.id.clone(),
            }));
        }
        let loaded = |(partition, items): (usize, _)| {
            let serving = self.likes.partitions()[partition].serving()?;
            Ok(Loaded { serving, items })
        };
        parts.into_iter().map(loaded).collect()
    }

    /// Counts the rows that have an outcome, and leaves the others in the page, before `later`.
    async fn record(
        &mut self,
        mut page: StagedPage,
        later: Vec<StagedRow>,
        results: &[Result<Outcome, Unavailable>],
    ) -> Result<(), EngineError> {
        let (mut fates, mut rejections, mut doubtful) = (Fates::default(), Vec::new(), Vec::new());
        let sent = std::mem::take(&mut page.rows).into_iter().zip(results);
        for (place, (row, result)) in sent.enumerate() {
            let tried = place < page.tried;
            match result.map(|outcome| outcome.verdict) {
                Ok(Verdict::Changed) => fates.note_written(&row),
                // A total was staged only if it was higher, so take this for an earlier step's work.
                Ok(Verdict::Unchanged) if tried && row.user.is_none() => fates.note_written(&row),
                Ok(Verdict::Superseded) if tried => doubtful.push(row),
                Ok(Verdict::Unchanged) => fates.already_there += 1,
                Ok(Verdict::Superseded) => fates.superseded += 1,
                Ok(Verdict::Barred | Verdict::ItemErased) => {
                    rejections.push((row.line, BARRED.into()))
                }
                Err(why @ Unavailable::TooLarge) => rejections.push((row.line, why.to_string())),
                Err(_) => page.rows.push(row),
            }
        }
        if !doubtful.is_empty() {
            for (row, agrees) in doubtful.iter().zip(self.ledger.agrees(&doubtful).await?) {
                match agrees {
                    true => fates.note_written(row),
                    false => fates.superseded += 1,
                }
            }
        }
        fates.rejected = rejections.len() as i64;
        page.tried = page.rows.len() + page.tried.saturating_sub(results.len());
        page.rows.extend(later);
        self.ledger.settle_page(&page, fates, &rejections).await?;
        self.changed += fates.added + fates.removed;
        Ok(())
    }
}

impl Loaded {
    /// Makes them cold once the ledger has their writes. One that is written again stays.
    async fn cool(self) -> Result<(), EngineError> {
        let Self { serving, items } = self;
        let head = serving.head().await?;
        serving.instance.gate.reach(serving.partition, head).await?;
        let mut session = serving.store.session().await?;
        for items in items.chunks(500) {
            let items: Vec<&Item> = items.iter().collect();
            session.make_cold(&items, head).await?;
        }
        Ok(())
    }
}

/// None if the action is not configured.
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
