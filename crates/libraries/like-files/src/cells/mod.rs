//! Reads one cell as an id, a total or a time.

mod ids;
mod times;

pub use ids::{Spelling, escape_for_csv, total};
pub use times::{Clock, format_time, parse_time};

/// Why a cell was not read. In a message, the text follows the cell's name and value.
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

/// Whether the cell is one of the ways in which databases write NULL.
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

/// Each program spells a boolean in its own way. The last of each is MySQL's BIT(1).
pub fn boolean(cell: &str) -> Option<bool> {
    let is_among = |words: [&str; 7]| words.iter().any(|word| word.eq_ignore_ascii_case(cell));
    let yes = is_among(["true", "t", "yes", "y", "1", "1.0", "\u{1}"]);
    (yes || is_among(["false", "f", "no", "n", "0", "0.0", "\0"])).then_some(yes)
}

pub fn is_same(cell: &str, value: &str) -> bool {
    cell == value
        || (is_null(cell) && is_null(value))
        || boolean(cell).is_some_and(|cell| Some(cell) == boolean(value))
        || is_same_number(cell, value)
}

/// Whether the two are one number, like -1 and -1.00. Strings of digits and large numbers may be
/// ids, so they are compared as text.
fn is_same_number(one: &str, other: &str) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let small = |text: &str| text.parse::<f64>().ok().filter(|number| number.abs() < 1e9);
    !(is_digits(one) && is_digits(other)) && small(one).is_some_and(|one| Some(one) == small(other))
}
