//! A likes table and a count column in Postgres: one prepared statement a request.

mod lists;
mod reads;
mod writes;

use std::fmt::{Debug, Display};
use std::future::{Ready, ready};
use std::marker::PhantomData;
use std::str::FromStr;

use actix_web::dev::Payload;
use actix_web::error::{ErrorBadRequest, ErrorInternalServerError, ErrorServiceUnavailable};
use actix_web::{FromRequest, HttpRequest, web};
use anyhow::Result;
use deadpool::unmanaged::Pool;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::postgres::{PgArguments, PgHasArrayType, PgRow};
use sqlx::query::QueryAs;
use sqlx::{AssertSqlSafe, Decode, Encode, FromRow, PgConnection, PgPool, Postgres, Type};
use uuid::Uuid;

use super::Settings;
use super::http::{Store, Worker};
use crate::load::{Ids, USERS};
use crate::stock::Stock;
pub use lists::LIST_INDEXES;

/// `IS TRUE` makes it scan the few likes of one user once, not descend the index for each item.
const PAGE: &str = "
    SELECT coalesce(array_agg(id), '{}'), coalesce(array_agg(like_count), '{}'),
        ARRAY(SELECT post_id FROM post_likes WHERE user_id = $2 AND (post_id = ANY($1)) IS TRUE)
    FROM posts WHERE id = ANY($1)";

/// The type of the tables' keys.
pub trait Key:
    Ord
    + Clone
    + Display
    + FromStr<Err: Debug + Display>
    + Serialize
    + DeserializeOwned
    + Type<Postgres>
    + PgHasArrayType
    + for<'a> Encode<'a, Postgres>
    + for<'a> Decode<'a, Postgres>
    + Send
    + Unpin
    + 'static
{
}

impl Key for i64 {}
impl Key for Uuid {}
impl Key for String {}

/// Not sqlx's own pool, which pings every connection that is handed back.
pub struct Table<K>(Pool<PgConnection>, PhantomData<K>);

impl<K: Key> Store for Table<K> {
    type Id = K;

    async fn open(settings: &Settings) -> Result<Self> {
        let mut connections = Vec::new();
        for _ in 0..settings.tuning.pool {
            connections.push(settings.postgres().await?);
        }
        Ok(Self(Pool::from(connections), PhantomData))
    }

    async fn like(&self, item: K, user: K) -> Result<(bool, i64)> {
        self.one(sqlx::query_as(writes::LIKE).bind(item).bind(user))
            .await
    }

    async fn page(&self, items: &[K], user: K) -> Result<Vec<(i64, bool)>> {
        let query = sqlx::query_as(PAGE).bind(items).bind(user);
        let (ids, counts, liked): (Vec<K>, _, Vec<K>) = self.one(query).await?;
        let count = counts_by_id(ids, counts);
        let state = |item| (count(item), liked.contains(item));
        Ok(items.iter().map(state).collect())
    }

    fn own_routes(routes: &mut web::ServiceConfig) {
        reads::add::<K>(routes);
        writes::add::<K>(routes);
        lists::add::<K>(routes);
    }
}

type Query<'a, Row> = QueryAs<'a, Postgres, Row, PgArguments>;

impl<K> Table<K> {
    async fn one<Row>(&self, query: Query<'_, Row>) -> Result<Row>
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

/// A request that has shown the key.
struct Call<K> {
    table: Table<K>,
    request: HttpRequest,
}

impl<K: Key> FromRequest for Call<K> {
    type Error = actix_web::Error;
    type Future = Ready<actix_web::Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let worker = request.app_data::<web::Data<Worker<Table<K>>>>();
        let worker = worker.ok_or_else(|| ErrorInternalServerError("there is no store"));
        let table = worker.and_then(|worker| worker.authorize(request));
        ready(table.map(|table| Self {
            table: Table(table.0.clone(), PhantomData),
            request: request.clone(),
        }))
    }
}

impl<K: Key> Call<K> {
    async fn one<Row>(&self, query: Query<'_, Row>) -> actix_web::Result<Row>
    where
        Row: for<'a> FromRow<'a, PgRow> + Send + Unpin,
    {
        (self.table.one(query).await).map_err(ErrorServiceUnavailable)
    }

    /// The user of a remark route.
    fn user(&self) -> actix_web::Result<K> {
        let header = self.request.headers().get("user-info");
        let user = header.and_then(|header| header.to_str().ok()?.parse().ok());
        user.ok_or_else(|| ErrorBadRequest("user-info is missing or wrong"))
    }
}

/// Creates the likes table, holding `stock`.
///
/// The user leads the key, so that a feed page finds all of its likes in one place. The key is
/// built after the rows are written, as the indexes of a seeded ledger are.
pub async fn stock_table(database: &PgPool, ids: Ids, stock: Stock) -> Result<()> {
    let (id, step) = (ids.sql_type(), Stock::STEP);
    let create = format!(
        "CREATE TABLE post_likes (
            user_id {id} NOT NULL, post_id {id} NOT NULL, at timestamptz NOT NULL DEFAULT now())"
    );
    let fill = format!(
        "INSERT INTO post_likes (post_id, user_id)
         SELECT id_of(item), id_of((item * {step} + liker) % {USERS} + 1)
         FROM unnest($1, $2) AS stock (item, count), generate_series(0, count - 1) AS liker"
    );
    let key = "SET LOCAL maintenance_work_mem = '1GB';
               ALTER TABLE post_likes ADD PRIMARY KEY (user_id, post_id)";
    let (items, counts) = stock.as_arrays();
    sqlx::raw_sql(AssertSqlSafe(create))
        .execute(database)
        .await?;
    let fill = sqlx::query(AssertSqlSafe(fill)).bind(items).bind(counts);
    fill.execute(database).await?;
    sqlx::raw_sql(key).execute(database).await?;
    Ok(())
}
