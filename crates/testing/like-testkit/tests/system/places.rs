//! Where the tests find the repository, and the tools that `make test` has installed.

use std::path::{Path, PathBuf};
use std::{env, fs};

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..")
}

/// The text of a file, by its path from the repository's root.
pub fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).expect(path)
}

pub fn installed(variable: &str) -> PathBuf {
    let path = env::var_os(variable);
    (path.unwrap_or_else(|| panic!("{variable} is not set: use `make test`"))).into()
}
