//! The product alone, where it is hardest pressed: a ledger far larger than Redis, and outages
//! under load. Here a 503 is noted and allowed; a wrong answer still fails the run.

mod erasure;
mod limits;
mod lists;
mod outages;
mod pressure;
mod residency;
mod rolling;
mod scene;
mod timeline;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};

use crate::load::ITEMS;
use crate::stock::Stock;
pub use scene::Scene;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// Points to measure [default: all]
    points: Vec<Point>,
    /// The size of the ledger for `lists`
    #[arg(long, default_value_t = 10_000_000)]
    #[arg(value_parser = clap::value_parser!(i32).range(100_000..=1_000_000_000))]
    edges: i32,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Point {
    /// A ledger of 10,000,000 likes through a Redis of 64 MB, with items in use that fit
    Fitting,
    /// The same, with all items in use
    Crowded,
    /// Redis is wiped under load, on that ledger
    Wipe,
    /// A user who has liked each of its 100,000 items is erased
    Erase,
    /// The first read and write of a cold item with 1,000,000 likers
    Cold,
    /// The like-api that relays is killed, and another goes on
    Takeover,
    /// Two of each service are replaced in turn, as Kubernetes does it
    Rolling,
    /// Redis is killed and comes back
    Redis,
    /// RabbitMQ is down for a minute
    Broker,
    /// Three times as many batches of likes as can be carried
    Overload,
    /// Likes and pages with metrics and logs, and without
    Telemetry,
    /// Lists, totals and rankings on a large ledger, and on a tenth of it
    Lists,
    /// Many callers at once send too much, or too slowly
    Limits,
}

/// Just over 10,000,000 likes.
const LARGE_LEDGER: Stock = Stock {
    items: ITEMS,
    top: 831_300,
};

impl Point {
    fn stock(self) -> Stock {
        match self {
            Self::Fitting | Self::Crowded | Self::Wipe | Self::Erase => LARGE_LEDGER,
            Self::Cold => Stock {
                items: 1,
                top: 1_000_000,
            },
            Self::Takeover
            | Self::Rolling
            | Self::Redis
            | Self::Broker
            | Self::Overload
            | Self::Telemetry
            | Self::Lists
            | Self::Limits => Stock::EMPTY,
        }
    }

    async fn measure(self, scene: &mut Scene, options: &Options) -> Result<()> {
        let about = self.to_possible_value().context("a point has no name")?;
        let help = about.get_help().cloned().unwrap_or_default();
        println!("\n## {}\n\n{help}.\n", about.get_name());
        match self {
            Self::Fitting => residency::fitting(scene).await,
            Self::Crowded => residency::crowded(scene).await,
            Self::Wipe => residency::wipe(scene).await,
            Self::Erase => erasure::measure(scene).await,
            Self::Cold => residency::cold(scene).await,
            Self::Takeover => outages::takeover(scene).await,
            Self::Rolling => rolling::restart(scene).await,
            Self::Redis => outages::redis(scene).await,
            Self::Broker => outages::broker(scene).await,
            Self::Overload => pressure::overload(scene).await,
            Self::Telemetry => pressure::telemetry(scene).await,
            Self::Limits => return limits::measure(scene).await,
            Self::Lists => return lists::measure(&scene.servers, options.edges).await,
        }?;
        scene.read_back().await
    }
}

pub async fn run(options: Options) -> Result<()> {
    let points = match options.points.as_slice() {
        [] => Point::value_variants(),
        some => some,
    };
    // The large ledger takes long to write, so neighbours share it.
    for group in points.chunk_by(|a, b| a.stock() == LARGE_LEDGER && b.stock() == LARGE_LEDGER) {
        let mut scene = Scene::start(group[0].stock()).await?;
        for point in group {
            let outcome = point.measure(&mut scene, &options).await;
            outcome.inspect_err(|_| scene.product.print_logs())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_large_ledger_has_ten_million_likes() {
        let likes = LARGE_LEDGER.size();
        assert!((10_000_000..10_010_000).contains(&likes), "{likes}");
    }
}
