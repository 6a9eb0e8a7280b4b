use std::sync::Arc;

use anyhow::Context;
use futures_util::{FutureExt, StreamExt, stream};
use like_admin::Admin;
use like_engine::Engine;
use like_runtime::{config::ConfigArgs, shutdown};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    credentials::Reloader, end_user_share::EndUserShare, handlers, metrics::Scrapes, server,
    state::AppState, traces::Traces,
};

pub async fn run(args: &ConfigArgs) -> anyhow::Result<()> {
    let hangups = shutdown::catch_hangups()?;
    let config = args.load()?;
    let reloader = Reloader::new(args, &config)?;
    let credentials = reloader.credentials();
    let _reloading = AbortOnDropHandle::new(tokio::spawn(reloader.run(hangups)));
    let traces = Traces::from_environment(&config)?;
    let engine = Arc::new(Engine::new(config)?);
    let config = &engine.config;
    let drain = shutdown::with_drain(config.drain)?;
    let admin = Arc::new(Admin::new(engine.clone())?);

    let state = AppState {
        engine: engine.clone(),
        admin: admin.clone(),
        spec: &handlers::SPEC,
        credentials,
        end_user_share: Arc::new(EndUserShare::new()),
        scrapes: config.metrics.then(|| Arc::new(Scrapes::new())),
        traces: traces.clone(),
    };
    let (started, mut runtimes) = mpsc::unbounded_channel();
    let server = server::serve(state, started)
        .with_context(|| format!("listen: cannot listen on {}", config.listen))?;
    tracing::info!("listening on {}", config.listen);

    // The partitions' tasks run on the HTTP workers, and end with them after the last request.
    let runtimes = stream::poll_fn(|context| runtimes.poll_recv(context));
    let runtimes = runtimes.take(config.workers()).collect();
    let serve = async {
        let stop = engine.stopping.follow(drain, admin.handed_over());
        tokio::try_join!(server, stop.map(Ok))
    };
    tokio::select! {
        result = serve => result.map(drop)?,
        result = engine.run(runtimes, admin.run()) => result?,
    }
    engine.shut_down().await;
    if let Some(traces) = traces {
        traces.flush().await;
    }
    Ok(())
}
