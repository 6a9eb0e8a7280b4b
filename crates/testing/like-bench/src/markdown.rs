//! What the measurements print: Markdown, a line at a time, so that a long run shows its progress.

use std::time::Duration;

/// Begins a table. Its first column names the row, and the others hold figures.
pub fn table(titles: &[&str]) {
    println!();
    row(titles);
    println!("|---{}|", "|--:".repeat(titles.len() - 1));
}

pub fn row(cells: &[impl AsRef<str>]) {
    let cells: Vec<&str> = cells.iter().map(AsRef::as_ref).collect();
    println!("| {} |", cells.join(" | "));
}

/// Prints whether a target was met, as an item of a list.
pub fn judge(met: bool, claim: &str) {
    println!("- {}", verdict(met, claim));
}

pub fn verdict(met: bool, claim: &str) -> String {
    format!("{}: {claim}", if met { "met" } else { "MISSED" })
}

/// Rounded, and with its thousands set apart.
pub fn grouped(number: f64) -> String {
    let mut text = format!("{number:.0}");
    let sign = usize::from(text.starts_with('-'));
    for place in (sign + 1..=text.len().saturating_sub(3)).rev().step_by(3) {
        text.insert(place, ',');
    }
    text
}

pub fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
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
}
