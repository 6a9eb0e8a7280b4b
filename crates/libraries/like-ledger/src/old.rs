//! The names from before the split by role, until their callers have switched.
#![allow(non_upper_case_globals)]
pub use crate::{
    BlockedUsers as Bars, ColumnCheck as Fitness, ColumnPage as Rows, Difference as Lack,
    EdgeListing as Listing, EdgeScan as Census, ExpectedCount as Owed, ExportedRow as Held,
    Heartbeat as Presence, ItemPage as Roll, ItemQuery as Wanted, LastWriteTimes as LastTimes,
    ListEntry as Listed, ListReader as Reader, ListReaderShare as ReaderShare, ListedEdge as Trace,
    MissingFrom as Lacking, NewerBlockedUsers as NewerBars, RetryReason as Hold,
    RowOutcomes as Fates, ScannedItem as Counted, StoredItem as Stored, USER_BLOCKED as BARRED,
};
use crate::{error::Result, jobs::Unrecovered, *};
use like_core::{ActionName, Item, Message};
use like_events::Id;
use like_runtime::{config::Action, installation::InstallationId};
use std::time::Duration;
use uuid::Uuid;
impl Stage {
    pub const Bar: Self = Self::BlockUsers;
    pub const Unstage: Self = Self::PurgeStagedRows;
    pub const Scrub: Self = Self::PurgeItemHistory;
    pub const Forget: Self = Self::PurgeTallyKeys;
    pub const Sweep: Self = Self::WriteEdges;
    pub const Rescrub: Self = Self::PurgeLateHistory;
    pub const Settle: Self = Self::AwaitLedger;
    pub const Drain: Self = Self::AwaitSinks;
    pub const Clear: Self = Self::PurgeRedis;
    pub const Lift: Self = Self::UnblockUsers;
}
fn switched(job: &Job) -> Job {
    let mut job = job.clone();
    job.checkpoint = Checkpoint::from_stored(job.stage, &job.reached);
    job
}
impl Inspection {
    pub fn is_ours(&self, spec: &SinkSpec) -> Option<bool> {
        let o = self.owner(spec);
        (o != Owner::Undecided).then_some(o == Owner::Service)
    }
}
impl CountColumn {
    pub async fn fitness(&self) -> Result<ColumnCheck> {
        self.check().await
    }
}
impl Heartbeat {
    pub async fn beat(&mut self, l: &Ledger) -> Result<Vec<String>> {
        self.send(&l.sinks).await
    }
    pub async fn leave(&self, l: &Ledger) -> Result<()> {
        self.stop(&l.sinks).await
    }
}
impl Staging {
    pub async fn sift(
        &mut self,
        c: &Config,
        k: bool,
        s: impl FnMut(i64, Option<&'static str>),
    ) -> Result<RowOutcomes> {
        self.classify_rows(c, k, s).await
    }
    pub async fn mend(&mut self, a: &ActionName) -> Result<()> {
        self.stage_repairs(a).await
    }
    pub async fn lacks(&mut self, s: MissingFrom, l: u32) -> Result<Vec<Difference>> {
        self.differences(s, l).await
    }
    pub async fn over_cap_when_mended(
        &mut self,
        a: &ActionName,
        c: u32,
    ) -> Result<Option<OverCap>> {
        self.over_cap_after_repair(a, c).await
    }
}
impl Ledger {
    pub async fn partitions(&self, limit: Duration) -> Result<Vec<Partition>> {
        self.partitions.all(limit).await
    }
    pub async fn poll(&self, limit: Duration) -> Result<(Vec<Partition>, Option<Incarnation>)> {
        self.partitions.poll(limit).await
    }
    pub async fn skip_lost_writes(&self, p: u16, e: i64, t: i64) -> Result<()> {
        self.partitions.skip_lost_writes(p, e, t).await
    }
    pub async fn snapshot(&self, p: u16, w: &[ItemQuery<'_>], t: i64) -> Result<Snapshot> {
        self.items.snapshot(p, w, t).await
    }
    pub async fn last_times(
        &self,
        p: u16,
        e: &[(&ActionName, &Id, Option<&Id>)],
    ) -> Result<LastWriteTimes> {
        self.items.last_write_times(p, e).await
    }
    pub async fn keys_of(&self, t: &Item) -> Result<i64> {
        self.items.count_tally_keys(t).await
    }
    pub async fn tally_keys(&self, t: &Item, b: &Members, l: i64) -> Result<Members> {
        self.items.tally_keys(t, b, l).await
    }
    pub async fn members(&self, p: u16, i: &Item, a: &str, l: i64) -> Result<MemberPage> {
        self.items.members(p, i, a, l).await
    }
    pub async fn most_items(&self) -> Result<usize> {
        self.items.estimate_count().await
    }
    pub async fn roll_after(&self, b: &ItemPage, l: usize) -> Result<ItemPage> {
        self.items.page_after(b, l).await
    }
    pub async fn export(&self, h: &[i64]) -> Result<Export> {
        self.items.export(h).await
    }
    pub async fn apply(&self, m: &[Message], l: Duration) -> Result<()> {
        self.writer.apply(m, l).await
    }
    pub async fn set_aside(&self, b: &[u8], r: &str) -> Result<()> {
        self.writer.set_aside(b, r).await
    }
    pub async fn prepare(&self, c: &Config) -> Result<Incarnation> {
        self.schema.prepare(c).await
    }
    pub async fn installation(&self) -> Result<InstallationId> {
        self.schema.installation().await
    }
    pub async fn inspect(&self, c: &Config) -> Result<Inspection> {
        self.schema.inspect(c).await
    }
    pub async fn removed_actions(&self, c: &Config) -> Result<Vec<RemovedAction>> {
        self.schema.removed_actions(c).await
    }
    pub async fn repartition(&self, c: &Config, d: &[Partition]) -> Result<bool> {
        self.schema.repartition(c, d).await
    }
    pub async fn outlast_margin(&self, m: Duration) -> Result<bool> {
        self.schema.wait_for_standbys(m).await
    }
    pub async fn hidden_tables(&self) -> Result<Option<HiddenTables>> {
        self.schema.hidden_tables().await
    }
    pub async fn drop_rankings(&self, a: &ActionName) -> Result<()> {
        self.schema.drop_rankings(a).await
    }
    pub async fn add_job(&self, j: &NewJob<'_>) -> Result<Option<Job>> {
        self.jobs.add(j).await
    }
    pub async fn job(&self, i: Uuid) -> Result<Option<Job>> {
        self.jobs.find(i).await
    }
    pub async fn claim_jobs(&self, i: &str, t: Duration, b: &[Uuid], l: usize) -> Result<Vec<Job>> {
        self.jobs.claim(i, t, b, l).await
    }
    pub async fn resign_jobs(&self, i: &str, m: Duration) -> Result<()> {
        self.jobs.release_lease(i, m).await
    }
    pub async fn running_jobs(&self) -> Result<(i64, i64, Vec<String>)> {
        self.jobs.running().await
    }
    pub async fn unrecovered_jobs(&self) -> Result<Option<Unrecovered>> {
        self.jobs.pending_recovery().await
    }
    pub async fn recover_jobs(
        &self,
        f: Unrecovered,
        r: Vec<JobRecord>,
        b: Option<NewerBlockedUsers>,
        l: Duration,
    ) -> Result<()> {
        self.jobs.recover(f, r, b, l).await
    }
    pub async fn jobs_within_margin(&self, i: &[Uuid], e: bool, m: Duration) -> Result<Vec<Uuid>> {
        self.jobs.within_margin(i, e, m).await
    }
    pub async fn bars(&self) -> Result<BlockedUsers> {
        self.jobs.blocked_users().await
    }
    pub async fn set_bars(&self, j: &Job, b: bool) -> Result<Option<(i64, i64)>> {
        self.jobs.set_blocked(j, b).await
    }
    pub async fn listing(&self, j: &Job, l: usize) -> Result<EdgeListing> {
        self.jobs.list_edges(j, l).await
    }
    pub async fn remembered(
        &self,
        j: &Job,
        f: i64,
        s: usize,
        l: usize,
    ) -> Result<(EdgeListing, Option<i64>)> {
        self.jobs.list_tally_keys(j, f, s, l).await
    }
    pub async fn scrub_items(&self, j: &Job, l: usize) -> Result<bool> {
        self.jobs.purge_item_history(j, l).await
    }
    pub async fn scrub_users(&self, j: &Job) -> Result<()> {
        self.jobs.purge_users(j).await
    }
    pub async fn actions_of(&self, k: &str) -> Result<Vec<ActionName>> {
        self.jobs.actions_of(k).await
    }
    pub async fn renew_caps(&self) -> Result<()> {
        self.caps.renew().await
    }
    pub async fn has_cap_checks(&self) -> Result<bool> {
        self.caps.has_checks().await
    }
    pub async fn cap_checks(&self, l: i64) -> Result<Vec<CapCheck>> {
        self.caps.checks(l).await
    }
    pub async fn past_caps(
        &self,
        c: &[(CapCheck, u32)],
        h: &[i64],
        l: i64,
    ) -> Result<Option<EdgeListing>> {
        self.caps.list_excess(c, h, l).await
    }
    pub async fn import(&self, i: Uuid) -> Result<Option<Import>> {
        self.imports.find(i).await
    }
    pub async fn first_page(&self, i: Uuid) -> Result<Option<StagedPage>> {
        self.imports.first_page(i).await
    }
    pub async fn note_tried(&self, p: &StagedPage) -> Result<()> {
        self.imports.record_attempt(p).await
    }
    pub async fn settle_page(
        &self,
        p: &StagedPage,
        o: RowOutcomes,
        r: &[(i64, String)],
    ) -> Result<()> {
        self.imports.record_outcomes(p, o, r).await
    }
    pub async fn agrees(&self, r: &[StagedRow]) -> Result<Vec<bool>> {
        self.imports.are_applied(r).await
    }
    pub async fn drop_import(&self, i: Uuid) -> Result<()> {
        self.imports.delete(i).await
    }
    pub async fn has_imports(&self) -> Result<bool> {
        self.imports.any_unfinished().await
    }
    pub async fn is_staging(&self) -> Result<bool> {
        self.imports.is_staging().await
    }
    pub async fn now(&self) -> Result<i64> {
        self.imports.now().await
    }
    pub async fn stage(&self) -> Result<Staging> {
        self.imports.stage().await
    }
    pub async fn sink(&self, s: &SinkSpec) -> Result<Sink> {
        self.sinks.find(s).await
    }
    pub async fn due_sinks(&self) -> Result<Vec<i32>> {
        self.sinks.due().await
    }
    pub async fn claim(&self, s: &Sink, n: usize, c: usize) -> Result<Option<Claim>> {
        self.sinks.claim(s, n, c).await
    }
    pub async fn set_problem(&self, s: &Sink, p: Option<String>) -> Result<()> {
        self.sinks.set_problem(s, p).await
    }
    pub async fn report(&self, s: &[SinkSpec]) -> Result<(Vec<SinkReport>, i64)> {
        self.sinks.reports(s).await
    }
    pub async fn is_unconfigured(&self, s: &Sink) -> Result<bool> {
        self.sinks.is_unconfigured(s).await
    }
    pub async fn items_after(&self, a: &ActionName, f: &str, l: usize) -> Result<Vec<Id>> {
        self.audit.items_after(a, f, l).await
    }
    pub async fn census(
        &self,
        a: &ActionName,
        i: &[Id],
        u: &str,
        l: i64,
        p: Option<u16>,
    ) -> Result<EdgeScan> {
        self.audit.scan_edges(a, i, u, l, p).await
    }
    pub async fn recount(&self, i: &[&Item]) -> Result<bool> {
        self.audit.recount(i).await
    }
    pub async fn remember(&self, i: &[&Item]) -> Result<()> {
        self.audit.mark_dirty(i).await
    }
    pub async fn compare_rows(&self, s: &Sink, r: &ColumnPage) -> Result<ComparedRows> {
        self.audit.compare_rows(s, r).await
    }
    pub async fn confirm_rows(
        &self,
        s: &Sink,
        c: &ComparedRows,
        r: &foldhash::HashMap<usize, Vec<f64>>,
    ) -> Result<Confirmation> {
        self.audit.confirm_rows(s, c, r).await
    }
    pub async fn sweep_pass(&self, s: &Sink) -> Result<SweepPass> {
        self.audit.sweep_pass(s).await
    }
    pub async fn save_sweep_pass(&self, s: &Sink, p: &SweepPass) -> Result<()> {
        self.audit.save_sweep_pass(s, p).await
    }
    pub async fn tidy(&self, l: i64) -> Result<bool> {
        self.maintenance.clean_up(l).await
    }
    pub async fn drop_useless_marks(&self, l: i64) -> Result<bool> {
        self.maintenance.drop_unneeded_dirty_items(l).await
    }
    pub async fn end_stalled_sessions(&self) -> Result<u64> {
        self.maintenance.end_stalled_sessions().await
    }
    pub async fn expire_zero_counts(&self) -> Result<()> {
        self.maintenance.expire_zero_counts().await
    }
    pub async fn progress(&self) -> Result<Progress> {
        self.tasks.progress().await
    }

    pub async fn prepare_when_up(&self, c: &Config) -> Result<Incarnation, ConfigError> {
        self.schema.prepare_when_up(c).await
    }
    pub async fn epoch_of(&self, p: u16) -> Option<i64> {
        self.partitions.epoch_of(p).await
    }
    pub async fn keep_reporting(&self, p: &str) {
        self.tasks.keep_reporting(p).await
    }
    pub async fn stay_prepared(&self, c: &Config, p: Incarnation) -> ConfigError {
        self.schema.stay_prepared(c, p).await
    }
    pub async fn verify_and_prepare(
        &self,
        c: &Config,
        v: impl AsyncFn(InstallationId) -> Result<(), ConfigError>,
    ) -> Result<(InstallationId, Incarnation), ConfigError> {
        self.schema.verify_and_prepare(c, v).await
    }
    pub async fn unwanted_rankings<'c>(&self, c: &'c Config) -> Result<Vec<&'c Action>> {
        self.schema.unwanted_rankings(c).await
    }
    pub async fn sink_behind<'a>(
        &self,
        j: &Job,
        s: &'a [SinkSpec],
    ) -> Result<Option<&'a SinkSpec>> {
        self.jobs.lagging_sink(j, s).await
    }
    pub async fn save_job(&self, j: &Job, s: Stage, c: i64, r: Duration) -> Result<()> {
        self.jobs.save(&switched(j), s, c, r).await
    }
    pub async fn forget_staged(&self, j: &Job, a: &[&ActionName]) -> Result<Option<Vec<i64>>> {
        Ok(self
            .imports
            .purge_staged_rows(&switched(j), a)
            .await?
            .map(|c| c.stored()))
    }
    pub async fn set_owner(&self, s: &Sink, ours: bool) -> Result<()> {
        self.sinks
            .set_owner(s, Owner::from_stored(Some(ours)))
            .await
    }
    pub async fn mark_if_current<E: From<LedgerError>>(
        &self,
        s: &Sink,
        i: &[Id],
        h: impl Future<Output = Result<Vec<i64>, E>>,
    ) -> Result<bool, E> {
        self.audit.mark_dirty_if_current(s, i, h).await
    }
}
impl QueryOutput {
    pub fn lacks_rights(e: &LedgerError) -> bool {
        e.is_permission_denied()
    }
}
