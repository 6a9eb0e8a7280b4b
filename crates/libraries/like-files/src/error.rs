#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file cannot be read as it is. The text says why, and which flag resolves that.
    #[error("{0}")]
    Unclear(String),
}

impl FileError {
    pub(crate) fn at(line: u64, problem: impl std::fmt::Display) -> Self {
        Self::Unclear(format!("line {line}: {problem}"))
    }
}

/// Formats a cell for a message: quoted, shortened, and with control characters escaped.
pub(crate) fn shown(cell: &str) -> String {
    match cell.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &cell[..end]),
        None => format!("{cell:?}"),
    }
}
