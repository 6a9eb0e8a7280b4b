//! What an action's `end_users` lets a caller do with it.

use like_events::Id;
use like_runtime::config::{Action, EndUsers};

use crate::{credentials::Caller, error::ApiError};

/// What a handler is about to do with an action.
#[derive(Clone, Copy)]
pub enum Want<'a> {
    /// Read how many did it, as a page or a ranking does.
    Count,
    /// Read what this user did, or how often.
    EdgesOf(&'a Id),
    /// Read who did it, or anything else that shows the edges of users who are not named.
    Everyone,
    /// Write as this user.
    Write(&'a Id),
    /// What only a key may do.
    Backend,
}

/// Why a caller may not do what it wants. If several apply, the last is the most helpful to report.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Denial {
    NoToken,
    KeysOnly,
    Repeatable,
    Everyone,
    ReadsOther,
    WritesOther,
}

impl Denial {
    pub fn into_error(self, field: &str, action: &Action) -> ApiError {
        let name = &action.name;
        let (field, cause) = match self {
            Self::NoToken => return ApiError::needs_token(),
            Self::KeysOnly => (field, format!("this use of {name} needs a key")),
            Self::Repeatable => (
                field,
                format!("{name} has no `once_per`, so only a key adds to it"),
            ),
            Self::Everyone => (
                field,
                format!("{name} is not public, so an end user sees only their own"),
            ),
            Self::ReadsOther => (
                "user",
                format!("must be the token's own, since {name} is not public"),
            ),
            Self::WritesOther => ("user", "must be the token's own, or `me`".into()),
        };
        ApiError::forbidden(field, cause)
    }
}

impl Caller {
    /// Applies the action's `end_users`. A key is limited only by its scopes and kinds.
    pub fn denial(&self, action: &Action, want: Want<'_>) -> Option<Denial> {
        let is_public = action.end_users == Some(EndUsers::Public);
        let me = match (self, want) {
            (Self::Key(_), _) => return None,
            (Self::Anonymous, Want::Count) if is_public => return None,
            (Self::Anonymous, _) => return Some(Denial::NoToken),
            (Self::User(_), _) if action.end_users.is_none() => return Some(Denial::KeysOnly),
            (Self::User(me), _) => me,
        };
        match want {
            Want::Count => None,
            Want::EdgesOf(user) => (user != me && !is_public).then_some(Denial::ReadsOther),
            Want::Everyone => (!is_public).then_some(Denial::Everyone),
            Want::Write(user) if user != me => Some(Denial::WritesOther),
            // Otherwise one user could run a count up for as long as they liked.
            Want::Write(_) => action.is_repeatable().then_some(Denial::Repeatable),
            Want::Backend => Some(Denial::KeysOnly),
        }
    }
}
