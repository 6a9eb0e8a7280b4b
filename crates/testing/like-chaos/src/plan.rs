//! What a run is to do.

use std::time::Duration;

use crate::fault::Fault;

pub struct Plan {
    pub seed: u64,
    /// Each fault, and how long it lasts if it is one that lasts. If any is of a cluster's node,
    /// RabbitMQ runs as a cluster.
    pub faults: Vec<(Fault, Duration)>,
    /// A round goes on until there have been this many acknowledged writes for each fault so far.
    pub writes_per_fault: u64,
    /// How long a client waits between requests, on average.
    pub pause: Duration,
    /// Whether there are groups, tallies, timed writes, a cap, jobs and large sets beside the likes.
    pub stories: bool,
    /// A request that takes longer is a violation.
    pub request_limit: Option<Duration>,
    /// Whether to check the history during the run too, and print violations as they are found.
    pub checks_early: bool,
}
