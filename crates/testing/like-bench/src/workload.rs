//! The workloads, and what the product must reach on each.

use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::baseline::Tuning;
use crate::interaction::Interaction;
use crate::load::{ITEMS, Traffic};
use crate::stock::Stock;

#[derive(Clone, Copy)]
pub enum Target {
    /// At least this many times the better baseline's rate, with a 99th percentile no worse.
    Rate(f64),
    /// A median latency of at most this many times the table baseline's.
    Latency(f64),
    /// At least this share of the product's own rate of plain likes.
    Share(f64),
    /// At least this many likes a second.
    Floor(f64),
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub about: &'static str,
    pub stock: Stock,
    pub traffic: Traffic,
    /// What is sent in place of the likes.
    pub interaction: Option<Interaction>,
    /// The likes go through `/v1/batch`, this many to a request.
    pub batch: Option<usize>,
    pub connections: usize,
    pub duration: Duration,
    pub target: Target,
    /// The best settings that `like-bench sweep` found for each baseline, on two cores.
    pub table: Tuning,
    pub textbook: Tuning,
}

pub const LIKES: Workload = Workload {
    name: "likes",
    about: "likes over 100,000 items (Zipf) from 5,000,000 users",
    stock: Stock::EMPTY,
    traffic: Traffic::LIKES,
    interaction: None,
    batch: None,
    connections: 256,
    duration: Duration::from_secs(8),
    target: Target::Rate(4.0),
    table: Tuning::table(2, 16),
    textbook: Tuning::textbook(2, 32, 256),
};

pub const FEED: Workload = Workload {
    name: "feed",
    about: "feed pages of 20 resident items (Zipf), with a user",
    stock: Stock {
        items: ITEMS,
        top: 10_000,
    },
    traffic: Traffic {
        ranks: (1, ITEMS),
        pages: 1.0,
    },
    connections: 64,
    target: Target::Rate(3.0),
    table: Tuning::table(2, 8),
    textbook: Tuning::textbook(1, 1, 16),
    ..LIKES
};

pub const LONE: Workload = Workload {
    name: "lone",
    about: "likes, one request at a time",
    connections: 1,
    target: Target::Latency(4.0),
    table: Tuning::table(1, 1),
    textbook: Tuning::textbook(1, 4, 64),
    ..LIKES
};

const BATCHES: Workload = Workload {
    name: "batch-100",
    about: "likes over 100,000 items (Zipf), 100 to a batch; rates and CPU are of likes",
    batch: Some(100),
    connections: 64,
    duration: Duration::from_secs(5),
    target: Target::Floor(60_000.0),
    ..LIKES
};

const WORKLOADS: [Workload; 9] = [
    LIKES,
    Workload {
        name: "hot",
        about: "likes on one item",
        traffic: Traffic {
            ranks: (1, 1),
            pages: 0.0,
        },
        target: Target::Rate(8.0),
        table: Tuning::table(1, 2),
        textbook: Tuning::textbook(2, 4, 256),
        ..LIKES
    },
    FEED,
    LONE,
    BATCHES,
    Workload {
        name: "batch-1000",
        about: "likes over 100,000 items (Zipf), 1,000 to a batch; rates and CPU are of likes",
        batch: Some(1000),
        connections: 8,
        ..BATCHES
    },
    beside_likes("views", "views without a user", Interaction::Views),
    beside_likes(
        "viewers",
        "views with a user and once_per",
        Interaction::Viewers,
    ),
    beside_likes(
        "switches",
        "users moving between like and dislike",
        Interaction::Switches,
    ),
];

impl Workload {
    pub fn has_baselines(&self) -> bool {
        self.interaction.is_none() && self.batch.is_none()
    }
}

const fn beside_likes(
    name: &'static str,
    about: &'static str,
    interaction: Interaction,
) -> Workload {
    Workload {
        name,
        about,
        interaction: Some(interaction),
        target: Target::Share(0.8),
        ..LIKES
    }
}

#[derive(Args)]
pub struct Choice {
    /// Workloads to run [default: all]
    #[arg(short, long, value_delimiter = ',', value_parser = by_name())]
    workloads: Vec<Workload>,
    /// Seconds of load in each run [default: each workload's own]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=3600))]
    seconds: Option<u64>,
}

fn by_name() -> impl TypedValueParser<Value = Workload> {
    PossibleValuesParser::new(WORKLOADS.map(|workload| workload.name)).try_map(|name| {
        let found = WORKLOADS.into_iter().find(|workload| workload.name == name);
        found.ok_or("no such workload")
    })
}

impl Choice {
    pub fn workloads(&self) -> impl Iterator<Item = Workload> {
        let chosen = match self.workloads.as_slice() {
            [] => &WORKLOADS,
            some => some,
        };
        chosen.iter().map(|workload| Workload {
            duration: self.seconds.map_or(workload.duration, Duration::from_secs),
            ..*workload
        })
    }
}
