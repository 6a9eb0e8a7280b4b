use std::{process::ExitCode, time::Duration};

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// The time between being told to stop and stopping.
pub struct Drain {
    pub begun: CancellationToken,
    pub over: CancellationToken,
}

/// SIGTERM begins a drain of this length. SIGINT, from a person who waits, also ends it.
pub fn with_drain(length: Duration) -> std::io::Result<Drain> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let over = CancellationToken::new();
    let begun = over.child_token();
    let drain = Drain {
        begun: begun.clone(),
        over: over.clone(),
    };
    tokio::spawn(async move {
        let drained = async {
            terminate.recv().await;
            if !length.is_zero() {
                tracing::info!("draining for {length:?}");
                begun.cancel();
                tokio::time::sleep(length).await;
            }
        };
        tokio::select! {
            () = drained => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        over.cancel();
    });
    Ok(drain)
}

/// Returns a token that is cancelled by SIGTERM or SIGINT.
pub fn on_signal() -> std::io::Result<CancellationToken> {
    Ok(with_drain(Duration::ZERO)?.over)
}

/// From this call on, SIGHUP no longer ends the process. Services call it before anything slow.
pub fn catch_hangups() -> std::io::Result<Signal> {
    signal(SignalKind::hangup())
}

/// Ends a program: an error is printed as plain text, for the person who started it.
pub fn exit_code(result: Result<(), impl std::fmt::Display>) -> ExitCode {
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
