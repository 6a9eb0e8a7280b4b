//! CPU time and memory of processes, from `/proc`. Where there is none, both read as zero.

use std::collections::BTreeMap;
use std::fs;

/// `USER_HZ`, which Linux fixes for every program.
const TICKS_PER_SECOND: f64 = 100.0;

/// A figure for each program, such as `like-api` or `Redis`.
pub type ByProgram = BTreeMap<&'static str, f64>;

struct Stat {
    pid: u32,
    parent: u32,
    own_cpu: f64,
    /// The CPU of the children that it has waited for.
    reaped_cpu: f64,
}

impl Stat {
    fn parse(line: &str) -> Option<Self> {
        // The second field is the program's name, which may hold spaces and brackets.
        let fields: Vec<&str> = line.rsplit_once(") ")?.1.split(' ').collect();
        let seconds = |at: usize| Some(fields.get(at)?.parse::<f64>().ok()? / TICKS_PER_SECOND);
        Some(Self {
            pid: line.split_once(' ')?.0.parse().ok()?,
            parent: fields.get(1)?.parse().ok()?,
            own_cpu: seconds(11)? + seconds(12)?,
            reaped_cpu: seconds(13)? + seconds(14)?,
        })
    }

    fn read(process: &str) -> Option<Self> {
        Self::parse(&fs::read_to_string(format!("/proc/{process}/stat")).ok()?)
    }
}

/// The seconds of CPU that a process has used, with all of its descendants.
fn tree_cpu(pid: u32, all: &[Stat]) -> f64 {
    let own = all.iter().filter(|stat| stat.pid == pid);
    let children = all.iter().filter(|stat| stat.parent == pid);
    let below: f64 = children.map(|child| tree_cpu(child.pid, all)).sum();
    below + own.map(|stat| stat.own_cpu + stat.reaped_cpu).sum::<f64>()
}

/// The seconds of CPU that these processes have used, less an earlier reading.
pub fn cpu_since(processes: &[(&'static str, u32)], earlier: &ByProgram) -> ByProgram {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    let all = Vec::from_iter(pids.filter_map(|pid| Stat::read(&pid.to_string())));
    let mut used: ByProgram = earlier.iter().map(|(name, cpu)| (*name, -cpu)).collect();
    for (name, pid) in processes {
        *used.entry(name).or_default() += tree_cpu(*pid, &all);
    }
    used
}

/// The seconds of CPU that the calling thread has used.
pub fn thread_cpu() -> f64 {
    Stat::read("thread-self").map_or(0.0, |stat| stat.own_cpu)
}

/// The seconds of CPU that this process's finished children have used.
pub fn reaped_cpu() -> f64 {
    Stat::read("self").map_or(0.0, |stat| stat.reaped_cpu)
}

/// Lists each program's figure, multiplied by `scale`.
pub fn list(figures: &ByProgram, scale: f64) -> String {
    let show = |(name, figure): (_, &f64)| format!("{name} {:.1}", figure * scale);
    Vec::from_iter(figures.iter().map(show)).join(", ")
}

/// The field for the memory that a process holds, and for the most that it has held.
pub const RSS: &str = "VmRSS:";
pub const PEAK_RSS: &str = "VmHWM:";

pub fn megabytes(pid: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    let kibibytes = line.and_then(|line| line.split_whitespace().next()?.parse().ok());
    kibibytes.unwrap_or(0.0) * 1024.0 / 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_counts_living_and_reaped_descendants_and_no_stranger() {
        let all = [
            "10 (a) b) S 1 0 0 0 0 0 0 0 0 0 100 50 25 25 20",
            "11 (child) S 10 0 0 0 0 0 0 0 0 0 100 0 0 0 20",
            "12 (grandchild) S 11 0 0 0 0 0 0 0 0 0 0 100 0 0 20",
            "13 (stranger) S 1 0 0 0 0 0 0 0 0 0 900 0 0 0 20",
        ];
        assert_eq!(
            tree_cpu(10, &all.map(|line| Stat::parse(line).unwrap())),
            4.0
        );
    }
}
