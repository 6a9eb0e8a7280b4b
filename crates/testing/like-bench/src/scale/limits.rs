//! like-api's memory while many callers send too much, or too slowly.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use like_testkit::RawCall;

use super::scene::Scene;
use crate::usage::peak_rss;

const MAX_BODY: usize = 4 << 20;
/// The larger still fits the usual limit of 1,024 open files.
const CALLERS: [usize; 2] = [90, 900];

pub async fn measure(scene: &mut Scene) -> Result<()> {
    let token = scene.product.endpoint.token.clone();
    let sized = |bytes| RawCall::lookup(Some(&token), &format!("Content-Length: {bytes}"));
    let spaces = |bytes| vec![b' '; bytes];
    let chunked = RawCall::lookup(Some(&token), "Transfer-Encoding: chunked");
    let head = || RawCall::new("GET /healthz HTTP/1.1\r\nA: b");
    for (name, call) in [
        ("a slow head", head().dripping("b")),
        (
            "a head that stalls at its limit",
            head().and(spaces(127 << 10)),
        ),
        ("a slow body", sized(MAX_BODY).dripping(" ")),
        (
            "a body that stalls at its limit",
            sized(MAX_BODY).and(spaces(MAX_BODY - 1)),
        ),
        (
            "a body past its limit",
            sized(MAX_BODY + 1).and(spaces(MAX_BODY + 1)),
        ),
        ("chunks without end", chunked.pouring()),
    ] {
        for callers in CALLERS {
            println!(
                "  {name}, {callers} callers: {}",
                crowd(scene, &call, callers).await?
            );
        }
    }
    Ok(())
}

async fn crowd(scene: &mut Scene, call: &RawCall, callers: usize) -> Result<String> {
    // A new process, since a peak never falls.
    let service = &mut scene.product.site.apis[0];
    service.stop().await;
    service.spawn().ready().await;
    let peak = || peak_rss(service.pid()).context("this system does not show memory");
    let (before, started) = (peak()?, Instant::now());

    let (mut slowest, mut refused) = (Duration::ZERO, 0);
    let bystander = async {
        loop {
            let asked = Instant::now();
            refused += usize::from(service.api().state("post", 1, 7).await.status != 200);
            slowest = slowest.max(asked.elapsed());
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let replies = tokio::select! {
        replies = try_join_all((0..callers).map(|_| call.to(service.address()))) => replies?,
        never = bystander => never,
    };
    let mut statuses = BTreeMap::<u16, usize>::new();
    for reply in replies {
        ensure!(matches!(reply[..], [400..600]), "a caller got {reply:?}");
        *statuses.entry(reply[0]).or_default() += 1;
    }
    Ok(format!(
        "{before:.0} MB, then at most {:.0} MB; statuses {statuses:?}, all cut off after {:.1?}; \
         reads beside them took at most {slowest:.0?}, and {refused} were refused",
        peak()?,
        started.elapsed()
    ))
}
