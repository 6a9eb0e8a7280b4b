//! CPU time and memory of processes, from `/proc`. Where there is none, CPU time reads as zero
//! and memory as unknown.

use std::fs;

use like_testkit::Servers;

use crate::system::Deployment;

/// `USER_HZ`, which Linux fixes for every program.
const TICKS_PER_SECOND: f64 = 100.0;

struct Stat {
    pid: u32,
    parent: u32,
    own: f64,
    /// Of the children that it has waited for.
    reaped: f64,
}

impl Stat {
    fn read(process: &str) -> Option<Self> {
        Self::parse(&fs::read_to_string(format!("/proc/{process}/stat")).ok()?)
    }

    fn parse(line: &str) -> Option<Self> {
        let (pid, _) = line.split_once(' ')?;
        // The second field is the program's name, which may hold spaces and brackets.
        let fields: Vec<&str> = line.rsplit_once(") ")?.1.split(' ').collect();
        let seconds = |at: usize| Some(fields.get(at)?.parse::<f64>().ok()? / TICKS_PER_SECOND);
        Some(Self {
            pid: pid.parse().ok()?,
            parent: fields.get(1)?.parse().ok()?,
            own: seconds(11)? + seconds(12)?,
            reaped: seconds(13)? + seconds(14)?,
        })
    }
}

/// The name and id of each store's process.
pub fn processes(servers: &Servers) -> impl Iterator<Item = (&'static str, u32)> {
    let all = [
        ("Redis", servers.redis.pid()),
        ("RabbitMQ", servers.rabbitmq.pid()),
        ("Postgres", servers.postgres.pid()),
    ];
    all.into_iter().filter_map(|(name, pid)| Some((name, pid?)))
}

/// Seconds of CPU, for each part.
pub type Cpu = Vec<(&'static str, f64)>;

/// Counts the CPU that a system's own processes and the stores use from now on.
pub struct Meter {
    parts: Vec<(&'static str, u32)>,
    before: Vec<f64>,
}

impl Meter {
    pub fn start(servers: &Servers, deployment: &Deployment) -> Self {
        let mut parts = deployment.processes();
        parts.extend(processes(servers));
        let before = tree_cpu(parts.iter().map(|(_, pid)| *pid));
        Self { parts, before }
    }

    pub fn read(&self) -> Cpu {
        let now = tree_cpu(self.parts.iter().map(|(_, pid)| *pid));
        let used = now.iter().zip(&self.before).map(|(to, from)| to - from);
        self.parts.iter().map(|(name, _)| *name).zip(used).collect()
    }
}

/// Seconds of CPU that the calling thread has used.
pub fn thread_cpu() -> f64 {
    Stat::read("thread-self").map_or(0.0, |stat| stat.own)
}

/// Seconds of CPU that each of these processes has used, with all of its descendants.
pub fn tree_cpu(roots: impl IntoIterator<Item = u32>) -> Vec<f64> {
    let all: Vec<Stat> = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .filter(|name| name.parse::<u32>().is_ok())
        .filter_map(|name| Stat::read(&name))
        .collect();
    let tree = |root| all.iter().find(|stat| stat.pid == root);
    roots
        .into_iter()
        .map(|root| tree(root).map_or(0.0, |root| with_descendants(root, &all)))
        .collect()
}

fn with_descendants(root: &Stat, all: &[Stat]) -> f64 {
    let children = all.iter().filter(|stat| stat.parent == root.pid);
    let below: f64 = children.map(|child| with_descendants(child, all)).sum();
    root.own + root.reaped + below
}

/// Seconds of CPU that the children which this process has waited for have used.
pub fn reaped_cpu() -> f64 {
    Stat::read("self").map_or(0.0, |stat| stat.reaped)
}

/// The memory that a process holds, in MB.
pub fn rss(pid: u32) -> Option<f64> {
    memory(pid, "VmRSS:")
}

/// The most memory that a process has held, in MB.
pub fn peak_rss(pid: u32) -> Option<f64> {
    memory(pid, "VmHWM:")
}

fn memory(pid: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    let kibibytes: f64 = line.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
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
        ]
        .map(|line| Stat::parse(line).unwrap());
        assert_eq!(with_descendants(&all[0], &all), 4.0);
    }
}
