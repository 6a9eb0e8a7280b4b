//! Staged pages, as the job takes them and as erasure and upkeep thin them out.

use foldhash::HashSet;
use like_core::ActionName;
use like_events::Id;
use sqlx::{PgConnection, query, query_as, query_scalar};
use uuid::Uuid;

use super::{Fates, StagedRow};
use crate::{
    Job, Ledger, LedgerError,
    ids::{decode, texts},
};

const USER_ERASED: &str = "the user was erased";

#[derive(Debug)]
pub struct Import {
    pub waiting: i64,
    pub fates: Fates,
    /// The line and cause of the first rows that the job rejected.
    pub rejections: Vec<(i64, String)>,
}

#[derive(Debug)]
pub struct StagedPage {
    pub import: Uuid,
    pub number: i32,
    /// How many of the first rows an earlier step may have written.
    pub tried: usize,
    pub rows: Vec<StagedRow>,
}

impl Ledger {
    pub async fn import(&self, id: Uuid) -> Result<Option<Import>, LedgerError> {
        type Row = (i64, [i64; 5], Vec<i64>, Vec<String>);
        let find = "SELECT waiting, ARRAY[added, removed, already_there, superseded, \
                    rejected], rejected_lines, causes FROM imports WHERE id = $1";
        let find = async |c: &mut PgConnection| query_as(find).bind(id).fetch_optional(c).await;
        let row: Option<Row> = self.alone(find).await?;
        Ok(row.map(|(waiting, fates, lines, causes)| {
            let [added, removed, already_there, superseded, rejected] = fates;
            Import {
                waiting,
                fates: Fates {
                    added,
                    removed,
                    already_there,
                    superseded,
                    rejected,
                },
                rejections: lines.into_iter().zip(causes).collect(),
            }
        }))
    }

    pub async fn first_page(&self, import: Uuid) -> Result<Option<StagedPage>, LedgerError> {
        let read = "SELECT number, tried, rows FROM import_pages WHERE import = $1 \
                    ORDER BY number LIMIT 1";
        let read = query_as(read).bind(import);
        let row = self.alone(async |to| read.fetch_optional(to).await).await?;
        let page = |(number, tried, rows): (_, i32, Vec<u8>)| {
            Ok(StagedPage {
                import,
                number,
                tried: tried as usize,
                rows: decode(&rows)?,
            })
        };
        row.map(page).transpose()
    }

    /// Records that `page.rows`, the first of the page, are about to be sent.
    pub async fn note_tried(&self, page: &StagedPage) -> Result<(), LedgerError> {
        let note = "UPDATE import_pages SET tried = greatest(tried, $3) \
                    WHERE (import, number) = ($1, $2)";
        let note = query(note).bind(page.import).bind(page.number);
        let note = note.bind(page.rows.len() as i32);
        self.alone(async |to| note.execute(to).await.map(drop))
            .await
    }

    /// Drops from a page the rows that have met their fates, and counts them. `page.rows` are those
    /// that are left. Nothing happens if someone else has changed the page since it was taken.
    pub async fn settle_page(
        &self,
        page: &StagedPage,
        fates: Fates,
        rejections: &[(i64, String)],
    ) -> Result<(), LedgerError> {
        let settle = async |connection: &mut PgConnection| {
            let taken = page.rows.len() as i64 + fates.total();
            if replace(connection, page, taken).await? {
                count(connection, page.import, fates, rejections).await?;
            }
            Ok(())
        };
        self.alone(settle).await
    }

    /// For each row, whether the ledger shows its write: its edge is so, with its time.
    pub async fn agrees(&self, rows: &[StagedRow]) -> Result<Vec<bool>, LedgerError> {
        let look = query_scalar(include_str!("agrees.sql"))
            .bind(Vec::from_iter(rows.iter().map(|row| row.action)))
            .bind(Vec::from_iter(rows.iter().map(|row| row.item.as_str())))
            .bind(Vec::from_iter(
                rows.iter().map(|row| row.user.as_ref().map(Id::as_str)),
            ))
            .bind(Vec::from_iter(rows.iter().map(|row| row.active)))
            .bind(Vec::from_iter(rows.iter().map(|row| row.value)));
        self.alone(async |to| look.fetch_all(to).await).await
    }

    pub async fn drop_import(&self, id: Uuid) -> Result<(), LedgerError> {
        let delete = query("DELETE FROM imports WHERE id = $1").bind(id);
        self.alone(async |to| delete.execute(to).await.map(drop))
            .await
    }

    /// Drops the rows that name a job's ids from some staged pages: as an item under one of
    /// `actions` or, if they are users, as the user. Returns where to go on, as the job's `reached`.
    pub async fn forget_staged(
        &self,
        job: &Job,
        actions: &[&ActionName],
    ) -> Result<Option<Vec<i64>>, LedgerError> {
        let ids: HashSet<&Id> = job.ids.iter().collect();
        let actions: Vec<i32> = actions.iter().map(|action| action.number()).collect();
        let cause = |row: &StagedRow| match job.kind {
            None if row.user.as_ref().is_some_and(|user| ids.contains(user)) => Some(USER_ERASED),
            _ if !(actions.contains(&row.action) && ids.contains(&row.item)) => None,
            None => Some(USER_ERASED),
            Some(_) => Some("the item was erased"),
        };
        let after = match job.reached[..] {
            [high, low, page] => (Uuid::from_u64_pair(high as u64, low as u64), page as i32),
            _ => (Uuid::nil(), 0),
        };
        let items = job.kind.as_ref().map(|_| texts(&job.ids));
        let last = self.alone(async |to| thin_out(to, after, items, &cause).await);
        Ok(last.await?.map(|(import, page)| {
            let (high, low) = import.as_u64_pair();
            vec![high as i64, low as i64, page.into()]
        }))
    }
}

/// Drops the rows that have a cause from some pages after this one, and returns the last of those
/// pages. With `items`, it looks only at pages that may hold one.
async fn thin_out(
    connection: &mut PgConnection,
    after: (Uuid, i32),
    items: Option<Vec<&str>>,
    cause: &impl Fn(&StagedRow) -> Option<&'static str>,
) -> sqlx::Result<Option<(Uuid, i32)>> {
    let next = query_as(include_str!("pages_after.sql"))
        .bind(after.0)
        .bind(after.1);
    let pages: Vec<(Uuid, i32, i32, Vec<u8>)> =
        next.bind(items).fetch_all(&mut *connection).await?;
    let last = pages.last().map(|page| (page.0, page.1));
    for (import, number, tried, rows) in pages {
        let mut rows: Vec<StagedRow> = decode(&rows)?;
        let before = rows.len() as i64;
        let tried = rows.iter().take(tried as usize);
        let tried = tried.filter(|row| cause(row).is_none()).count();
        let gone = rows.extract_if(.., |row| cause(row).is_some());
        let gone: Vec<_> = gone
            .filter_map(|row| Some((row.line, cause(&row)?.into())))
            .collect();
        if !gone.is_empty() {
            let page = StagedPage {
                import,
                number,
                tried,
                rows,
            };
            let fates = Fates {
                rejected: gone.len() as i64,
                ..Fates::default()
            };
            replace(connection, &page, before).await?;
            count(connection, import, fates, &gone).await?;
        }
    }
    Ok(last)
}

/// Rows only ever leave a page, so its size tells whether it is still the page that was read.
async fn replace(
    connection: &mut PgConnection,
    page: &StagedPage,
    size: i64,
) -> sqlx::Result<bool> {
    let delete = "DELETE FROM import_pages WHERE (import, number, size) = ($1, $2, $3)";
    let update = "UPDATE import_pages SET (size, rows, tried) = ($4, $5, $6) \
                  WHERE (import, number, size) = ($1, $2, $3)";
    let statement = query(if page.rows.is_empty() { delete } else { update });
    let mut statement = statement.bind(page.import).bind(page.number).bind(size);
    if !page.rows.is_empty() {
        statement = (statement.bind(page.rows.len() as i32)).bind(like_core::encode(&page.rows));
        statement = statement.bind(page.tried as i32);
    }
    Ok(statement.execute(connection).await?.rows_affected() > 0)
}

async fn count(
    connection: &mut PgConnection,
    import: Uuid,
    fates: Fates,
    rejections: &[(i64, String)],
) -> sqlx::Result<()> {
    let (lines, causes): (Vec<i64>, Vec<String>) = rejections.iter().cloned().unzip();
    query(include_str!("count_fates.sql"))
        .bind(import)
        .bind(fates.added)
        .bind(fates.removed)
        .bind(fates.already_there)
        .bind(fates.superseded)
        .bind(fates.rejected)
        .bind(lines)
        .bind(causes)
        .execute(connection)
        .await
        .map(drop)
}
