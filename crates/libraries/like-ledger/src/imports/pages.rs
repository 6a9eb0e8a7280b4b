//! The staged pages of imports, from which the import job and erasures remove rows.

use foldhash::HashSet;
use like_core::ActionName;
use like_events::Id;
use sea_orm::{Condition, FromQueryResult, QueryOrder, prelude::*};
use sqlx::query;

use super::{ImportStore, RowOutcomes, StagedRow};
use crate::{
    Checkpoint, Job, Result, Transaction,
    entities::{import, import_page},
    values::{by_name, column, decode, texts},
};

const USER_ERASED: &str = "the user was erased";

#[derive(Debug, FromQueryResult)]
pub struct Import {
    pub waiting: i64,
    #[sea_orm(nested)]
    pub outcomes: RowOutcomes,
    /// The lines of the first rows that the job rejected, and the cause for each.
    pub rejected_lines: Vec<i64>,
    pub causes: Vec<String>,
}

#[derive(Debug)]
pub struct StagedPage {
    pub import: Uuid,
    pub number: i32,
    /// How many of the first rows an earlier step may have written.
    pub tried: usize,
    pub rows: Vec<StagedRow>,
}

impl StagedPage {
    fn from_row(row: import_page::Model) -> Result<Self> {
        Ok(Self {
            import: row.import,
            number: row.number,
            tried: row.tried as usize,
            rows: decode(&row.rows)?,
        })
    }

    fn key(&self) -> Condition {
        let of_import = Condition::all().add(import_page::Column::Import.eq(self.import));
        of_import.add(import_page::Column::Number.eq(self.number))
    }

    /// Stores the rows that are left, and adds the outcomes of the removed rows to the import. It does
    /// nothing if someone else has changed the page. Rows only ever leave, so the size shows that.
    async fn save(
        &self,
        tx: &mut Transaction,
        removed: RowOutcomes,
        rejections: &[(i64, String)],
    ) -> Result<()> {
        use import_page::{Column, Entity};
        let size = self.rows.len() as i32;
        let unchanged = (self.key()).add(Column::Size.eq(size + removed.total() as i32));
        let saved = if size == 0 {
            let delete = Entity::delete_many().filter(unchanged);
            delete.exec(tx).await?.rows_affected
        } else {
            let update = Entity::update_many()
                .col_expr(Column::Size, size.into())
                .col_expr(Column::Rows, like_core::encode(&self.rows).into())
                .col_expr(Column::Tried, (self.tried as i32).into());
            update.filter(unchanged).exec(tx).await?.rows_affected
        };
        if saved > 0 {
            let add = query(include_str!("add_outcomes.sql"))
                .bind(self.import)
                .bind(removed.added)
                .bind(removed.removed)
                .bind(removed.already_there)
                .bind(removed.superseded)
                .bind(removed.rejected)
                .bind(column(rejections, |(line, _)| *line))
                .bind(column(rejections, |(_, cause)| cause.as_str()));
            add.execute(tx.sql()).await?;
        }
        Ok(())
    }
}

impl ImportStore {
    pub async fn find(&self, id: Uuid) -> Result<Option<Import>> {
        let find = import::Entity::find_by_id(id).into_model();
        let find = self.0.in_transaction(async |tx| Ok(find.one(tx).await?));
        find.await
    }

    /// Whether any import has been staged and has not ended.
    pub async fn any_unfinished(&self) -> Result<bool> {
        let any = query(include_str!("any_unfinished.sql"));
        self.0.fetch_one(any).await.map(|(any,)| any)
    }

    pub async fn delete(&self, id: Uuid) -> Result<()> {
        let delete = import::Entity::delete_by_id(id);
        let delete = self.0.in_transaction(async |tx| Ok(delete.exec(tx).await?));
        delete.await.map(drop)
    }

    pub async fn first_page(&self, import: Uuid) -> Result<Option<StagedPage>> {
        let pages = import_page::Entity::find().filter(import_page::Column::Import.eq(import));
        let pages = pages.order_by_asc(import_page::Column::Number);
        let first = self.0.in_transaction(async |tx| Ok(pages.one(tx).await?));
        first.await?.map(StagedPage::from_row).transpose()
    }

    /// Records that `page.rows`, which are the first rows of the stored page, are about to be sent.
    pub async fn record_attempt(&self, page: &StagedPage) -> Result<()> {
        let tried = Expr::cust_with_values("greatest(tried, $1)", [page.rows.len() as i32]);
        let update = import_page::Entity::update_many().filter(page.key());
        let update = update.col_expr(import_page::Column::Tried, tried);
        let update = self.0.in_transaction(async |tx| Ok(update.exec(tx).await?));
        update.await.map(drop)
    }

    /// Removes from a page the rows that had these outcomes. `page.rows` are the rows that are left.
    pub async fn record_outcomes(
        &self,
        page: &StagedPage,
        outcomes: RowOutcomes,
        rejections: &[(i64, String)],
    ) -> Result<()> {
        let save = async |tx: &mut Transaction| page.save(tx, outcomes, rejections).await;
        self.0.in_transaction(save).await
    }

    /// For each row, whether the ledger has its edge in the row's state and with the row's time.
    pub async fn are_applied(&self, rows: &[StagedRow]) -> Result<Vec<bool>> {
        let read = query(include_str!("are_applied.sql"))
            .bind(column(rows, |row| row.action))
            .bind(column(rows, |row| row.item.as_str()))
            .bind(column(rows, |row| row.user.as_ref().map(Id::as_str)))
            .bind(column(rows, |row| row.active))
            .bind(column(rows, |row| row.value));
        let answers: Vec<(bool,)> = self.0.fetch_all(read).await?;
        Ok(column(&answers, |(answer,)| *answer))
    }

    /// Removes the rows that name a job's ids from the next few staged pages. A row names an id as its
    /// item, under one of `actions`, or as its user. Returns `None` once there are no more pages.
    pub async fn purge_staged_rows(
        &self,
        job: &Job,
        actions: &[&ActionName],
    ) -> Result<Option<Checkpoint>> {
        let ids: HashSet<&Id> = job.ids.iter().collect();
        let actions = column(actions, |action| action.number());
        let cause = |row: &StagedRow| match job.kind {
            None if row.user.as_ref().is_some_and(|user| ids.contains(user)) => Some(USER_ERASED),
            _ if !(actions.contains(&row.action) && ids.contains(&row.item)) => None,
            None => Some(USER_ERASED),
            Some(_) => Some("the item was erased"),
        };
        let (import, number) = match job.checkpoint {
            Checkpoint::StagedPage { import, number } => (import, number),
            _ => (Uuid::nil(), 0),
        };
        let items = job.kind.as_ref().map(|_| texts(&job.ids));
        let next = query(include_str!("pages_after.sql")).bind(import);
        let next = next.bind(number).bind(items);
        let purge = self.0.in_transaction(async |tx| {
            let mut checkpoint = None;
            for row in next.fetch_all(tx.sql()).await? {
                let page = StagedPage::from_row(by_name(row)?)?;
                let (import, number) = (page.import, page.number);
                checkpoint = Some(Checkpoint::StagedPage { import, number });
                reject_rows(tx, page, &cause).await?;
            }
            Ok(checkpoint)
        });
        purge.await
    }
}

/// Removes the rows of a page for which there is a `cause`, and counts them as rejected.
async fn reject_rows(
    tx: &mut Transaction,
    mut page: StagedPage,
    cause: &impl Fn(&StagedRow) -> Option<&'static str>,
) -> Result<()> {
    let tried = page.rows.iter().take(page.tried);
    page.tried = tried.filter(|row| cause(row).is_none()).count();
    let mut rejections = Vec::new();
    page.rows.retain(|row| {
        rejections.extend(cause(row).map(|cause| (row.line, cause.into())));
        cause(row).is_none()
    });
    if rejections.is_empty() {
        return Ok(());
    }
    let outcomes = RowOutcomes {
        rejected: rejections.len() as i64,
        ..RowOutcomes::default()
    };
    page.save(tx, outcomes, &rejections).await
}
