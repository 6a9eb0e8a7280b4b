//! Single likes with no history, for loads of any length. A refused like is sent again, so every
//! like that was drawn has happened, and a seeded stream can be drawn again to check the counts.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::pace::Schedule;
use super::{BACK_OFF, Connection, Edge, Endpoint, Pace, Request};

pub const CONNECTIONS: usize = 256;

/// A like that has been acknowledged.
pub struct Liked {
    pub edge: Edge,
    pub due: Instant,
    /// How often it got 503 first.
    pub refusals: usize,
}

/// Returns how many likes were sent.
pub async fn send_likes(
    endpoint: &Endpoint,
    pace: Pace,
    duration: Duration,
    likes: impl Iterator<Item = Edge>,
    mut note: impl FnMut(Liked),
) -> Result<usize> {
    let schedule = Schedule {
        endpoint,
        pace,
        duration,
        connections: CONNECTIONS,
    };
    let mut sent = 0;
    let count = |liked| {
        sent += 1;
        note(liked);
    };
    schedule.run(likes, insist, count).await?;
    Ok(sent)
}

async fn insist(connection: &mut Connection, edge: Edge, due: Instant) -> Result<Liked> {
    let mut liked = Liked {
        edge,
        due,
        refusals: 0,
    };
    loop {
        match connection.send(&Request::Like(edge)).await? {
            (200, _) => return Ok(liked),
            (503, _) => liked.refusals += 1,
            (status, body) => bail!("{edge:?} got {status}: {}", String::from_utf8_lossy(body)),
        }
        tokio::time::sleep(BACK_OFF).await;
    }
}
