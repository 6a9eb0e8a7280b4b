use like_testkit::Stores;
use sea_orm::{ConnectionTrait, DbBackend};
use uuid::Uuid;

use super::MIGRATIONS;
use crate::{Database, Transaction, entities::*};

/// Creates a schema, and makes it the transaction's search path.
async fn use_new_schema(tx: &Transaction) {
    let name = format!("entities_{}", Uuid::new_v4().simple());
    let create = format!("CREATE SCHEMA {name}; SET LOCAL search_path = {name}");
    tx.execute_unprepared(&create).await.unwrap();
}

/// Each column of the current schema: its table and name, its type, and whether it may be NULL.
async fn columns(tx: &mut Transaction) -> Vec<(String, String, String, String)> {
    let read = "SELECT table_name::text, column_name::text, \
                replace(udt_name, 'varchar', 'text'), is_nullable::text \
                FROM information_schema.columns WHERE table_schema = current_schema() ORDER BY 1, 2";
    sqlx::query_as(read).fetch_all(tx.sql()).await.unwrap()
}

#[tokio::test]
async fn every_entity_matches_the_migrated_schema() {
    let builder = sea_orm::Schema::new(DbBackend::Postgres);
    let tables = [
        builder.create_table_from_entity(action::Entity),
        builder.create_table_from_entity(blocked_user::Entity),
        builder.create_table_from_entity(cap_check::Entity),
        builder.create_table_from_entity(column_sweep::Entity),
        builder.create_table_from_entity(import::Entity),
        builder.create_table_from_entity(import_page::Entity),
        builder.create_table_from_entity(job::Entity),
        builder.create_table_from_entity(job_lease::Entity),
        builder.create_table_from_entity(partition::Entity),
        builder.create_table_from_entity(set_aside::Entity),
        builder.create_table_from_entity(setting::Entity),
        builder.create_table_from_entity(sink::Entity),
        builder.create_table_from_entity(user_total::Entity),
    ];
    let entities = include_str!("../entities/mod.rs").matches("pub mod ");
    assert_eq!(tables.len(), entities.count(), "list every entity here");

    // Nothing is committed, so the shared server is left as it was.
    let database = Database::for_reading("database_url", &Stores::shared().database_url).unwrap();
    let mut tx = database.begin("").await.unwrap();
    use_new_schema(&tx).await;
    for table in &tables {
        tx.execute(table).await.unwrap();
    }
    let described = columns(&mut tx).await;

    use_new_schema(&tx).await;
    tx.execute_unprepared(&MIGRATIONS.join(";")).await.unwrap();
    let mut migrated = columns(&mut tx).await;
    migrated.retain(|(table, column, ..)| {
        let is_left_out = table == "jobs_lease" && column == "until";
        !is_left_out && described.iter().any(|known| known.0 == *table)
    });
    assert_eq!(described, migrated);
}
