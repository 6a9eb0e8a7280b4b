//! Reads one cell as an id, a total or a time.

mod ids;
mod times;

pub use ids::{Spelling, guard, total};
pub use times::{Clock, format_time, parse_time};

/// Why a cell was not read. The text goes on from the cell's name and value.
#[derive(Debug, PartialEq, Eq)]
pub enum Bad {
    /// The row is rejected.
    Wrong(String),
    /// It could mean two things, and so could other rows: reading stops.
    Ambiguous(String),
}

fn wrong<T>(why: impl ToString) -> Result<T, Bad> {
    Err(Bad::Wrong(why.to_string()))
}

fn ambiguous<T>(why: impl ToString) -> Result<T, Bad> {
    Err(Bad::Ambiguous(why.to_string()))
}

/// Nothing, as databases write it.
pub fn is_null(cell: &str) -> bool {
    matches!(cell, "" | "NULL" | "\\N")
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// How a spreadsheet shows a number whose last digits it has dropped: 9.0072E+15.
fn is_rounded(cell: &str) -> bool {
    let parts = cell.split_once("E+").or_else(|| cell.split_once("e+"));
    parts.is_some_and(|(mantissa, exponent)| {
        let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, "0"));
        [whole.trim_start_matches('-'), fraction, exponent].map(is_digits) == [true; 3]
    })
}

const ROUNDED: &str = "was rounded by a spreadsheet, and its last digits are lost. Use the file \
    from before the spreadsheet saved it, or load that column into the spreadsheet as text";
