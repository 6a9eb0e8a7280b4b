//! The transaction in which likectl holds a source.

use std::io::Write;

use like_core::ActionName;
use like_events::Id;
use like_runtime::Config;
use sea_orm::{ActiveValue::Set, FromQueryResult, IntoActiveModel, prelude::*};
use sqlx::{query, query_as, query_scalar, raw_sql};

use super::duplicates::{Duplicates, Occurrence};
use super::{ImportStore, RowOutcomes, StagedRow, USER_BLOCKED};
use crate::{
    Result, Transaction,
    database::cursor::{LONG_RUNNING, declare, fetch},
    entities::{import, import_page},
    values::{by_name, stored_id},
};

/// A tally's rows have the empty user.
const CREATE: &str = "CREATE TEMPORARY TABLE source (line bigint, value bigint, action integer, \
    item text COLLATE \"C\", user_id text COLLATE \"C\") ON COMMIT DROP";
/// An erasure cannot see a source's rows until they are committed, so it waits for this lock.
const OPEN: &str = "SELECT pg_advisory_xact_lock_shared(hashtext(current_schema()), -1)";
const NONE_OPEN: &str = "SELECT pg_try_advisory_xact_lock(hashtext(current_schema()), -1)";
const PAGE_ROWS: usize = 5000;
const PAGE_ID_BYTES: usize = 400_000;

pub struct Staging {
    pub(super) tx: Transaction,
    import: Uuid,
    page: Vec<StagedRow>,
    id_bytes: usize,
    pages: i32,
    waiting: i64,
}

/// Some of a source's rows, in COPY's text format.
#[derive(Default)]
pub struct SourceRows(Vec<u8>);

impl SourceRows {
    pub fn push(&mut self, line: u64, action: i32, item: &Id, user: Option<&Id>, value: i64) {
        let _ = write!(self.0, "{line}\t{value}\t{action}");
        for id in [item.as_str(), user.map_or("", Id::as_str)] {
            self.0.push(b'\t');
            // An id has no control character, which leaves this one to escape.
            match id.contains('\\') {
                true => self.0.extend(id.replace('\\', "\\\\").as_bytes()),
                false => self.0.extend(id.as_bytes()),
            }
        }
        self.0.push(b'\n');
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

/// The users who would have more than `max_per_user`.
#[derive(FromQueryResult)]
pub struct OverCap {
    pub users: i64,
    pub excess: i64,
    /// The user with the most edges, and how many that is.
    pub worst_user: String,
    pub worst_total: i64,
}

impl ImportStore {
    /// Whether an import or a diff holds a source that it has not committed.
    pub async fn is_staging(&self) -> Result<bool> {
        let (none_open,): (bool,) = self.0.fetch_one(query(NONE_OPEN)).await?;
        Ok(!none_open)
    }

    /// Postgres's clock, in microseconds since 1970.
    pub async fn now(&self) -> Result<i64> {
        let now = query("SELECT (extract(epoch FROM now()) * 1000000)::bigint");
        self.0.fetch_one(now).await.map(|(now,)| now)
    }

    pub async fn stage(&self) -> Result<Staging> {
        let settings = format!("{LONG_RUNNING}; {OPEN}; {CREATE}");
        Ok(Staging {
            tx: self.0.begin(&settings).await?,
            import: Uuid::new_v4(),
            page: Vec::new(),
            id_bytes: 0,
            pages: 0,
            waiting: 0,
        })
    }
}

impl Staging {
    pub async fn copy(&mut self, rows: &SourceRows) -> Result<()> {
        let mut copy = self.tx.sql().copy_in_raw("COPY source FROM STDIN").await?;
        copy.send(rows.bytes()).await?;
        Ok(copy.finish().await.map(drop)?)
    }

    /// Call it once every row is copied.
    pub async fn analyze(&mut self) -> Result<()> {
        let analyze = raw_sql("ANALYZE source (action, item, user_id)");
        Ok(analyze.execute(self.tx.sql()).await.map(drop)?)
    }

    /// An earlier import of the same source that still has rows to send.
    pub async fn unfinished(&mut self, fingerprint: u128) -> Result<Option<Uuid>> {
        let find = query_scalar(include_str!("unfinished.sql")).bind(Uuid::from_u128(fingerprint));
        Ok(find.fetch_optional(self.tx.sql()).await?)
    }

    /// Two lines that give one item different totals.
    pub async fn clashing_totals(&mut self) -> Result<Option<(String, i64, i64)>> {
        let find = query_as(include_str!("clashing_totals.sql"));
        Ok(find.fetch_optional(self.tx.sql()).await?)
    }

    pub async fn over_cap(&mut self, action: &ActionName, cap: u32) -> Result<Option<OverCap>> {
        (self.over_cap_after(include_str!("gains.sql"), action, cap)).await
    }

    /// `gains` selects each user with the number of edges that they would gain.
    pub(super) async fn over_cap_after(
        &mut self,
        gains: &str,
        action: &ActionName,
        cap: u32,
    ) -> Result<Option<OverCap>> {
        let find = format!(include_str!("over_cap.sql"), gains = gains);
        let find = query(sqlx::AssertSqlSafe(find)).bind(action.number());
        let found = find.bind(i64::from(cap));
        let found = found.fetch_optional(self.tx.sql()).await?;
        found.map(by_name).transpose()
    }

    /// Sorts the source and sets aside the rows that need no write. The rest count as added, and
    /// go into pages if `keep` is set. `seen` gets each row's line, and why it is rejected if it is.
    pub async fn classify_rows(
        &mut self,
        config: &Config,
        keep: bool,
        mut seen: impl FnMut(i64, Option<&'static str>),
    ) -> Result<RowOutcomes> {
        let sorted = declare(include_str!("sorted.sql"));
        sorted.execute(self.tx.sql()).await?;
        let (mut duplicates, mut outcomes) = (Duplicates::new(config), RowOutcomes::default());
        type Row = (i64, i32, String, String, i64, bool, bool);
        while let Some(rows) = fetch::<Row>(&mut self.tx).await? {
            for (line, action, item, user, value, present, blocked) in rows {
                let row = staged_row((line, action, item, user, value, true))?;
                seen(line, blocked.then_some(USER_BLOCKED));
                match duplicates.classify(&row) {
                    _ if blocked => outcomes.rejected += 1,
                    Occurrence::Superseded => outcomes.superseded += 1,
                    Occurrence::First if !present => {
                        outcomes.added += 1;
                        if keep {
                            self.push(row).await?;
                        }
                    }
                    Occurrence::First | Occurrence::Repeated => outcomes.already_there += 1,
                }
            }
        }
        Ok(outcomes)
    }

    pub(super) async fn push(&mut self, row: StagedRow) -> Result<()> {
        self.id_bytes += row.id_bytes();
        self.page.push(row);
        self.waiting += 1;
        if self.page.len() == PAGE_ROWS || self.id_bytes >= PAGE_ID_BYTES {
            self.save_page().await?;
        }
        Ok(())
    }

    async fn save_page(&mut self) -> Result<()> {
        if self.pages == 0 {
            let import = import::ActiveModel {
                id: Set(self.import),
                ..Default::default()
            };
            import.insert(&self.tx).await?;
        }
        self.pages += 1;
        let items = self.page.iter().map(|row| row.item.as_str());
        let page = import_page::Model {
            import: self.import,
            number: self.pages,
            size: self.page.len() as i32,
            tried: 0,
            rows: like_core::encode(&self.page),
            first_item: items.clone().min().unwrap_or_default().into(),
            last_item: items.max().unwrap_or_default().into(),
        };
        let insert = import_page::Entity::insert(page.into_active_model());
        insert.exec_without_returning(&self.tx).await?;
        self.page.clear();
        self.id_bytes = 0;
        Ok(())
    }

    /// Returns the import, if any row is to be written. `settled` counts the other rows.
    pub async fn commit(
        mut self,
        fingerprint: Option<u128>,
        settled: RowOutcomes,
    ) -> Result<Option<Uuid>> {
        if !self.page.is_empty() {
            self.save_page().await?;
        }
        let summary = import::ActiveModel {
            fingerprint: Set(fingerprint.map(Uuid::from_u128)),
            waiting: Set(self.waiting),
            already_there: Set(settled.already_there),
            superseded: Set(settled.superseded),
            rejected: Set(settled.rejected),
            ..Default::default()
        };
        let update = (import::Entity::update_many().set(summary))
            .col_expr(import::Column::Touched, Expr::cust("clock_timestamp()"))
            .filter(import::Column::Id.eq(self.import));
        update.exec(&self.tx).await?;
        self.tx.commit().await?;
        Ok((self.pages > 0).then_some(self.import))
    }
}

/// The columns are the line, action, item, user, value, and whether the edge is turned on.
pub(super) fn staged_row(columns: (i64, i32, String, String, i64, bool)) -> Result<StagedRow> {
    let (line, action, item, user, value, active) = columns;
    Ok(StagedRow {
        line,
        action,
        item: stored_id(&item)?,
        user: user.parse().ok(),
        value,
        active,
    })
}
