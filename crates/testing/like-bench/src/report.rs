//! The medians of one workload's runs, as tables and as verdicts on its targets.

use crate::markdown::{grouped, millis, row, table, verdict};
use crate::measure::Measurement;
use crate::system::System;
use crate::workload::{Target, Workload};

/// In MB, for each of the product's services.
const MEMORY_LIMIT: f64 = 150.0;

/// One system's runs of one workload. Its figures need at least one.
pub struct Runs {
    pub system: System,
    /// What its row is called.
    pub label: String,
    pub measurements: Vec<Measurement>,
}

impl Runs {
    pub fn of(system: System, label: String) -> Self {
        Self {
            system,
            label,
            measurements: Vec::new(),
        }
    }

    fn median(&self, figure: impl Fn(&Measurement) -> f64) -> f64 {
        median(self.measurements.iter().map(figure).collect())
    }

    pub fn rate(&self) -> f64 {
        self.median(|run| run.rate)
    }

    pub fn p50(&self) -> f64 {
        self.median(|run| millis(run.latency.p50))
    }

    pub fn p99(&self) -> f64 {
        self.median(|run| millis(run.latency.p99))
    }

    /// The highest of any run, for each service.
    fn peak_rss(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let services = self.measurements[0].peak_rss.iter().enumerate();
        services.map(|(index, (name, _))| {
            let peaks = self.measurements.iter().map(|run| run.peak_rss[index].1);
            (*name, peaks.fold(0.0, f64::max))
        })
    }
}

/// Of an even number of values, the mean of the middle two.
pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

pub fn print(workload: &Workload, all: &[Runs]) {
    println!(
        "\n## {}\n\nLoad: {}; {} connection(s), {:?}, median of {}.",
        workload.name,
        workload.about,
        workload.connections,
        workload.duration,
        all[0].measurements.len()
    );
    table(&["", "A second", "Range", "p50, ms", "p99, ms", "Peak MB"]);
    for runs in all {
        let rates = runs.measurements.iter().map(|run| run.rate);
        let lowest = rates.clone().fold(f64::MAX, f64::min);
        let highest = rates.fold(0.0, f64::max);
        let memory = runs.peak_rss().map(|(name, mb)| format!("{name} {mb:.0}"));
        row(&[
            runs.label.clone(),
            grouped(runs.rate()),
            format!("{} to {}", grouped(lowest), grouped(highest)),
            format!("{:.2}", runs.p50()),
            format!("{:.2}", runs.p99()),
            memory.collect::<Vec<_>>().join(", "),
        ]);
    }
    table(&["CPU for each, µs", "In all", "By part"]);
    for runs in all {
        let parts = runs.measurements[0].cpu.iter().enumerate();
        let parts = parts.map(|(index, (name, _))| (*name, runs.median(|run| run.cpu[index].1)));
        let total = runs.median(|run| run.cpu.iter().map(|part| part.1).sum());
        let total = format!("{:.1}", total * 1e6);
        row(&[runs.label.clone(), total, by_part(parts, 1.0)]);
    }
    println!();
    for line in verdicts(workload.target, all) {
        println!("- {line}");
    }
}

/// Each part's seconds of CPU, as microseconds for each of `operations`.
pub fn by_part(cpu: impl IntoIterator<Item = (&'static str, f64)>, operations: f64) -> String {
    let part = |(name, seconds): (_, f64)| format!("{name} {:.1}", seconds * 1e6 / operations);
    cpu.into_iter().map(part).collect::<Vec<_>>().join(", ")
}

/// Judges only what the systems that ran allow. For a share, plain likes come second.
fn verdicts(target: Target, all: &[Runs]) -> Vec<String> {
    let of = |system| all.iter().find(|runs| runs.system == system);
    let Some(product) = of(System::Product) else {
        return Vec::new();
    };
    let mut lines = Vec::new();
    match (target, of(System::Table), of(System::Textbook)) {
        (Target::Rate(wanted), Some(table), Some(textbook)) => {
            let better = std::cmp::max_by(table, textbook, |a, b| a.rate().total_cmp(&b.rate()));
            let (name, ratio) = (better.system, product.rate() / better.rate());
            let claim = format!("{ratio:.2} times the rate of {name}, the better baseline");
            lines.push(verdict(
                ratio >= wanted,
                &format!("{claim} (at least {wanted})"),
            ));
            let (ours, theirs) = (product.p99(), better.p99());
            let claim = format!("p99 of {ours:.2} ms against its {theirs:.2} ms (no worse)");
            lines.push(verdict(ours <= theirs, &claim));
        }
        (Target::Latency(allowed), Some(table), _) => {
            let ratio = product.p50() / table.p50();
            let claim = format!("{ratio:.2} times the p50 of table (at most {allowed})");
            lines.push(verdict(ratio <= allowed, &claim));
        }
        (Target::Floor(wanted), ..) => {
            let [rate, least] = [product.rate(), wanted].map(grouped);
            let claim = format!("{rate} likes a second reach the column (at least {least})");
            lines.push(verdict(product.rate() >= wanted, &claim));
        }
        (Target::Share(wanted), ..) if let [_, likes] = all => {
            let (share, wanted) = (product.rate() / likes.rate() * 100.0, wanted * 100.0);
            let claim = format!("{share:.1}% of the rate of plain likes (at least {wanted}%)");
            lines.push(verdict(share >= wanted, &claim));
        }
        _ => lines.push("not judged: speed, since a baseline was left out".into()),
    }
    lines.extend(product.peak_rss().map(|(name, peak)| {
        let claim = format!("{name} peaks at {peak:.0} MB (under {MEMORY_LIMIT})");
        verdict(peak < MEMORY_LIMIT, &claim)
    }));
    lines
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::load::Latency;

    fn runs(system: System, rates: &[f64], latency: u64, rss: f64) -> Runs {
        let time = Duration::from_millis(latency);
        let measurement = |rate: &f64| Measurement {
            rate: *rate,
            latency: Latency {
                p50: time,
                p99: time,
                max: time,
            },
            peak_rss: vec![("service", rss)],
            cpu: Vec::new(),
        };
        Runs {
            system,
            label: String::new(),
            measurements: rates.iter().map(measurement).collect(),
        }
    }

    #[test]
    fn the_median_is_judged_against_the_better_baseline() {
        let all = [
            runs(System::Product, &[900.0, 240.0, 10.0], 5, 150.0),
            runs(System::Table, &[50.0], 1, 1.0),
            runs(System::Textbook, &[100.0], 6, 1.0),
        ];
        let met = |target| -> Vec<bool> {
            let lines = verdicts(target, &all);
            lines.iter().map(|line| line.starts_with("met")).collect()
        };
        assert_eq!(met(Target::Rate(2.5)), [false, true, false]);
        assert_eq!(met(Target::Rate(2.0)), [true, true, false]);
        assert_eq!(met(Target::Floor(240.0)), [true, false]);
        assert_eq!(met(Target::Floor(241.0)), [false, false]);
        assert_eq!(met(Target::Latency(4.0)), [false, false]);
    }

    #[test]
    fn a_share_is_of_plain_likes() {
        let all = [79.0, 100.0].map(|rate| runs(System::Product, &[rate], 1, 1.0));
        assert!(verdicts(Target::Share(0.8), &all)[0].starts_with("MISSED: 79.0%"));
        assert!(verdicts(Target::Share(0.7), &all)[0].starts_with("met"));
    }
}
