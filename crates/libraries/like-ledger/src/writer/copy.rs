//! Adds rows with a binary `COPY`, which needs no escaping and writes pages in bulk.

use sqlx::PgConnection;

use crate::values::MICROS_TO_2000;

/// The signature, no flags and no header extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: i16 = -1;

#[derive(Default)]
pub(crate) struct CopyRows(Vec<u8>);

impl CopyRows {
    /// The field for a time in microseconds since 1970.
    pub fn time(at: i64) -> [u8; 8] {
        (at - MICROS_TO_2000).to_be_bytes()
    }

    pub fn push<const N: usize>(&mut self, fields: [&[u8]; N]) {
        if self.0.is_empty() {
            self.0.extend(HEADER);
        }
        self.0.extend((N as i16).to_be_bytes());
        for field in fields {
            self.0.extend((field.len() as i32).to_be_bytes());
            self.0.extend(field);
        }
    }

    /// `into` is a table with its columns.
    pub async fn copy(mut self, connection: &mut PgConnection, into: &str) -> sqlx::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        self.0.extend(TRAILER.to_be_bytes());
        let statement = format!("COPY {into} FROM STDIN (FORMAT binary)");
        let mut copy = connection.copy_in_raw(&statement).await?;
        copy.send(self.0).await?;
        copy.finish().await.map(drop)
    }
}
