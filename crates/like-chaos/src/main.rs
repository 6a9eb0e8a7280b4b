//! Runs a long random mix of faults, on private servers that it starts itself.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use like_chaos::{Fault, Plan};
use rand::{SeedableRng, rngs::StdRng, seq::IndexedRandom};

/// Runs a random mix of faults under load, and checks all that the clients saw.
///
/// It fails if a promise was broken, and then keeps every log.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Repeats a run's faults and each client's choices, though not their timing
    #[arg(long)]
    seed: Option<u64>,
    #[arg(long, default_value_t = 200)]
    faults: usize,
    /// The least number of acknowledged writes for each fault
    #[arg(long, default_value_t = 10_000)]
    writes_per_fault: u64,
    /// Only the faults whose name holds this text; may be repeated
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// How long a client waits between requests, on average
    #[arg(long, default_value_t = 10)]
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

    let mut random = StdRng::seed_from_u64(seed);
    let mut faults = Vec::new();
    for _ in 0..arguments.faults {
        let fault = *kinds.choose_weighted(&mut random, |kind| kind.weight())?;
        faults.push((fault, Fault::length(&mut random)));
    }
    println!("Seed {seed}. To repeat this mix, add `--seed {seed}` to the same arguments.");
    let plan = Plan {
        seed,
        faults,
        writes_per_fault: arguments.writes_per_fault,
        pause: Duration::from_millis(arguments.pause_ms.into()),
        stories: true,
        request_limit: Some(Duration::from_secs(5)),
    };
    // Ctrl-C drops the run, which ends its servers and removes their data.
    let report = tokio::select! {
        report = like_chaos::run(&plan) => report?,
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
    };
    println!("\n{report}");
    ensure!(report.is_clean(), "the run with seed {seed} failed");
    Ok(())
}
