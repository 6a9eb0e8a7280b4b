//! The main run, which has each workload on each system in turn, and the sweep, which tunes the
//! baselines.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use like_testkit::Servers;

use crate::baseline::Tuning;
use crate::report::{Latency, grouped, judge, median, table};
use crate::runner::{Caller, Measurement};
use crate::scenarios::{self, Target, Workload};
use crate::site::{Action, Site, System};
use crate::usage;

#[derive(Args)]
pub struct Choice {
    /// Workloads to run, such as likes, hot or feed [default: all]
    #[arg(short, long, value_delimiter = ',')]
    workloads: Vec<String>,
    /// Systems to run
    #[arg(short, long, value_delimiter = ',')]
    #[arg(default_value = "product,table,textbook")]
    systems: Vec<System>,
    /// Runs of each workload on each system, of which the median counts
    #[arg(short, long, default_value_t = 3, value_parser = value_parser!(u64).range(1..))]
    rounds: u64,
    /// Seconds of load in each run [default: each workload's own]
    #[arg(long, value_parser = value_parser!(u64).range(1..=3600))]
    seconds: Option<u64>,
}

#[derive(Args)]
pub struct Compare {
    #[command(flatten)]
    choice: Choice,
    /// Instances of like-api, over which the connections are spread evenly
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u8).range(1..))]
    instances: u8,
    /// Rank the product's likes
    #[arg(long)]
    rankings: bool,
    /// Draw the headline rates into this SVG file. Only a whole run with the defaults may
    #[arg(long, value_name = "FILE", exclusive = true)]
    chart: Option<PathBuf>,
}

impl Compare {
    pub async fn run(self) -> Result<()> {
        let may_draw = self.chart.is_none() || !cfg!(debug_assertions);
        ensure!(may_draw, "--chart needs an optimised build");
        let (workloads, mut headlines) = (self.choice.workloads()?, Vec::new());
        let mut servers = Servers::start().await?;
        for workload in workloads {
            let (about, target) = (workload.about.clone(), workload.target);
            let all = self
                .choice
                .measure(&mut servers, self.contenders(workload))
                .await?;
            for (is_met, claim) in verdicts(target, &all) {
                judge(is_met, &claim);
            }
            if let Target::TimesBaseline(_) = target {
                headlines.push((about, all.iter().map(|(on, one)| (*on, one.rate)).collect()));
            }
        }
        if let Some(path) = &self.chart {
            fs::write(path, super::chart::draw(&headlines)).context("cannot write the chart")?;
        }
        servers.stop().await
    }

    /// The workload on each system that has it, and plain likes if its target is a share of them.
    fn contenders(&self, workload: Workload) -> Vec<(System, Workload)> {
        let systems = self.choice.systems.iter();
        let systems = systems.filter(|on| **on == System::Product || !workload.run.product_only);
        let mut all = Vec::from_iter(systems.map(|system| (*system, workload.clone())));
        if matches!(workload.target, Target::ShareOfLikes(_)) && !all.is_empty() {
            let mut likes = scenarios::all().workloads.remove(0);
            likes.seconds = workload.seconds;
            all.push((System::Product, likes));
        }
        for (_, Workload { layout, .. }) in &mut all {
            layout.instances = self.instances.into();
            if self.rankings && layout.action == Action::Like {
                layout.action = Action::RankedLike;
            }
        }
        all
    }
}

impl Choice {
    fn workloads(&self) -> Result<Vec<Workload>> {
        let all = scenarios::all().workloads;
        let mut chosen = scenarios::choose(all, &self.workloads, |one| &one.run.name)?;
        for workload in &mut chosen {
            workload.seconds = self.seconds.or(workload.seconds);
        }
        Ok(chosen)
    }

    /// Runs each contender on a new site in each round, and prints and returns their medians.
    async fn measure(
        &self,
        servers: &mut Servers,
        all: Vec<(System, Workload)>,
    ) -> Result<Results> {
        let mut runs = Vec::from_iter(all.iter().map(|_| Vec::new()));
        // Alternating spreads the machine's drift over all contenders.
        for round in 1..=self.rounds {
            for ((system, workload), runs) in all.iter().zip(&mut runs) {
                let (run, seconds) = (&workload.run, workload.seconds.unwrap_or(8));
                let mut site =
                    Site::start(servers, *system, &workload.layout, run.tuning(*system)).await?;
                site.seed = round * 100;
                let timed = run.time(&mut site, Caller::Key, Duration::from_secs(seconds));
                let label = format!("{} on {system}, round {round}", run.name);
                let timed = timed.await.context(label.clone())?;
                eprintln!("{label}: {:.0}/s, {}", timed.rate, timed.latency);
                runs.push(timed);
                site.remove().await?;
            }
        }
        if let Some((_, Workload { run, about, .. })) = all.first() {
            println!("\n## {}\n\n{about}; median of {}.", run.name, self.rounds);
            table("| A second | Each run | p50, ms | p99, ms | Peak MB | CPU for each, µs");
        }
        let mut results = Results::new();
        for ((system, workload), runs) in all.iter().zip(&runs) {
            let label = format!("{} on {system}", workload.run.name);
            results.push((*system, summarize(&label, runs)));
        }
        Ok(results)
    }

    /// Tunes one setting at a time, each from the best point found so far.
    pub async fn sweep(self) -> Result<()> {
        type Setting = (fn(&mut Tuning) -> &mut u16, &'static [u16]);
        let pool: Setting = (|it| &mut it.pool, &[1, 2, 4, 8, 16, 32, 64]);
        let workers: Setting = (|it| &mut it.workers, &[1, 2, 4]);
        let prefetch: Setting = (|it| &mut it.prefetch, &[16, 64, 256, 1024]);
        let (workloads, mut servers) = (self.workloads()?, Servers::start().await?);
        for workload in workloads.iter().filter(|one| !one.run.product_only) {
            for &system in &self.systems {
                let settings = match (system, workload.run.traffic.route.writes()) {
                    (System::Product, _) => continue,
                    (System::Table, _) => vec![pool, workers],
                    // Reads leave the consumer idle.
                    (_, None) => vec![workers],
                    _ => vec![pool, workers, prefetch],
                };
                let mut best = workload.run.tuning(system);
                for (setting, values) in settings {
                    let points = values.iter().map(|value| {
                        let (mut point, mut tuning) = (workload.clone(), best);
                        *setting(&mut tuning) = *value;
                        point.run.table = Some(tuning);
                        point.run.textbook = tuning;
                        point.run.name += &format!(" with {tuning:?}");
                        (system, point)
                    });
                    let results = self.measure(&mut servers, points.collect()).await?;
                    let rates = results.iter().map(|(_, one)| one.rate).zip(values);
                    let fastest = rates.max_by(|a, b| a.0.total_cmp(&b.0));
                    *setting(&mut best) = *fastest.context("nothing ran")?.1;
                }
                println!("\n- best for {} on {system}: {best:?}", workload.run.name);
            }
        }
        servers.stop().await
    }
}

type Results = Vec<(System, Measurement)>;

/// Prints a row with the medians of these runs and their highest memory, and returns them.
fn summarize(label: &str, runs: &[Measurement]) -> Measurement {
    let middle = |figure: &dyn Fn(&Measurement) -> f64| median(runs.iter().map(figure));
    let mut all = Measurement {
        rate: middle(&|run| run.rate),
        ..Measurement::default()
    };
    all.latency.p50 = middle(&|run| run.latency.p50);
    all.latency.p99 = middle(&|run| run.latency.p99);
    for name in runs[0].peak_memory.keys() {
        let peaks = runs.iter().map(|run| run.peak_memory[name]);
        all.peak_memory.insert(name, peaks.fold(0.0, f64::max));
    }
    for name in runs[0].cpu.keys() {
        all.cpu.insert(name, middle(&|run| run.cpu[name]));
    }
    all.cpu.insert("all", middle(&|run| run.cpu.values().sum()));
    let each = Vec::from_iter(runs.iter().map(|run| grouped(run.rate))).join("; ");
    let (rate, Latency { p50, p99, .. }) = (grouped(all.rate), all.latency);
    let [memory, cpu] = [&all.peak_memory, &all.cpu].map(|figures| usage::list(figures, 1.0));
    println!("| {label} | {rate} | {each} | {p50:.2} | {p99:.2} | {memory} | {cpu} |");
    all
}

/// Judges only what the systems that ran allow. For a share, plain likes come second.
fn verdicts(target: Target, all: &Results) -> Vec<(bool, String)> {
    let of = |system| all.iter().find(|one| one.0 == system).map(|one| &one.1);
    let Some(ours) = of(System::Product) else {
        return Vec::new();
    };
    let mut verdicts = Vec::new();
    let mut check = |what: &str, figure: f64, least: f64, most: f64| {
        let claim = match most.is_finite() {
            true => format!("{what} is {figure:.2} (at most {most:.2})"),
            false => format!("{what} is {figure:.2} (at least {least})"),
        };
        verdicts.push((least <= figure && figure <= most, claim));
    };
    let any = f64::INFINITY;
    match (target, of(System::Table), of(System::Textbook)) {
        (Target::TimesBaseline(least), Some(table), Some(textbook)) => {
            let better = std::cmp::max_by(table, textbook, |a, b| a.rate.total_cmp(&b.rate));
            let ratio = ours.rate / better.rate;
            check("the rate over the better baseline's", ratio, least, any);
            check("the p99 in ms", ours.latency.p99, 0.0, better.latency.p99);
        }
        (Target::TimesTableLatency(most), Some(table), _) => {
            let ratio = ours.latency.p50 / table.latency.p50;
            check("the p50 over the table's", ratio, 0.0, most);
        }
        (Target::ShareOfLikes(least), ..) => {
            check("its share of likes", ours.rate / all[1].1.rate, least, any);
        }
        (Target::Rate(least), ..) => check("the rate", ours.rate, least, any),
        _ => {}
    }
    for (name, peak) in &ours.peak_memory {
        check(&format!("the peak MB of {name}"), *peak, 0.0, 150.0);
    }
    verdicts
}

#[cfg(test)]
mod tests {
    use super::{System::*, Target::*, *};

    /// Takes each system's rates and its latency. Its memory is 1 MB past the target.
    fn met(target: Target, all: &[(System, &[f64], f64)]) -> Vec<bool> {
        let results = all.iter().map(|&(system, rates, latency)| {
            let runs = rates.iter().map(|rate| {
                let mut run = Measurement {
                    rate: *rate,
                    ..Measurement::default()
                };
                run.latency.p50 = latency;
                run.latency.p99 = latency;
                run.peak_memory.insert("service", 151.0);
                run
            });
            (system, summarize("", &Vec::from_iter(runs)))
        });
        let verdicts = verdicts(target, &results.collect());
        verdicts.into_iter().map(|(is_met, _)| is_met).collect()
    }

    #[test]
    fn the_median_is_judged_against_the_better_baseline() {
        let product = (Product, &[900.0, 240.0, 10.0][..], 5.0);
        let all = [product, (Table, &[50.0], 1.0), (Textbook, &[100.0], 6.0)];
        assert_eq!(met(TimesBaseline(2.5), &all), [false, true, false]);
        assert_eq!(met(TimesBaseline(2.0), &all), [true, true, false]);
        assert_eq!(met(Rate(240.0), &all), [true, false]);
        assert_eq!(met(Rate(241.0), &all), [false, false]);
        assert_eq!(met(TimesTableLatency(4.0), &all), [false, false]);
    }

    #[test]
    fn a_share_is_of_plain_likes() {
        let all = [(Product, &[79.0][..], 1.0), (Product, &[100.0], 1.0)];
        assert!(!met(ShareOfLikes(0.8), &all)[0] && met(ShareOfLikes(0.7), &all)[0]);
    }
}
