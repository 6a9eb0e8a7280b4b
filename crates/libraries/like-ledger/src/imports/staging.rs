//! The transaction in which likectl holds a source.

use std::io::Write;

use like_core::ActionName;
use like_events::Id;
use like_runtime::Config;
use sqlx::{query, query_as, query_scalar, raw_sql};
use uuid::Uuid;

use super::{
    BARRED, Fates, StagedRow,
    sift::{Sifted, Sifter},
};
use crate::{
    Ledger, LedgerError,
    cursor::{UNHURRIED, declare, fetch},
    database::Transaction,
    ids::stored_id,
};

/// A tally's rows have the empty user.
const CREATE: &str = "CREATE TEMPORARY TABLE source (line bigint, value bigint, action integer, \
    item text COLLATE \"C\", user_id text COLLATE \"C\") ON COMMIT DROP";
/// No other transaction sees a source's rows before they are committed, so an erasure waits for that.
const OPEN: &str = "SELECT pg_advisory_xact_lock_shared(hashtext(current_schema()), -1)";
const NONE_OPEN: &str = "SELECT pg_try_advisory_xact_lock(hashtext(current_schema()), -1)";
const PAGE_ROWS: usize = 5000;
const PAGE_ID_BYTES: usize = 400_000;

pub struct Staging {
    pub(super) transaction: Transaction,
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
pub struct OverCap {
    pub users: i64,
    pub excess: i64,
    /// The one with the most, and how many that is.
    pub worst: (String, i64),
}

impl Ledger {
    /// Whether an import or a diff holds a source that it has not committed.
    pub async fn is_staging(&self) -> Result<bool, LedgerError> {
        let ask = async |to: &mut sqlx::PgConnection| query_scalar(NONE_OPEN).fetch_one(to).await;
        self.alone(ask).await.map(|none_open: bool| !none_open)
    }

    /// Postgres's clock, in microseconds since 1970.
    pub async fn now(&self) -> Result<i64, LedgerError> {
        let now = query_scalar("SELECT (extract(epoch FROM now()) * 1000000)::bigint");
        self.alone(async |to| now.fetch_one(to).await).await
    }

    pub async fn stage(&self) -> Result<Staging, LedgerError> {
        let settings = format!("{}; {UNHURRIED}; {OPEN}; {CREATE}", self.settings);
        Ok(Staging {
            transaction: self.database.begin(&settings).await?,
            import: Uuid::new_v4(),
            page: Vec::new(),
            id_bytes: 0,
            pages: 0,
            waiting: 0,
        })
    }
}

impl Staging {
    pub async fn copy(&mut self, rows: &SourceRows) -> Result<(), LedgerError> {
        let mut copy = self
            .transaction
            .copy_in_raw("COPY source FROM STDIN")
            .await?;
        copy.send(rows.bytes()).await?;
        copy.finish().await?;
        Ok(())
    }

    /// Call it once every row is copied.
    pub async fn analyze(&mut self) -> Result<(), LedgerError> {
        let analyze = raw_sql("ANALYZE source (action, item, user_id)");
        analyze.execute(&mut *self.transaction).await?;
        Ok(())
    }

    /// An earlier import of the same rows that has some left.
    pub async fn unfinished(&mut self, fingerprint: u128) -> Result<Option<Uuid>, LedgerError> {
        let find = "UPDATE imports SET touched = now() WHERE id = \
                    (SELECT id FROM imports WHERE fingerprint = $1 AND waiting > 0 LIMIT 1) RETURNING id";
        let find = query_scalar(find).bind(Uuid::from_u128(fingerprint));
        Ok(find.fetch_optional(&mut *self.transaction).await?)
    }

    /// Two lines that give one item different totals.
    pub async fn clashing_totals(&mut self) -> Result<Option<(String, i64, i64)>, LedgerError> {
        let find = "SELECT item, min(line), max(line) FROM source WHERE user_id = '' \
                    GROUP BY action, item HAVING min(value) < max(value) ORDER BY 2 LIMIT 1";
        Ok(query_as(find)
            .fetch_optional(&mut *self.transaction)
            .await?)
    }

    pub async fn over_cap(
        &mut self,
        action: &ActionName,
        cap: u32,
    ) -> Result<Option<OverCap>, LedgerError> {
        (self.over_cap_after(include_str!("gains.sql"), action, cap)).await
    }

    /// `gains` selects each user with the number of edges that they would gain.
    pub(super) async fn over_cap_after(
        &mut self,
        gains: &str,
        action: &ActionName,
        cap: u32,
    ) -> Result<Option<OverCap>, LedgerError> {
        let find = format!(include_str!("over_cap.sql"), gains = gains);
        let find = query_as(sqlx::AssertSqlSafe(find)).bind(action.number());
        let found = find.bind(i64::from(cap));
        let found = found.fetch_optional(&mut *self.transaction).await?;
        Ok(found.map(|(user, total, users, excess)| OverCap {
            users,
            excess,
            worst: (user, total),
        }))
    }

    /// Sorts the source and sets aside the rows that need no write. The rest count as added, and
    /// go into pages if `keep` is set. `seen` gets each row's line, and why it is rejected if it is.
    pub async fn sift(
        &mut self,
        config: &Config,
        keep: bool,
        mut seen: impl FnMut(i64, Option<&'static str>),
    ) -> Result<Fates, LedgerError> {
        let sorted = query(declare(include_str!("sorted.sql")));
        sorted.execute(&mut *self.transaction).await?;
        let (mut sifter, mut fates) = (Sifter::new(config), Fates::default());
        type Row = (i64, i32, String, String, i64, bool, bool);
        while let Some(rows) = fetch::<Row>(&mut self.transaction).await? {
            for (line, action, item, user, value, present, barred) in rows {
                let row = staged((line, action, item, user, value, true))?;
                seen(line, barred.then_some(BARRED));
                match sifter.sift(&row) {
                    _ if barred => fates.rejected += 1,
                    Sifted::Outranked => fates.superseded += 1,
                    Sifted::First if !present => {
                        fates.added += 1;
                        if keep {
                            self.push(row).await?;
                        }
                    }
                    Sifted::First | Sifted::Repeated => fates.already_there += 1,
                }
            }
        }
        Ok(fates)
    }

    pub(super) async fn push(&mut self, row: StagedRow) -> Result<(), LedgerError> {
        self.id_bytes += row.id_bytes();
        self.page.push(row);
        self.waiting += 1;
        if self.page.len() == PAGE_ROWS || self.id_bytes >= PAGE_ID_BYTES {
            self.save_page().await?;
        }
        Ok(())
    }

    async fn save_page(&mut self) -> Result<(), LedgerError> {
        if self.pages == 0 {
            let create = query("INSERT INTO imports (id) VALUES ($1)").bind(self.import);
            create.execute(&mut *self.transaction).await?;
        }
        self.pages += 1;
        let items = self.page.iter().map(|row| row.item.as_str());
        let insert = "INSERT INTO import_pages (import, number, size, rows, first_item, last_item) \
                      VALUES ($1, $2, $3, $4, $5, $6)";
        query(insert)
            .bind(self.import)
            .bind(self.pages)
            .bind(self.page.len() as i32)
            .bind(like_core::encode(&self.page))
            .bind(items.clone().min())
            .bind(items.max())
            .execute(&mut *self.transaction)
            .await?;
        self.page.clear();
        self.id_bytes = 0;
        Ok(())
    }

    /// Returns the import, if any row is to be written. `settled` is the fate of the other rows.
    pub async fn commit(
        mut self,
        fingerprint: Option<u128>,
        settled: Fates,
    ) -> Result<Option<Uuid>, LedgerError> {
        if !self.page.is_empty() {
            self.save_page().await?;
        }
        let describe = "UPDATE imports SET (touched, fingerprint, waiting, already_there, \
                        superseded, rejected) = (clock_timestamp(), $2, $3, $4, $5, $6) WHERE id = $1";
        query(describe)
            .bind(self.import)
            .bind(fingerprint.map(Uuid::from_u128))
            .bind(self.waiting)
            .bind(settled.already_there)
            .bind(settled.superseded)
            .bind(settled.rejected)
            .execute(&mut *self.transaction)
            .await?;
        self.transaction.commit().await?;
        Ok((self.pages > 0).then_some(self.import))
    }
}

/// Line, action, item, user, value and whether it turns on.
pub(super) type StagedColumns = (i64, i32, String, String, i64, bool);

pub(super) fn staged(columns: StagedColumns) -> Result<StagedRow, LedgerError> {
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
