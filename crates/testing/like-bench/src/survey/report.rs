//! The survey's tables, in Markdown. Each row is printed as soon as it is measured.

use std::time::Duration;

use super::callers::Caller;
use super::parts::Part;
use super::row::Row;
use super::site::Timed;
use crate::markdown::{self, grouped, millis};

const COLUMNS: [&str; 16] = [
    "Row",
    "Caller",
    "Connections",
    "Requests/s",
    "p50 ms",
    "p99 ms",
    "Table's/s",
    "p50 ms",
    "p99 ms",
    "Ratio",
    "like-api µs",
    "Redis µs",
    "Postgres µs",
    "All µs",
    "Table's µs",
    "Notes",
];

pub fn list(parts: &[Part]) {
    for part in parts {
        println!("{}: {}", part.name, part.about);
        for row in &part.rows {
            let name = format!("{}/{}", part.name, row.name);
            println!(
                "  {name:<22}{}; {} connection(s)",
                row.about, row.connections
            );
        }
    }
}

pub fn introduce(load: Duration) {
    println!(
        "# Survey\n\nOne run of up to {load:?} for each row and caller; the table always has a key. \
         A write counts once it is in the business column. Columns in µs are CPU for each request: \
         in three of the product's parts, then in all processes, the generator too."
    );
}

pub fn begin(part: &Part) {
    println!("\n## {}\n\n{}.", part.name, part.about);
    markdown::table(&COLUMNS);
}

#[derive(Default)]
pub struct Report {
    /// The ratio and the name of each row that is slower than the table.
    slower: Vec<(f64, String)>,
    compared: usize,
}

impl Report {
    pub fn add(
        &mut self,
        name: &str,
        row: &Row,
        caller: Caller,
        ours: &Timed,
        table: Option<&Timed>,
    ) {
        let ratio = table.map(|table| ours.measurement.rate / table.measurement.rate);
        let mut cells = vec![name.into(), caller.to_string(), row.connections.to_string()];
        cells.extend(speed(ours));
        cells.extend(table.map(speed).unwrap_or_default());
        cells.push(ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default());
        cells.extend(["like-api", "Redis", "Postgres"].map(|part| cpu(ours, |name| name == part)));
        cells.push(cpu(ours, |_| true));
        cells.push(table.map(|table| cpu(table, |_| true)).unwrap_or_default());
        let of_table = table
            .into_iter()
            .flat_map(notes)
            .map(|note| format!("table: {note}"));
        let notes: Vec<String> = [row.about.into()]
            .into_iter()
            .chain(notes(ours))
            .chain(of_table)
            .collect();
        cells.push(notes.join("; "));
        markdown::row(&cells);

        self.compared += usize::from(ratio.is_some());
        let slower = ratio.filter(|ratio| *ratio < 1.0);
        (self.slower).extend(slower.map(|ratio| (ratio, format!("{name} ({caller})"))));
    }

    pub fn end(mut self) {
        let (slower, compared) = (self.slower.len(), self.compared);
        println!("\n## Slower than the table: {slower} of {compared}\n");
        self.slower.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (ratio, name) in self.slower {
            println!("- {name}: {ratio:.2} of its rate");
        }
    }
}

fn speed(timed: &Timed) -> [String; 3] {
    let (rate, latency) = (timed.measurement.rate, timed.measurement.latency);
    let [p50, p99] = [latency.p50, latency.p99].map(|time| format!("{:.2}", millis(time)));
    [grouped(rate), p50, p99]
}

/// Microseconds of CPU a request, in the processes that count.
fn cpu(timed: &Timed, counts: impl Fn(&str) -> bool) -> String {
    let parts = timed.measurement.cpu.iter().filter(|part| counts(part.0));
    format!("{:.1}", parts.map(|part| part.1).sum::<f64>() * 1e6)
}

fn notes(timed: &Timed) -> impl Iterator<Item = String> {
    let waited_for_column = timed.answered > timed.measurement.rate * 1.05;
    let notes = [
        waited_for_column.then(|| format!("{}/s until the last reply", grouped(timed.answered))),
        (timed.refusals > 0).then(|| format!("{} got 503", timed.refusals)),
        timed
            .beside
            .map(|rate| format!("{} likes/s", grouped(rate))),
    ];
    notes.into_iter().flatten()
}
