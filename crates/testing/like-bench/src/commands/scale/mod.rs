//! The product alone, where it is hardest pressed: with a ledger far larger than Redis, and through
//! outages under load. Here a 503 is counted and allowed, but a wrong answer still fails the run.

mod ledger;
mod lists;
mod outages;
mod pressure;

use anyhow::Result;
use like_testkit::Servers;

use crate::input::{ITEMS, Request, Route, Stock};
use crate::scenarios::{self, Method};
use crate::site::{Layout, Site};

pub async fn run(points: Vec<String>, edges: u32) -> Result<()> {
    let points = scenarios::choose(scenarios::all().points, &points, |one| &one.name)?;
    // The large ledger takes long to write, so its points share it.
    for group in points.chunk_by(|a, b| a.large && b.large) {
        let layout = Layout::with_ledger(match group[0].method {
            _ if group[0].large => Stock::over(ITEMS, edges),
            Method::Cold => Stock::over(1, edges / 10),
            _ => Stock::EMPTY,
        });
        let mut servers = Servers::start().await?;
        let mut site = Site::product(&mut servers, &layout).await?;
        for point in group {
            println!("\n## {}\n\n{}.\n", point.name, point.about);
            let (site, servers) = (&mut site, &mut servers);
            match point.method {
                Method::Outage(outage) => outages::measure(site, servers, outage).await?,
                Method::Fitting => ledger::fitting(site, servers).await?,
                Method::Erase => ledger::erase(site, servers).await?,
                Method::Cold => ledger::cold(site).await?,
                Method::Overload => pressure::overload(site).await?,
                Method::Telemetry => pressure::telemetry(site).await?,
                Method::Limits => pressure::limits(site).await?,
                Method::Lists => lists::measure(servers, edges).await?,
            }
            let items = Vec::from_iter((1..=ITEMS).map(|item| Stock::like(item, 0)));
            let pages = items
                .chunks(20)
                .map(|page| Request::new(Route::Page, page).by(page[0].user));
            site.send_each(pages.collect(), 64).await?;
            println!("- right: the sampled replies, the column, and a read of every item");
        }
        site.remove().await?;
    }
    Ok(())
}
