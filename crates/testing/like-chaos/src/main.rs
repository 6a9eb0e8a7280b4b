//! Runs a long random mix of faults, on private servers that it starts itself.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use clap::Parser;
use like_chaos::{Fault, Plan, Report};
use rand::{SeedableRng, rngs::StdRng};

/// Runs a random mix of faults under load, and checks all that the clients saw.
///
/// It fails if a promise was broken, and then keeps every log.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Repeats a run's faults and each client's choices, though not their timing
    #[arg(long)]
    seed: Option<u64>,
    #[arg(long, default_value_t = 300)]
    faults: usize,
    /// The least number of acknowledged writes for each fault
    #[arg(long, default_value_t = 16_700)]
    writes_per_fault: u64,
    /// Only the faults whose name holds this text; may be repeated
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// How long a client waits between requests, on average
    #[arg(long, default_value_t = 5)]
    pause_ms: u16,
}

#[tokio::main(worker_threads = 1)]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let seed = arguments
        .seed
        .unwrap_or_else(|| rand::random::<u32>().into());
    let mut kinds = Fault::all();
    let names: Vec<_> = kinds.iter().map(Fault::to_string).collect();
    for text in &arguments.only {
        let known = names.iter().any(|name| name.contains(text));
        ensure!(
            known,
            "--only {text:?} matches none of:\n{}",
            names.join("\n")
        );
    }
    if !arguments.only.is_empty() {
        kinds.retain(|kind| {
            arguments
                .only
                .iter()
                .any(|text| kind.to_string().contains(text))
        });
    }

    let faults = Fault::deal(&kinds, arguments.faults, &mut StdRng::seed_from_u64(seed));
    println!("Seed {seed}. To repeat this mix, add `--seed {seed}` to the same arguments.");
    // Three nodes cost several times the CPU of one, so only their own faults run on them.
    let (on_cluster, on_single): (Vec<_>, Vec<_>) =
        (faults.into_iter()).partition(|(fault, _)| fault.needs_cluster());
    let (began, mut reports) = (Instant::now(), Vec::new());
    for (broker, faults) in [
        ("a RabbitMQ cluster of three", on_cluster),
        ("one RabbitMQ", on_single),
    ] {
        if faults.is_empty() {
            continue;
        }
        println!("\n{} faults with {broker}:", faults.len());
        let plan = Plan {
            seed,
            faults,
            writes_per_fault: arguments.writes_per_fault,
            pause: Duration::from_millis(arguments.pause_ms.into()),
            stories: true,
            request_limit: Some(Duration::from_secs(5)),
            checks_early: true,
        };
        // Ctrl-C drops the run, which ends its servers and removes their data.
        let report = tokio::select! {
            report = like_chaos::run(&plan) => report?,
            _ = tokio::signal::ctrl_c() => bail!("interrupted"),
        };
        println!("\n{report}");
        reports.push(report);
    }
    print_totals(&reports, began.elapsed());
    let is_clean = reports.iter().all(Report::is_clean);
    ensure!(is_clean, "the run with seed {seed} failed");
    Ok(())
}

fn print_totals(reports: &[Report], took: Duration) {
    let faults = || reports.iter().flat_map(Report::faults);
    let sum = |of: fn(&Report) -> usize| reports.iter().map(of).sum::<usize>();
    let failovers = faults().filter(|fault| fault.is_postgres_failover());
    println!("In all, in {} s:", took.as_secs());
    println!("Faults               {}", faults().count());
    println!(
        "Postgres failovers   {}, in {} of which the standby lacked writes",
        failovers.count(),
        sum(Report::failovers_behind)
    );
    println!("Acknowledged writes  {}", sum(Report::acknowledged_writes));
    println!("Violations           {}", sum(Report::violations));
}
