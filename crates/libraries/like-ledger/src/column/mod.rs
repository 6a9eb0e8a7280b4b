//! A count column in one of the application's own tables.

mod check;
mod read;
mod rows;
mod source;
mod writer;

use like_events::IdType;

pub use check::ColumnCheck;
pub use read::ColumnPage;
pub use source::ColumnSource;
pub use writer::ColumnWriter;

use crate::Database;

/// Every transaction on the application's tables starts with this statement.
pub(crate) const APPLICATION_PATH: &str = include_str!("application_path.sql");

/// A column that has been found, with its names quoted for SQL.
#[derive(Clone)]
pub struct CountColumn {
    database: Database,
    ids: IdType,
    /// The name includes the schema.
    table: String,
    /// Equal for two columns only if they are in the same table, under whatever name.
    table_identity: String,
    key: String,
    count: String,
    /// The type that an id is cast to, so that the key's index can find it.
    id_type: String,
    key_type: SqlType,
}

#[derive(Clone)]
struct SqlType {
    name: String,
    /// Quoted. An extension's schema need not be in the search path.
    schema: String,
}

impl CountColumn {
    /// The condition that the row `target` has the id `item.id`.
    fn has_id(&self) -> String {
        let key = &self.key;
        let equal = format!("target.{key} {} item.id", self.key_operator("="));
        match self.key_type.name.as_str() {
            // Its index ignores letter case, but ids that differ in case are different items.
            "citext" => format!("{equal} AND target.{key}::text = item.id::text"),
            _ => equal,
        }
    }

    /// The comparison of the key's own type, which is the one that its index supports.
    fn key_operator(&self, operator: &str) -> String {
        format!("OPERATOR({}.{operator})", self.key_type.schema)
    }

    /// The ids in the first parameter, as an array that can be compared with the key.
    fn id_array(&self) -> String {
        format!("$1::text[]::{}[]", self.id_type)
    }
}

fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
