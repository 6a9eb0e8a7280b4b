//! Times, as microseconds since 1970.

use chrono::{
    DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, TimeZone,
    format::{Parsed, StrftimeItems, parse},
};
use chrono_tz::Tz;

use super::{Bad, ROUNDED, ambiguous, is_digits, is_null, is_rounded, wrong};
use crate::options::Dates;

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
/// Clocks may differ by this much, as for a write's `at`.
const AHEAD: i64 = 60 * SECOND;
/// No zone is further ahead of UTC.
const FURTHEST_ZONE: i64 = 14 * 3600 * SECOND;
/// Excel's number for 1970-01-01, and the numbers that are more likely its days than seconds.
const EXCEL_1970: i64 = 25_569;
const EXCEL_DAYS: std::ops::Range<i64> = EXCEL_1970..80_000;

const PLAIN_DATES: &[&str] = &[
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y年%m月%d日",
    "%d.%m.%Y",
    "%d-%B-%Y",
    "%d-%B-%y",
    "%d %B %Y",
    "%B %d, %Y",
    "%B %d %Y",
];
const DAY_FIRST: &[&str] = &["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", "%d-%m-%y", "%d.%m.%y"];
const MONTH_FIRST: &[&str] = &["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y"];
const TIMES: &[&str] = &[
    "%H:%M:%S%.f",
    "%H:%M:%S%.f %#z",
    "%H:%M",
    "%H:%M %#z",
    "%I:%M:%S%.f %p",
    "%I:%M %p",
];
const NOT_A_TIME: &str = "is not a time such as 2020-04-03T12:00:00Z, 2020-04-03 12:00:00, \
    2020-04-03, or Unix seconds or milliseconds";

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub dates: Option<Dates>,
    pub zone: Option<Tz>,
    pub now: i64,
}

/// A time as it is written.
#[derive(Clone, Copy, PartialEq)]
enum Written {
    Exact(i64),
    Local(NaiveDateTime),
}

/// Reads a time that an operator typed. One without a zone is UTC.
pub fn parse_time(text: &str) -> Result<i64, String> {
    let clock = Clock {
        dates: None,
        zone: Some(Tz::UTC),
        now: chrono::Utc::now().timestamp_micros(),
    };
    match clock.time(text) {
        Ok(0) => Err(format!("it {NOT_A_TIME}")),
        Ok(at) => Ok(at),
        Err(Bad::Wrong(why)) => Err(format!("it {why}")),
        Err(Bad::Ambiguous(_)) => Err("it could mean two times; write it as 2020-04-03".into()),
    }
}

/// RFC 3339 in UTC, with as many digits as it takes.
pub fn format_time(at: i64) -> String {
    let time = DateTime::from_timestamp_micros(at).unwrap_or_default();
    time.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

impl Clock {
    /// 0 if the cell holds no time.
    pub fn time(&self, cell: &str) -> Result<i64, Bad> {
        let cell = cell.trim();
        // The second is MySQL's way to say that there is none.
        if is_null(cell) || cell.starts_with("0000-00-00") {
            return Ok(0);
        }
        let written = self.read(cell)?;
        let at = match written {
            Written::Exact(at) => at,
            Written::Local(time) => self.place(time)?,
        };
        let maybe_local = self.zone.is_none() && matches!(written, Written::Local(_));
        match at - self.now {
            _ if at < 0 => wrong("is before 1970"),
            ..=AHEAD => Ok(at),
            ..=FURTHEST_ZONE if maybe_local => ambiguous(
                "is in the future if it is UTC. Name the file's zone, as in --timezone \
                 Asia/Shanghai or --timezone UTC",
            ),
            _ => wrong("is in the future"),
        }
    }

    /// When the clocks go back, this takes the earlier time, so that an import undoes no newer write.
    fn place(&self, time: NaiveDateTime) -> Result<i64, Bad> {
        let Some(zone) = self.zone else {
            return Ok(time.and_utc().timestamp_micros());
        };
        match zone.from_local_datetime(&time).earliest() {
            Some(time) => Ok(time.timestamp_micros()),
            None => wrong(format!("is a time that the clocks skipped in {zone}")),
        }
    }

    fn read(&self, cell: &str) -> Result<Written, Bad> {
        if let Ok(time) = DateTime::parse_from_rfc3339(cell) {
            return Ok(Written::Exact(time.timestamp_micros()));
        }
        let (whole, fraction) = cell.split_once(['.', ',']).unwrap_or((cell, "0"));
        if is_digits(whole.trim_start_matches('-')) && is_digits(fraction) {
            return self.number(whole, fraction);
        }
        if let Some(time) = calendar(cell, PLAIN_DATES) {
            return Ok(time);
        }
        if let Ok(time) = DateTime::parse_from_rfc2822(cell) {
            return Ok(Written::Exact(time.timestamp_micros()));
        }
        let readings = match self.dates {
            Some(Dates::Dmy) => (calendar(cell, DAY_FIRST), None),
            Some(Dates::Mdy) => (None, calendar(cell, MONTH_FIRST)),
            _ => (calendar(cell, DAY_FIRST), calendar(cell, MONTH_FIRST)),
        };
        match readings {
            (Some(one), Some(other)) if one != other => {
                ambiguous("may have the day or the month first. Add --dates dmy or --dates mdy")
            }
            (Some(time), _) | (_, Some(time)) => Ok(time),
            _ if is_rounded(cell) => wrong(ROUNDED),
            _ => wrong(NOT_A_TIME),
        }
    }

    /// The unit follows from the size: read in any other, the time would be before 1974 or after
    /// the year 5000.
    fn number(&self, whole: &str, fraction: &str) -> Result<Written, Bad> {
        let number = match whole.parse::<i64>() {
            _ if whole.starts_with('-') => return wrong("is before 1970"),
            Ok(number) => number,
            Err(_) => return wrong("is in the future"),
        };
        let fraction: f64 = format!("0.{fraction}").parse().unwrap_or_default();
        let of = |unit: i64| number * unit + (fraction * unit as f64).round() as i64;
        if self.dates != Some(Dates::Unix) {
            if let Some(time) = compact(whole) {
                return Ok(Written::Local(time));
            }
            if EXCEL_DAYS.contains(&number) {
                if self.dates != Some(Dates::Excel) {
                    return ambiguous(
                        "may count days, as Excel does, or seconds. Add --dates excel or --dates \
                         unix",
                    );
                }
                let seconds = (of(DAY) - EXCEL_1970 * DAY + SECOND / 2) / SECOND;
                let time = DateTime::from_timestamp(seconds, 0).unwrap_or_default();
                return Ok(Written::Local(time.naive_utc()));
            }
        }
        Ok(Written::Exact(match number.checked_ilog10() {
            None | Some(..11) => of(SECOND),
            Some(11..14) => of(1000),
            Some(14..17) => number,
            Some(_) => number / 1000,
        }))
    }
}

/// 20200403 or 20200403120000.
fn compact(digits: &str) -> Option<NaiveDateTime> {
    let time = match digits.len() {
        8 => NaiveDate::parse_from_str(digits, "%Y%m%d").ok()?.into(),
        14 => NaiveDateTime::parse_from_str(digits, "%Y%m%d%H%M%S").ok()?,
        _ => return None,
    };
    (1970..2100).contains(&time.year()).then_some(time)
}

/// A date in one of these forms, and perhaps a time of day and an offset.
fn calendar(cell: &str, dates: &[&str]) -> Option<Written> {
    let (cell, utc) = match cell.strip_suffix("UTC").or(cell.strip_suffix("GMT")) {
        Some(rest) => (rest.trim_end(), Some(0)),
        None => (cell, None),
    };
    // %Y would take the 20 of 03/04/20 for a year.
    let (date, rest) = dates.iter().find_map(|form| {
        let found = NaiveDate::parse_and_remainder(cell, form).ok();
        found.filter(|(date, _)| date.year() >= 1000 || cell.starts_with("000"))
    })?;
    let (time, offset) = match rest.strip_prefix(['T', ' ', ',']) {
        None if rest.is_empty() => (NaiveTime::MIN, None),
        None => return None,
        Some(rest) => TIMES.iter().find_map(|form| {
            let mut parsed = Parsed::new();
            parse(&mut parsed, rest.trim_start(), StrftimeItems::new(form)).ok()?;
            Some((parsed.to_naive_time().ok()?, parsed.offset()))
        })?,
    };
    let time = date.and_time(time);
    Some(match offset.or(utc) {
        Some(offset) => {
            Written::Exact(time.and_utc().timestamp_micros() - i64::from(offset) * SECOND)
        }
        None => Written::Local(time),
    })
}
