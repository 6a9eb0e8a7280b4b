//! Reloads `[keys]` and `[jwt]` on SIGHUP, and when one of their files changes.
//!
//! The files are polled. Unlike change notifications, that also works on network file systems and
//! through the symbolic links that Kubernetes swaps when a Secret changes.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use like_runtime::{
    Config,
    config::{ConfigArgs, ConfigError},
    telemetry::Task,
};
use parking_lot::RwLock;
use tokio::{signal::unix::Signal, task::spawn_blocking, time::timeout};

use super::Credentials;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The credentials that new requests are checked against.
#[derive(Clone)]
pub struct CurrentCredentials(Arc<RwLock<Arc<Credentials>>>);

impl CurrentCredentials {
    pub fn get(&self) -> Arc<Credentials> {
        self.0.read().clone()
    }
}

/// A file's inode, size and time of last change. It is `None` for a missing file or a pipe.
type FileVersion = Option<(u64, u64, i64, i64)>;

fn version_of(path: &Path) -> FileVersion {
    let file = path.metadata().ok().filter(|file| file.is_file())?;
    Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

fn versions_of(files: &[PathBuf]) -> Vec<FileVersion> {
    files.iter().map(|path| version_of(path)).collect()
}

pub struct Reloader {
    args: ConfigArgs,
    credentials: CurrentCredentials,
    /// The configuration file if there is one, and then the files that it names for keys.
    files: Vec<PathBuf>,
    /// Taken before each file was last read, so that no change is missed.
    versions: Vec<FileVersion>,
    last_poll: Vec<FileVersion>,
    task: Task,
    /// The status shows a failed reload until one succeeds, since a removed key still works.
    is_failing: bool,
}

impl Reloader {
    /// Loads the first credentials.
    pub fn new(args: &ConfigArgs, config: &Config) -> Result<Self, ConfigError> {
        let files: Vec<_> = (args.config.iter().cloned())
            .chain(config.credential_files())
            .collect();
        let versions = versions_of(&files);
        let credentials = Arc::new(Credentials::new(config)?);
        Ok(Self {
            args: args.clone(),
            credentials: CurrentCredentials(Arc::new(RwLock::new(credentials))),
            files,
            last_poll: versions.clone(),
            versions,
            task: Task::periodic("keys", "reloading keys"),
            is_failing: false,
        })
    }

    pub fn credentials(&self) -> CurrentCredentials {
        self.credentials.clone()
    }

    /// Runs until the process stops.
    pub async fn run(mut self, mut hangups: Signal) {
        loop {
            let is_signalled = timeout(POLL_INTERVAL, hangups.recv()).await.is_ok();
            // A slow disk must not hold up the other tasks of this thread.
            let poll = spawn_blocking(move || {
                self.poll(is_signalled);
                self
            });
            let Ok(reloader) = poll.await else { return };
            self = reloader;
        }
    }

    fn poll(&mut self, is_signalled: bool) {
        let versions = versions_of(&self.files);
        // A file that has changed since the last poll may be half written.
        let has_changed = versions != self.versions && versions == self.last_poll;
        self.last_poll = versions;
        if is_signalled || has_changed {
            let result = self.reload();
            self.is_failing = result.is_err();
            match result {
                Ok(()) => {
                    tracing::info!("reloaded the keys");
                    self.task.progressed();
                }
                Err(error) => self
                    .task
                    .failed(format_args!("{error}; the old keys stay in use")),
            }
        } else if !self.is_failing {
            self.task.idle();
        }
    }

    fn reload(&mut self) -> Result<(), ConfigError> {
        self.versions = versions_of(&self.files);
        // A pipe would read as empty, and so remove the keys that it once held.
        let is_pipe = |path: &&PathBuf| path.exists() && !path.is_file();
        if let Some(path) = self.files.iter().find(is_pipe) {
            let problem = "is not a regular file, so it cannot be read again";
            return Err(ConfigError::new(path.display(), problem));
        }
        let config = self.args.load()?;
        let kept = usize::from(self.args.config.is_some());
        self.files.splice(kept.., config.credential_files());
        self.versions
            .splice(kept.., versions_of(&self.files[kept..]));
        let credentials = self.credentials.get().reloaded(&config)?;
        *self.credentials.0.write() = Arc::new(credentials);
        Ok(())
    }
}
