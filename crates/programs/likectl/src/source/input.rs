//! Where a source's bytes come from.

use std::{
    fs::File,
    io::{self, Cursor, Read, stdin},
    os::fd::AsFd,
    path::Path,
    time::SystemTime,
};

use anyhow::{Context, Result};
use like_files::{Format, Options};
use like_ledger::{Database, QueryOutput};
use tokio::sync::mpsc;

use crate::console::UsageError;

const ALL_ROWS: &str = "--query must see every row, so give --from a role that may read its tables \
    and, if they have row-level security, that has BYPASSRLS";

pub struct Input {
    pub name: String,
    /// When it was last written, if it is a file on a disk.
    pub saved: Option<SystemTime>,
    bytes: Bytes,
}

enum Bytes {
    File(File),
    Query(Box<QueryOutput>, String),
}

impl Input {
    pub fn file(path: &Path) -> Result<Self> {
        let (name, file) = match path == Path::new("-") {
            true => {
                let file = stdin().as_fd().try_clone_to_owned().map(File::from);
                ("standard input".into(), file)
            }
            false => (path.display().to_string(), File::open(path)),
        };
        let file = file.map_err(|error| UsageError(format!("{name}: {error}")))?;
        let metadata = file.metadata().ok().filter(|metadata| metadata.is_file());
        Ok(Self {
            name,
            saved: metadata.and_then(|metadata| metadata.modified().ok()),
            bytes: Bytes::File(file),
        })
    }

    pub async fn query(url: &str, select: &str) -> Result<Self> {
        let database = Database::for_reading("--from", url);
        let database = database.map_err(|error| UsageError(error.to_string()))?;
        let output = QueryOutput::connect(&database).await;
        Ok(Self {
            name: "the query's result".into(),
            saved: None,
            bytes: Bytes::Query(
                output.context("connecting to --from")?.into(),
                select.into(),
            ),
        })
    }

    pub fn is_query(&self) -> bool {
        matches!(self.bytes, Bytes::Query(..))
    }

    /// A query's result is always CSV with a header, so its format is not detected.
    pub(super) fn adjust_options(&self, mut options: Options) -> Options {
        if self.is_query() {
            (options.format, options.delimiter) = (Some(Format::Csv), Some(b','));
            (options.header, options.no_header) = (true, false);
            (options.encoding, options.verbatim) = (None, true);
        }
        options
    }

    /// Returns a blocking reader, and a future that must run to feed it. If the future fails, the
    /// reader ends early.
    pub fn start(self) -> (Box<dyn Read + Send>, impl Future<Output = Result<()>>) {
        let (sender, chunks) = mpsc::channel(4);
        let (bytes, query): (Box<dyn Read + Send>, _) = match self.bytes {
            Bytes::File(file) => (Box::new(file), None),
            Bytes::Query(output, select) => {
                let current = Cursor::default();
                (Box::new(Chunks { chunks, current }), Some((output, select)))
            }
        };
        let feeding = async move {
            let Some((output, select)) = query else {
                return Ok(());
            };
            let take = async |chunk: &[u8]| sender.send(chunk.to_vec()).await.is_ok();
            match output.run(&select, take).await {
                Err(error) if error.is_permission_denied() => Err(error).context(ALL_ROWS),
                result => result.context("--query"),
            }
        };
        (bytes, feeding)
    }
}

struct Chunks {
    chunks: mpsc::Receiver<Vec<u8>>,
    current: Cursor<Vec<u8>>,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() == self.current.get_ref().len() as u64 {
            match self.chunks.blocking_recv() {
                Some(chunk) => self.current = Cursor::new(chunk),
                None => return Ok(0),
            }
        }
        self.current.read(buffer)
    }
}
