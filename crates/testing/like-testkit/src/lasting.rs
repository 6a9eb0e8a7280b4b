//! Files that are to outlive the tests, such as the logs of one that failed.

use std::path::PathBuf;
use std::{env, io};

/// `with-servers` gives its command a `TMPDIR` that it removes, and names the real one here.
pub const LASTING_VARIABLE: &str = "LIKES_TEST_LASTING_DIR";

/// Makes a directory among the machine's temporary files, which nothing here removes.
pub fn lasting_directory(prefix: &str) -> io::Result<PathBuf> {
    let parent = env::var_os(LASTING_VARIABLE).map_or_else(env::temp_dir, PathBuf::from);
    let directory = tempfile::Builder::new().prefix(prefix).tempdir_in(parent)?;
    Ok(directory.keep())
}
