use std::time::Duration;

use anyhow::Context;
use like_broker::Broker;
use like_ledger::{CONSUMER, Ledger};
use like_runtime::{config::ConfigArgs, installation::Ownership, shutdown};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::{ledger, probes, sinks::Sinks, upkeep};

/// How long a stop waits for the work in hand. What is cut short is done again by the next consumer.
const STOP_LIMIT: Duration = Duration::from_secs(5);

pub async fn run(args: &ConfigArgs) -> anyhow::Result<()> {
    let mut hangups = shutdown::catch_hangups()?;
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            tracing::info!("ignoring SIGHUP: counter-consumer has no keys to reload");
        }
    });
    let config = args.load()?;
    let broker = Broker::new(&config)?;
    let ledger = Ledger::new(&config, 2)?;
    // A connection of its own, so that a report never waits for the work that it reports on.
    let reporter = Ledger::new(&config, 1)?;
    let sinks = Sinks::new(&config, &broker)?;
    let stop = shutdown::on_signal()?;

    let (ready, is_ready) = watch::channel(false);
    let server = probes::serve(&config, is_ready, stop.clone()).with_context(|| {
        format!(
            "consumer_listen: cannot listen on {}",
            config.consumer_listen
        )
    })?;
    let _server = AbortOnDropHandle::new(tokio::spawn(server));
    tracing::info!("listening on {}", config.consumer_listen);

    let verify = async |id| broker.confirm(Ownership::Verify(id)).await.map(drop);
    let (installation, prepared) = match stop
        .run_until_cancelled(ledger.verify_and_prepare(&config, verify))
        .await
    {
        Some(prepared) => prepared?,
        None => return Ok(()),
    };
    broker.belong_to(Ownership::Verify(installation));
    let (applied, on_applied) = watch::channel(false);
    let intake = ledger::Intake {
        broker,
        ledger: ledger.clone(),
        applied,
        ready,
        stop: stop.clone(),
    };
    let work = async {
        tokio::join!(
            intake.run(),
            sinks.run(on_applied, &stop),
            stop.run_until_cancelled(upkeep::tidy(&ledger)),
            stop.run_until_cancelled(reporter.keep_reporting(CONSUMER)),
        )
    };
    let overdue = async {
        stop.cancelled().await;
        tokio::time::sleep(STOP_LIMIT).await;
    };
    tokio::select! {
        _ = work => {}
        () = overdue => {}
        error = ledger.stay_prepared(&config, prepared) => return Err(error.into()),
    }
    Ok(())
}
