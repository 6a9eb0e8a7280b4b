//! Reads `scenarios.toml`, which lists the workloads, the survey's parts and the points of `scale`.

use anyhow::{Result, ensure};
use config::{Config, File, FileFormat};
use serde::Deserialize;

use crate::{runner::Run, site::Layout};

#[derive(Deserialize)]
pub struct Scenarios {
    pub workloads: Vec<Workload>,
    pub parts: Vec<Part>,
    pub points: Vec<Point>,
}

pub fn all() -> Scenarios {
    let file = File::from_str(include_str!("scenarios.toml"), FileFormat::Toml);
    let all = Config::builder().add_source(file).build();
    (all.and_then(Config::try_deserialize)).expect("scenarios.toml is valid")
}

/// The scenarios with these names, or all of them if no name is given.
pub fn choose<T>(mut all: Vec<T>, names: &[String], name: fn(&T) -> &String) -> Result<Vec<T>> {
    let known = Vec::from_iter(all.iter().map(name));
    for name in names {
        ensure!(known.contains(&name), "{name} is not one of {known:?}");
    }
    all.retain(|one| names.is_empty() || names.contains(name(one)));
    Ok(all)
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    pub about: String,
    #[serde(default)]
    pub layout: Layout,
    pub run: Run,
    /// By default, 8.
    pub seconds: Option<u64>,
    pub target: Target,
}

#[derive(Clone, Copy, Deserialize)]
pub enum Target {
    /// At least this many times the better baseline's rate, with a 99th percentile no worse.
    TimesBaseline(f64),
    /// A median latency of at most this many times the table's.
    TimesTableLatency(f64),
    /// At least this share of the product's own rate of plain likes.
    ShareOfLikes(f64),
    /// At least this many likes a second.
    Rate(f64),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Part {
    pub name: String,
    pub about: String,
    pub layout: Layout,
    /// Whether its stock is a ledger of the size that `--edges` gives.
    pub large: bool,
    pub runs: Vec<Run>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Point {
    pub name: String,
    pub about: String,
    #[serde(default)]
    pub large: bool,
    pub method: Method,
}

#[derive(Clone, Copy, Deserialize)]
pub enum Method {
    Outage(Outage),
    Fitting,
    Erase,
    Cold,
    Overload,
    Telemetry,
    Lists,
    Limits,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outage {
    pub fault: Fault,
    pub seconds: u32,
    pub lead: u32,
    pub limit: Option<u32>,
    /// By default, 256.
    pub connections: Option<usize>,
}

#[derive(Clone, Copy, Deserialize)]
pub enum Fault {
    SmallRedis,
    WipeRedis,
    KillRelay,
    RollingRestart,
    /// These two come back after this many seconds.
    KillRedis(u64),
    KillBroker(u64),
}
