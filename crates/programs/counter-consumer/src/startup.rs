use std::time::Duration;

use anyhow::Context;
use like_broker::Broker;
use like_ledger::{CONSUMER, Ledger};
use like_runtime::{config::ConfigArgs, installation::Ownership, shutdown};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::{clean_up, intake::Intake, probes, sinks::Sinks};

/// How long a stop waits for work in progress. The next consumer repeats whatever is cut short.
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
    // Reports have their own connection, so that they never wait behind the work they describe.
    let reporter = Ledger::new(&config, 1)?.tasks;
    let sinks = Sinks::new(&config, &broker)?;
    let stop = shutdown::on_signal()?;

    let (ready, is_ready) = watch::channel(false);
    let listen = &config.consumer_listen;
    let server = probes::serve(&config, is_ready, stop.clone())
        .with_context(|| format!("consumer_listen: cannot listen on {listen}"))?;
    let _server = AbortOnDropHandle::new(tokio::spawn(server));
    tracing::info!("listening on {listen}");

    let verify = async |id| broker.confirm(Ownership::Verify(id)).await.map(drop);
    let prepare = ledger.schema.verify_and_prepare(&config, verify);
    let Some((installation, prepared)) = stop.run_until_cancelled(prepare).await.transpose()?
    else {
        return Ok(());
    };
    broker.belong_to(Ownership::Verify(installation));
    let intake = Intake::new(broker, ledger.writer.clone(), stop.clone());
    let commits = intake.commits.subscribe();
    let work = async {
        tokio::join!(
            intake.run(&ready),
            sinks.run(commits, &stop),
            stop.run_until_cancelled(clean_up::run(&ledger.maintenance)),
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
        error = ledger.schema.stay_prepared(&config, prepared) => return Err(error.into()),
    }
    Ok(())
}
