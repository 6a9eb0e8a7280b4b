//! likectl's commands, each beside what a site with a plain likes table would run in its place.

pub mod each;
pub mod import;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use like_testkit::Installation;
use rand::{Rng, SeedableRng, rngs::SmallRng};
use serde_json::Value;
use tokio::{process::Command, time::timeout};

use crate::input::{Edge, Stock, USERS};
use crate::usage::{self, PEAK_RSS};

/// The likes of `stock` in random order, from scattered users whom no load has.
fn scattered(stock: Stock) -> Vec<Edge> {
    let mut edges = stock.shuffled();
    for Edge { user, .. } in &mut edges {
        // The factor shares none with the number of users, so users stay distinct.
        *user = USERS + 1 + (u64::from(*user) * 3_090_169 % u64::from(USERS)) as u32;
    }
    edges
}

/// Writes likes as CSV, with times in the years 2019 to 2024, and returns the file's path.
fn write_csv(app: &Installation, edges: &[Edge]) -> Result<String> {
    let path = app.directory().join("likes.csv");
    let mut rng = SmallRng::seed_from_u64(1);
    let mut file = BufWriter::new(File::create(&path)?);
    writeln!(file, "post_id,user_id,created_at")?;
    for Edge { item, user } in edges {
        let micros = rng.random_range(1_546_300_800_000_000..1_735_689_600_000_000);
        let at = chrono::DateTime::from_timestamp_micros(micros).context("no such time")?;
        writeln!(file, "{item},{user},{}+00", at.naive_utc())?;
    }
    file.into_inner()?.sync_all()?;
    Ok(path.display().to_string())
}

/// A plain `COPY` of the file into a table.
async fn copy_in(app: &Installation, path: &str, table: &str) -> Result<()> {
    let mut connection = app.database.acquire().await?;
    let statement = format!("COPY {table} FROM STDIN (FORMAT csv, HEADER)");
    let mut copy = connection.copy_in_raw(&statement).await?;
    copy.read_from(tokio::fs::File::open(path).await?).await?;
    Ok(copy.finish().await.map(drop)?)
}

struct Finished {
    took: Duration,
    peak_mb: f64,
    output: String,
}

/// Runs likectl. It must exit with `code`, and its JSON report must have each of these counts.
async fn likectl(
    app: &Installation,
    args: &[&str],
    code: i32,
    counts: &[(&str, usize)],
) -> Result<Finished> {
    let path = app.directory().join("likectl.out");
    let mut command = Command::from(app.likectl(args));
    command.args(["--json", "--yes"]).kill_on_drop(true);
    command.stdout(File::create(&path)?);
    command.stderr(File::create(path.with_extension("log"))?);
    let (started, mut child) = (Instant::now(), command.spawn()?);
    let (pid, mut peak_mb) = (child.id().context("likectl has no id")?, 0.0);
    // A peak can be read only while its process lives, so the last hundredth of its life is missed.
    let status = loop {
        peak_mb = usage::megabytes(pid, PEAK_RSS).max(peak_mb);
        if let Ok(status) = timeout(started.elapsed() / 100, child.wait()).await {
            break status?;
        }
    };
    let (took, output) = (started.elapsed(), fs::read_to_string(path)?);
    let report: Value = serde_json::from_str(&output).unwrap_or_default();
    let is_right =
        status.code() == Some(code) && counts.iter().all(|(field, count)| report[field] == *count);
    ensure!(is_right, "{args:?}, {counts:?}: {status}, {output:.2000}");
    Ok(Finished {
        took,
        peak_mb,
        output,
    })
}
