//! Converts between Rust values and the arguments and results of queries.

use std::{fmt::Display, time::Duration};

use like_core::{ActionName, Item};
use like_events::Id;
use sea_orm::FromQueryResult;
use serde::de::DeserializeOwned;
use sqlx::{FromRow, postgres::PgRow};

use crate::{LedgerError, Result};

/// Postgres's binary format counts microseconds from the year 2000, which is this long after 1970.
pub(crate) const MICROS_TO_2000: i64 = 946_684_800_000_000;

/// One field of every row, as an array argument.
pub(crate) fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

pub(crate) fn texts(ids: &[Id]) -> Vec<&str> {
    column(ids, Id::as_str)
}

pub(crate) fn numbers(actions: &[ActionName]) -> Vec<i32> {
    column(actions, ActionName::number)
}

/// The items' action numbers and their ids, as two arrays.
pub(crate) fn keys<'a>(items: impl IntoIterator<Item = &'a Item>) -> (Vec<i32>, Vec<&'a str>) {
    let key = |item: &'a Item| (item.action.number(), item.id.as_str());
    items.into_iter().map(key).unzip()
}

/// An array literal of numbers or booleans.
pub(crate) fn array(values: impl Iterator<Item = impl Display>) -> String {
    let values: Vec<_> = values.map(|value| value.to_string()).collect();
    format!("'{{{}}}'", values.join(","))
}

/// A literal with an id on each line. It is hexadecimal, so that no caller's text becomes SQL.
pub(crate) fn lines<'a>(ids: impl Iterator<Item = &'a str>) -> String {
    let lines = ids.collect::<Vec<_>>().join("\n");
    format!("decode('{}', 'hex')", hex::encode(lines))
}

/// Decodes rows as tuples.
pub(crate) fn by_position<T: for<'r> FromRow<'r, PgRow>>(rows: &[PgRow]) -> Result<Vec<T>> {
    rows.iter().map(|row| Ok(T::from_row(row)?)).collect()
}

/// Decodes a row as a struct whose fields are named after the columns.
pub(crate) fn by_name<T: FromQueryResult>(row: PgRow) -> Result<T> {
    Ok(T::from_query_result(&row.into(), "")?)
}

pub(crate) fn all_by_name<T: FromQueryResult>(rows: Vec<PgRow>) -> Result<Vec<T>> {
    rows.into_iter().map(by_name).collect()
}

/// A clock that was set back gives a negative number of seconds, which counts as zero.
pub(crate) fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

pub(crate) fn stored_id(text: &str) -> Result<Id> {
    (text.parse()).map_err(|_| LedgerError::Corrupt("an id that is not valid"))
}

pub(crate) fn stored_item(action: &str, id: &str) -> Result<Item> {
    let (action, id) = (ActionName::parse(action), stored_id(id)?);
    let action = action.ok_or(LedgerError::Corrupt("an action that is not valid"))?;
    Ok(Item { action, id })
}

/// Decodes a column that is in like-core's encoding.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    like_core::decode(bytes).map_err(|error| sqlx::Error::Decode(error.into()).into())
}
