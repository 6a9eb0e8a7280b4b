//! Statistics, and the Markdown that the commands print. They print a line at a time, so that a
//! long run shows its progress.

use std::fmt;
use std::time::Duration;

/// Begins a table whose titles are separated by `|`. The first column names the row.
pub fn table(titles: &str) {
    let figures = "|--:".repeat(titles.matches('|').count());
    println!("\n| {titles} |\n|---{figures}|");
}

/// Prints whether a target was met, as an item of a list.
pub fn judge(is_met: bool, claim: &str) {
    println!("- {}: {claim}", if is_met { "met" } else { "MISSED" });
}

/// Rounds a number, and separates its thousands.
pub fn grouped(number: f64) -> String {
    let mut text = format!("{number:.0}");
    let sign = usize::from(text.starts_with('-'));
    for place in (sign + 1..=text.len().saturating_sub(3)).rev().step_by(3) {
        text.insert(place, ',');
    }
    text
}

/// Of an even number of values, the mean of the middle two.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

/// Percentiles by nearest rank, in milliseconds. With no times they are NaN, which meets no target.
#[derive(Clone, Copy, Default)]
pub struct Latency {
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

impl Latency {
    pub fn of(times: impl IntoIterator<Item = Duration>) -> Self {
        let mut times = Vec::from_iter(times);
        times.sort_unstable();
        let [p50, p99, max] = [50, 99, 100].map(|percent| {
            let time = times.get((times.len() * percent).div_ceil(100).saturating_sub(1));
            time.map_or(f64::NAN, |time| time.as_nanos() as f64 / 1e6)
        });
        Self { p50, p99, max }
    }
}

impl fmt::Display for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { p50, p99, max } = self;
        write!(f, "p50 {p50:.2} ms, p99 {p99:.2} ms, longest {max:.2} ms")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_are_set_apart() {
        assert_eq!(
            [0.2, 999.4, 999.6, -100.0, -123_456.0, 20_000_000.0].map(grouped),
            ["0", "999", "1,000", "-100", "-123,456", "20,000,000"]
        );
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let Latency { p50, p99, max } = Latency::of((1..=200).rev().map(Duration::from_millis));
        assert_eq!([p50, p99, max], [100.0, 198.0, 200.0]);
        assert!(Latency::of([]).p99.is_nan());
    }
}
