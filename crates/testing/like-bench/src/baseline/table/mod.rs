//! A likes table and a count column in Postgres, with one prepared statement for each request.

mod routes;
mod sql;

use std::{fmt::Display, marker::PhantomData, str::FromStr};

use anyhow::Result;
use deadpool::unmanaged::Pool;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::postgres::{PgArguments, PgHasArrayType, PgRow};
use sqlx::{Decode, Encode, FromRow, PgConnection, Postgres, Type, query::QueryAs, query_as};

use super::{Settings, http::Store};
use crate::input::{Ids, Stock, USERS};
pub use sql::LIST_INDEXES;

/// The type of the tables' keys.
pub trait Key:
    Ord + Display + FromStr + Serialize + DeserializeOwned + Send + Unpin + 'static
where
    Self: Type<Postgres> + PgHasArrayType,
    Self: for<'a> Encode<'a, Postgres> + for<'a> Decode<'a, Postgres>,
{
}

impl Key for i64 {}
impl Key for uuid::Uuid {}
impl Key for String {}

/// It does not use sqlx's own pool, which pings every connection that is handed back.
pub struct Table<K>(Pool<PgConnection>, PhantomData<K>);

impl<K: Key> Store for Table<K> {
    type Id = K;

    async fn open(settings: Settings) -> Result<Self> {
        let connections = (0..settings.tuning.pool).map(|_| settings.postgres());
        let connections = futures_util::future::try_join_all(connections).await?;
        Ok(Self(Pool::from(connections), PhantomData))
    }

    async fn like(&self, item: K, user: K) -> Result<(bool, i64)> {
        self.fetch(query_as(sql::LIKE).bind(item).bind(user)).await
    }

    async fn page(&self, items: &[K], user: K) -> Result<Vec<(i64, bool)>> {
        let query = query_as(sql::PAGE).bind(items).bind(user);
        let (ids, counts, liked): (Vec<K>, _, Vec<K>) = self.fetch(query).await?;
        let count = counts_by_id(ids, counts);
        let state = |item| (count(item), liked.contains(item));
        Ok(items.iter().map(state).collect())
    }

    fn own_routes(config: &mut actix_web::web::ServiceConfig) {
        routes::add::<K>(config);
    }
}

type Query<'a, Row> = QueryAs<'a, Postgres, Row, PgArguments>;

impl<K> Table<K> {
    async fn fetch<Row>(&self, query: Query<'_, Row>) -> Result<Row>
    where
        Row: for<'a> FromRow<'a, PgRow> + Send + Unpin,
    {
        Ok(query.fetch_one(&mut *self.0.get().await?).await?)
    }
}

fn counts_by_id<K: Ord>(ids: Vec<K>, counts: Vec<i64>) -> impl Fn(&K) -> i64 {
    let mut rows: Vec<(K, i64)> = ids.into_iter().zip(counts).collect();
    rows.sort_unstable();
    move |item| (rows.binary_search_by(|(id, _)| id.cmp(item))).map_or(0, |at| rows[at].1)
}

/// The statements that create the likes table, holding `stock`.
///
/// The user leads the key, so that a feed page finds all of its likes in one place. The key is
/// built after the rows are written, as the indexes of a seeded ledger are.
pub fn create_table(ids: Ids, stock: Stock) -> String {
    let (id, step, counts) = (ids.sql_type(), Stock::STEP, stock.sql());
    format!(
        "CREATE TABLE post_likes (
             user_id {id} NOT NULL, post_id {id} NOT NULL, at timestamptz NOT NULL DEFAULT now());
         INSERT INTO post_likes (post_id, user_id)
         SELECT id_of(item), id_of((item * {step} + liker) % {USERS} + 1)
         FROM {counts}, generate_series(0, count - 1) AS liker;
         SET LOCAL maintenance_work_mem = '1GB';
         ALTER TABLE post_likes ADD PRIMARY KEY (user_id, post_id)"
    )
}
