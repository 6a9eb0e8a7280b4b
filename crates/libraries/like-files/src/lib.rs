//! Reads likes from files as people have them, and writes exports. It knows no store.
//!
//! Reading has three layers: `records` cuts the text into cells, `layout` finds out which column is
//! what, and `cells` reads ids and times. A row that is wrong is [`Rejected`] and the rest go on.
//! Where the file could mean two things, reading stops with a [`FileError`] that names the flag.

mod cells;
mod distinct_values;
mod error;
mod filter;
mod id_list;
mod layout;
mod names;
mod options;
mod reader;
mod records;
mod row;
#[cfg(test)]
mod tests;
mod writer;

pub use cells::{format_time, parse_time};
pub use error::FileError;
use error::shown;
pub use id_list::{IdListOptions, read_ids};
pub use options::{Format, Options};
pub use reader::Reader;
pub use row::{Fact, Found, Rejected, Row, Schema, Subject};
pub use writer::{Exported, OutputFormat, Shape, Writer};
