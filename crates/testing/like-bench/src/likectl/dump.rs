//! A file of likes, as a site that moves here would dump it from its table.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use like_testkit::Installation;
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::load::{Edge, USERS};
use crate::stock::Stock;

/// Shares no factor with the number of users or of items, so its multiples are distinct and scattered.
pub const STRIDE: u64 = 3_090_169;

/// The likes of `stock` in random order, from scattered users whom no load has.
pub fn edges(stock: Stock) -> Vec<Edge> {
    let scatter = |edge: Edge| Edge {
        user: USERS + 1 + (u64::from(edge.user) * STRIDE % u64::from(USERS)) as u32,
        ..edge
    };
    stock.shuffled().into_iter().map(scatter).collect()
}

/// Writes CSV, with times in the years 2019 to 2024.
pub fn write(path: &Path, edges: &[Edge]) -> Result<()> {
    let mut random = SmallRng::seed_from_u64(1);
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "post_id,user_id,created_at")?;
    for Edge { item, user } in edges {
        let [year, month, day, hour, minute, second, micros] =
            [2019..2025, 1..13, 1..29, 0..24, 0..60, 0..60, 0..1_000_000]
                .map(|range| random.random_range(range));
        let time = format_args!("{hour:02}:{minute:02}:{second:02}.{micros:06}+00");
        writeln!(file, "{item},{user},{year}-{month:02}-{day:02} {time}")?;
    }
    Ok(file.into_inner()?.sync_all()?)
}

/// A plain `COPY` of the file into `target`: a table, with its columns if need be.
pub async fn copy_in(site: &Installation, path: &Path, target: &str) -> Result<()> {
    let mut connection = site.database.acquire().await?;
    let statement = format!("COPY {target} FROM STDIN (FORMAT csv, HEADER)");
    let mut copy = connection.copy_in_raw(&statement).await?;
    copy.read_from(tokio::fs::File::open(path).await?).await?;
    copy.finish().await?;
    Ok(())
}
