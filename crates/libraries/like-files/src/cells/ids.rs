//! Ids and totals, and the apostrophe that keeps a text id safe in a CSV file.

use std::borrow::Cow;

use like_events::{Id, IdType};

use super::{Bad, ROUNDED, ambiguous, is_digits, is_null, is_rounded, wrong};

/// A float holds every integer of this many digits.
const EXACT_DIGITS: usize = 15;
const MAX_TOTAL: i64 = (1 << 53) - 1;

/// How literally a file's text ids are read.
#[derive(Clone, Copy, Debug)]
pub struct Spelling {
    pub verbatim: bool,
    pub strip: bool,
    /// Whether a backslash may or may not be an escape.
    pub undecided: bool,
}

impl Spelling {
    pub fn id(self, ids: IdType, cell: &str) -> Result<Id, Bad> {
        let cell = match ids {
            IdType::Text => self.text(cell)?.into(),
            _ => match ids.parse(cell) {
                Ok(id) => return Ok(id),
                Err(_) => plain(cell)?,
            },
        };
        ids.parse(&cell).or_else(wrong)
    }

    fn text(self, cell: &str) -> Result<&str, Bad> {
        let cell = if self.strip { cell.trim() } else { cell };
        if self.undecided && cell.contains('\\') && !is_null(cell) {
            return ambiguous(
                "has a backslash. Add --format escaped if the file is from mysql or Postgres's \
                 text COPY, or --format tsv if a backslash stands for itself",
            );
        }
        match cell.strip_prefix('\'') {
            _ if self.verbatim => Ok(cell),
            Some(guarded) if needs_guard(guarded) => Ok(guarded),
            _ if cell.trim().is_empty() => Ok(""),
            _ if is_null(cell) => wrong("stands for no value; if it is an id, add --verbatim"),
            _ if is_rounded(cell) => wrong(format!("{ROUNDED}; if it is the id, add --verbatim")),
            _ if cell.contains(char::REPLACEMENT_CHARACTER) => wrong(
                "has U+FFFD, the mark of bytes that could not be decoded; check --encoding, or if \
                 it is the id, add --verbatim",
            ),
            _ if cell.trim() != cell => ambiguous(
                "has spaces around it. Add --strip if they are padding, or --verbatim if they \
                 belong to the id",
            ),
            _ => Ok(cell),
        }
    }
}

/// Puts an apostrophe before a text id that a spreadsheet would run, or that would not be read back
/// as itself.
pub fn escape_for_csv(id: &str) -> Cow<'_, str> {
    match needs_guard(id) {
        true => format!("'{id}").into(),
        false => id.into(),
    }
}

fn needs_guard(id: &str) -> bool {
    let bare = id.trim_start_matches('\'');
    bare.starts_with(['=', '+', '-', '@'])
        || bare.trim() != bare
        || (is_null(bare) && !bare.is_empty())
        || is_rounded(bare)
        || bare.contains(char::REPLACEMENT_CHARACTER)
}

pub fn total(cell: &str) -> Result<i64, Bad> {
    match plain(cell)?.parse() {
        Ok(total @ 0..=MAX_TOTAL) => Ok(total),
        _ => wrong(format!("must be a whole number from 0 to {MAX_TOTAL}")),
    }
}

/// A number or a UUID without what spreadsheets and data frames put around it: ="42", '42, 42.0
/// and 1,042.
fn plain(cell: &str) -> Result<Cow<'_, str>, Bad> {
    let cell = cell
        .trim()
        .trim_start_matches(['=', '\''])
        .trim_matches('"');
    if is_null(cell) {
        return Ok("".into());
    }
    if is_rounded(cell) {
        return spelled_out(cell).map_or_else(|| wrong(ROUNDED), |digits| Ok(digits.into()));
    }
    let whole = match cell.rsplit_once(['.', ',']) {
        Some((whole, "0" | "00")) if whole.len() > EXACT_DIGITS => {
            return wrong(
                "has been a floating-point number, which may have changed its last digits",
            );
        }
        Some((whole, "0" | "00")) => whole,
        _ => cell,
    };
    // One point may be a decimal point, and two cannot.
    let has_points = whole.matches('.').count() > 1;
    let is_separator =
        |c| matches!(c, ',' | ' ' | '\u{a0}' | '\u{202f}') || (c == '.' && has_points);
    let groups: Vec<&str> = whole.split(is_separator).collect();
    let is_thousands = |group: &&str| group.len() == 3 && is_digits(group);
    Ok(match groups.split_first() {
        Some((first, rest)) if first.len() <= 3 && rest.iter().all(is_thousands) => {
            groups.concat().into()
        }
        _ => whole.into(),
    })
}

/// The digits of a number with an exponent, if it has them all: 1.25E+02, or R's 1e+05.
fn spelled_out(cell: &str) -> Option<String> {
    let (mantissa, exponent) = cell.split_once(['E', 'e'])?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let exponent = exponent.parse().ok().filter(|e| *e < EXACT_DIGITS)?;
    match fraction.len() {
        0 if cell.contains('e') && is_digits(whole) => {
            Some(whole.to_owned() + &"0".repeat(exponent))
        }
        places if places == exponent => Some(format!("{whole}{fraction}")),
        _ => None,
    }
}
