//! Turns the names and ids in a request into configured actions and canonical ids, if the caller may
//! use them. A handler gets an action only by saying what it wants to do with it.

use std::sync::Arc;

use actix_web::web::Data;
use like_core::Item;
use like_events::{Id, IdType};
use like_runtime::config::{Action, Config, Key, Kind, Scope, USER_KIND};

use super::Want;
use crate::{
    credentials::{Caller, Credentials},
    end_user_share::CallerShare,
    error::{ApiError, ApiResult},
    state::AppState,
};

/// A caller who has been admitted to the route. A handler takes it as its first argument.
pub struct Authorizer {
    pub(super) state: Data<AppState>,
    pub(super) credentials: Arc<Credentials>,
    pub(super) caller: Caller,
}

/// A kind that the caller may use.
#[derive(Clone, Copy)]
pub struct KindAccess<'a> {
    name: &'a str,
    kind: &'a Kind,
    caller: &'a Caller,
}

impl Authorizer {
    pub fn config(&self) -> &Config {
        &self.state.engine.config
    }

    /// The share of reads that this request counts against.
    pub fn share(&self) -> CallerShare<'_> {
        self.state.end_user_share.of(&self.caller)
    }

    pub fn kind(&self, name: &str) -> ApiResult<KindAccess<'_>> {
        let Some((name, kind)) = self.config().kinds.get_key_value(name) else {
            let cause = format!("{name:?} is not a configured kind");
            return Err(self.caller.unknown("kind", cause));
        };
        if let Caller::Key(key) = &self.caller
            && (key.kinds.as_ref()).is_some_and(|kinds| !kinds.contains(name))
        {
            let cause = format!("the key {:?} does not reach the kind {name:?}", key.name);
            return Err(ApiError::forbidden("kind", cause));
        }
        let caller = &self.caller;
        Ok(KindAccess { name, kind, caller })
    }

    pub fn action(&self, kind: &str, action: &str, want: Want<'_>) -> ApiResult<&Action> {
        self.kind(kind)?.action("action", action, want)
    }

    /// Every action of any kind that the caller may use in this way. There may be none.
    pub fn actions(&self, want: Want<'_>) -> impl Iterator<Item = &Action> {
        let kinds = self.config().kinds.keys();
        let kinds = kinds.filter_map(|name| self.kind(name).ok());
        kinds.flat_map(move |kind| kind.actions(want).into_iter().flatten())
    }

    /// The user that `text` names. For an end user, `me` is their own.
    pub fn user(&self, field: &str, text: &str) -> ApiResult<Id> {
        match &self.caller {
            Caller::User(user) if text == "me" => Ok(user.clone()),
            Caller::Anonymous => Err(ApiError::needs_token()),
            _ => id(field, self.config().user_ids, text),
        }
    }

    /// The end user who is calling, if it is one.
    pub fn end_user(&self) -> Option<&Id> {
        match &self.caller {
            Caller::User(user) => Some(user),
            _ => None,
        }
    }

    /// The item that `text` names. Where the items are users, an end user may say `me`.
    pub fn item(&self, action: &Action, text: &str) -> ApiResult<Item> {
        self.item_in("item", action, text)
    }

    /// The same, for a field that is not called `item`.
    pub fn item_in(&self, field: &str, action: &Action, text: &str) -> ApiResult<Item> {
        Ok(Item {
            action: action.name.clone(),
            id: (self.caller).item(field, action.name.kind(), action.ids, text)?,
        })
    }

    /// Counts writes against an end user's limit. A key has none.
    pub fn count_writes(&self, writes: usize) -> ApiResult<()> {
        match (self.end_user(), &self.credentials.write_limit) {
            (Some(user), Some(limit)) => limit.spend(user, writes),
            _ => Ok(()),
        }
    }

    /// The caller's key, for a field or a step that only a key with this scope may use.
    pub fn key(&self, field: &str, scope: Scope) -> ApiResult<&Key> {
        self.key_with_any(field, &[scope])
    }

    pub(super) fn key_with_any(&self, field: &str, scopes: &[Scope]) -> ApiResult<&Key> {
        match &self.caller {
            Caller::Key(key) if scopes.iter().any(|scope| key.scopes.contains(scope)) => Ok(key),
            Caller::Key(key) => {
                let scopes: Vec<_> = scopes.iter().map(|scope| format!("\"{scope}\"")).collect();
                let (name, scopes) = (&key.name, scopes.join(" or "));
                let cause = format!("the key {name:?} lacks the scope {scopes}");
                Err(ApiError::forbidden("Authorization", cause))
            }
            Caller::User(_) => {
                let cause = "this needs a key, not an end user's token";
                Err(ApiError::forbidden(field, cause))
            }
            Caller::Anonymous => Err(ApiError::needs_token()),
        }
    }

    /// Rejects a key that is limited to some kinds, for work on all of them such as erasing a user.
    pub fn require_every_kind(&self, field: &str) -> ApiResult<()> {
        if self.actions(Want::Backend).count() == self.config().actions().count() {
            return Ok(());
        }
        let cause = "needs a key that reaches every kind";
        Err(ApiError::forbidden(field, cause))
    }
}

impl<'a> KindAccess<'a> {
    pub fn name(self) -> &'a str {
        self.name
    }

    pub fn ids(self) -> IdType {
        self.kind.ids
    }

    /// The id of one of its items.
    pub fn id(self, field: &str, text: &str) -> ApiResult<Id> {
        self.caller.item(field, self.name, self.kind.ids, text)
    }

    pub fn action(self, field: &str, name: &str, want: Want<'_>) -> ApiResult<&'a Action> {
        let action = self.kind.actions.get(name).ok_or_else(|| {
            let cause = format!("{name:?} is not a configured action of this kind");
            self.caller.unknown(field, cause)
        })?;
        match self.caller.denial(action, want) {
            None => Ok(action),
            Some(denial) => Err(denial.into_error(field, action)),
        }
    }

    /// Those of its actions that the caller may use in this way. There is at least one.
    pub fn actions(self, want: Want<'_>) -> ApiResult<impl Iterator<Item = &'a Action>> {
        let actions = self.kind.actions.values();
        let denial = move |action| self.caller.denial(action, want);
        let mut allowed = actions
            .clone()
            .filter(move |action| denial(action).is_none())
            .peekable();
        let denials = actions.filter_map(|action| Some((denial(action)?, action)));
        if allowed.peek().is_none()
            && let Some((denial, action)) = denials.max_by_key(|(denial, _)| *denial)
        {
            return Err(denial.into_error("kind", action));
        }
        Ok(allowed)
    }
}

impl Caller {
    /// A caller with no token cannot tell what is not configured from what is not public.
    fn unknown(&self, field: &str, cause: String) -> ApiError {
        match self {
            Self::Anonymous => ApiError::needs_token(),
            _ => ApiError::not_found(field, cause),
        }
    }

    fn item(&self, field: &str, kind: &str, ids: IdType, text: &str) -> ApiResult<Id> {
        match self {
            Self::User(user) if text == "me" && kind == USER_KIND => Ok(user.clone()),
            _ => id(field, ids, text),
        }
    }
}

fn id(field: &str, ids: IdType, text: &str) -> ApiResult<Id> {
    ids.parse(text)
        .map_err(|error| ApiError::bad_request(field, format!("{error}, but is {text:?}")))
}
