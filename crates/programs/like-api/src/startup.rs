use std::{sync::Arc, time::Duration};

use anyhow::Context;
use futures_util::future::join_all;
use like_admin::Admin;
use like_engine::{Engine, instance::Instance, ownership, residency};
use like_runtime::{config::ConfigArgs, shutdown};
use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

use crate::{http, traces::Traces};

/// How long a stop waits to hand the leases over. They lapse by themselves soon after.
const RESIGN_LIMIT: Duration = Duration::from_secs(1);

pub async fn run(args: &ConfigArgs) -> anyhow::Result<()> {
    let hangups = shutdown::catch_hangups()?;
    let config = args.load()?;
    let reloader = http::Reloader::new(args, &config)?;
    let credentials = reloader.credentials();
    let _reloading = AbortOnDropHandle::new(tokio::spawn(reloader.run(hangups)));
    let traces = Traces::from_environment(&config)?;
    let instance = Arc::new(Instance::new(config)?);
    let config = &instance.config;
    let drain = shutdown::with_drain(config.drain)?;
    let likes = Arc::new(Admin::new(Arc::new(Engine::new(instance.clone())))?);
    let partitions = likes.partitions();
    let workers = config.workers();
    let (started, mut runtimes) = mpsc::unbounded_channel();
    let server = http::serve(likes.clone(), credentials, traces.clone(), workers, started)
        .with_context(|| format!("listen: cannot listen on {}", config.listen))?;
    tracing::info!("listening on {}", config.listen);

    let mut supervisors = JoinSet::new();
    let stores = async {
        let (installation, prepared) = ownership::prepare(&instance).await?;
        // Each partition's tasks run on one of the HTTP workers, whose requests then reach them
        // without waking another thread. They end with that worker, after its last request.
        for first in 0..workers {
            let Some(runtime) = runtimes.recv().await else {
                break;
            };
            for partition in partitions.iter().skip(first).step_by(workers) {
                supervisors.spawn_on(partition.clone().supervise(instance.clone()), &runtime);
            }
        }
        let rosters = async {
            residency::keep_rosters(&likes).await;
            Ok(())
        };
        let stay_prepared =
            async { Err::<(), _>(instance.ledger.stay_prepared(config, prepared).await) };
        tokio::try_join!(
            instance.gate.poll(config.partitions),
            rosters,
            stay_prepared,
            ownership::claim(&instance, installation),
            likes.run()
        )
    };
    let serve = async {
        let stop = async {
            instance.stopping.follow(drain, likes.handed_over()).await;
            Ok(())
        };
        tokio::try_join!(server, stop)
    };
    tokio::select! {
        result = serve => result.map(drop)?,
        Err(error) = stores => return Err(error.into()),
        _ = instance.link.keep_up(&instance.gate) => {}
    }
    // A worker outlives the server by a moment, in which a supervisor would take its lease again.
    supervisors.shutdown().await;
    let resign = partitions
        .iter()
        .map(|partition| partition.resign(&instance));
    let _ = tokio::time::timeout(RESIGN_LIMIT, join_all(resign)).await;
    if let Some(traces) = traces {
        traces.flush().await;
    }
    Ok(())
}
