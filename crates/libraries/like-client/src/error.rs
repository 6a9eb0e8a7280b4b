use std::time::Duration;

use like_wire::Problem;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The client was given a URL, a token or an id that it cannot send.
    #[error("{0}")]
    Setup(String),
    /// The service refused the request, and said why.
    #[error("{} ({} {})", .problem.detail, .problem.status, .problem.title)]
    Problem {
        problem: Box<Problem>,
        retry_after: Option<Duration>,
    },
    #[error("no reply came within {0:?}")]
    Timeout(Duration),
    #[error("the service cannot be reached")]
    Transport(#[source] reqwest::Error),
    /// Something else answered, such as a proxy.
    #[error("the reply (status {status}) is not the like service's: {cause}")]
    Unexpected {
        status: u16,
        cause: String,
        retry_after: Option<Duration>,
    },
}

impl Error {
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Problem { problem, .. } => Some(problem),
            _ => None,
        }
    }

    /// Whether the same request may succeed later. After such an error, a write may or may not
    /// have happened.
    pub fn is_transient(&self) -> bool {
        let later = |status| matches!(status, 408 | 429 | 502..=504);
        match self {
            Self::Setup(_) => false,
            Self::Problem { problem, .. } => later(problem.status),
            Self::Timeout(_) | Self::Transport(_) => true,
            Self::Unexpected { status, .. } => later(*status),
        }
    }

    /// How long the reply said to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Problem { retry_after, .. } | Self::Unexpected { retry_after, .. } => {
                *retry_after
            }
            _ => None,
        }
    }

    pub(crate) fn incomplete() -> Self {
        Self::Unexpected {
            status: 200,
            cause: "it lacks what was asked for".into(),
            retry_after: None,
        }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Problem {
            problem: Box::new(problem),
            retry_after: None,
        }
    }
}
