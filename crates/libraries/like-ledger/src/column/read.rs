//! Reads a column's rows, without locking any.

use foldhash::HashMap;
use like_events::Id;
use sqlx::{AssertSqlSafe, FromRow, postgres::PgRow, query};

use super::{APPLICATION_PATH, CountColumn, quote};
use crate::{Result, database::Query, values::texts};

const SETTINGS: &str = "SET LOCAL statement_timeout = '25s'; SET LOCAL enable_seqscan = off; \
    SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0; \
    SET LOCAL lock_timeout = '500ms'; SET LOCAL idle_in_transaction_session_timeout = '5s'";

/// A page of a column's rows. A count of NULL is read as zero.
#[derive(Debug, Default)]
pub struct ColumnPage {
    /// The key after which the next page starts. `None` if this is the last page.
    pub next: Option<String>,
    pub(crate) ids: Vec<Id>,
    pub(crate) counts: Vec<f64>,
    /// Keys that hold a count, but are not an id as the service spells it.
    pub invalid_keys: Vec<String>,
}

impl CountColumn {
    pub(super) async fn read(&self, query: Query) -> Result<Vec<PgRow>> {
        let settings = format!("{APPLICATION_PATH}; {SETTINGS}");
        self.database.run(&settings, query).await
    }

    pub(super) async fn read_one<T: for<'r> FromRow<'r, PgRow>>(&self, query: Query) -> Result<T> {
        let row = self.read(query).await?.pop();
        Ok(T::from_row(&row.ok_or(sqlx::Error::RowNotFound)?)?)
    }

    /// The next rows in the order of their keys.
    pub async fn rows_after(&self, after: Option<&str>, limit: usize) -> Result<ColumnPage> {
        let (table, count) = (&self.table, &self.count);
        let key = format!("target.{}", self.key);
        let text = match self.key_type.name.as_str() {
            "numeric" => format!("trim_scale({key})"),
            _ => key.clone(),
        };
        let rest = match after {
            Some(_) => {
                let (schema, name) = (&self.key_type.schema, quote(&self.key_type.name));
                let greater = self.key_operator(">");
                format!("{key} {greater} $1::text::{schema}.{name}")
            }
            None => format!("{key} IS NOT NULL AND $1::text IS NULL"),
        };
        let read = query(AssertSqlSafe(format!(
            "SELECT coalesce(array_agg(key), '{{}}'), coalesce(array_agg(count), '{{}}') FROM (\
             SELECT {text}::text AS key, coalesce(target.{count}::float8, 0) AS count \
             FROM {table} AS target WHERE {rest} ORDER BY {key} LIMIT {limit}) AS page"
        )));
        let (keys, counts): (Vec<String>, Vec<f64>) = self.read_one(read.bind(after)).await?;

        let mut rows = ColumnPage {
            next: keys.last().filter(|_| keys.len() == limit).cloned(),
            ..Default::default()
        };
        for (key, count) in keys.into_iter().zip(counts) {
            match self.ids.parse(&key) {
                Ok(id) if id.as_str() == key => {
                    rows.ids.push(id);
                    rows.counts.push(count);
                }
                _ => rows.invalid_keys.extend((count != 0.0).then_some(key)),
            }
        }
        Ok(rows)
    }

    /// The counts in each item's rows, by the item's index in `ids`. A key need not be unique.
    pub async fn counts_of(&self, ids: &[Id]) -> Result<HashMap<usize, Vec<f64>>> {
        let (table, count) = (&self.table, &self.count);
        let read = query(AssertSqlSafe(format!(
            "SELECT coalesce(array_agg(item.n), '{{}}'), \
             coalesce(array_agg(coalesce(found.count::float8, 0)), '{{}}') \
             FROM unnest({}) WITH ORDINALITY AS item (id, n), LATERAL (\
             SELECT target.{count} AS count FROM {table} AS target WHERE {} OFFSET 0) AS found",
            self.id_array(),
            self.has_id(),
        )));
        let (indexes, counts): (Vec<i64>, Vec<f64>) = self.read_one(read.bind(texts(ids))).await?;
        let mut rows: HashMap<usize, Vec<f64>> = HashMap::default();
        for (index, count) in indexes.into_iter().zip(counts) {
            rows.entry(index as usize - 1).or_default().push(count);
        }
        Ok(rows)
    }
}
