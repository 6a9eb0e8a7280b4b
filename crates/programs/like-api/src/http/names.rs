//! Turns the names and ids in a request into configured actions and canonical ids, as far as the
//! caller reaches them. A handler gets an action only by saying what it wants with it.

use actix_web::http::StatusCode;
use like_core::Item;
use like_events::{Id, IdType};
use like_runtime::config::{Action, Config, Key, Kind, USER_KIND};
use like_wire::Scope;

use super::{
    Refusal, Want,
    auth::{self, Caller, forbidden, needs_key, needs_token},
    end_user_share::CallerShare,
    limit::WriteLimit,
};

pub struct Names<'a> {
    config: &'a Config,
    limit: Option<&'a WriteLimit>,
    pub share: CallerShare<'a>,
    caller: Caller<'a>,
}

/// A kind, as far as the caller reaches it.
#[derive(Clone, Copy)]
pub struct Reach<'a> {
    name: &'a str,
    kind: &'a Kind,
    caller: &'a Caller<'a>,
}

impl<'a> Names<'a> {
    pub fn new(
        config: &'a Config,
        limit: Option<&'a WriteLimit>,
        share: CallerShare<'a>,
        caller: Caller<'a>,
    ) -> Self {
        Self {
            config,
            limit,
            share,
            caller,
        }
    }

    pub fn kind(&self, name: &str) -> Result<Reach<'_>, Refusal> {
        let Some((name, kind)) = self.config.kinds.get_key_value(name) else {
            let cause = format!("{name:?} is not a configured kind");
            return Err(self.caller.unknown("kind", cause));
        };
        if let Caller::Key(key) = self.caller
            && (key.kinds.as_ref()).is_some_and(|kinds| !kinds.contains(name))
        {
            let cause = format!("the key {:?} does not reach the kind {name:?}", key.name);
            return Err(forbidden("kind", cause));
        }
        let caller = &self.caller;
        Ok(Reach { name, kind, caller })
    }

    pub fn action(&self, kind: &str, action: &str, want: Want<'_>) -> Result<&Action, Refusal> {
        self.kind(kind)?.action("action", action, want)
    }

    /// Every action of any kind that the caller may use so. There may be none.
    pub fn actions(&self, want: Want<'_>) -> impl Iterator<Item = &Action> {
        let kinds = self.config.kinds.keys();
        let kinds = kinds.filter_map(|name| self.kind(name).ok());
        kinds.flat_map(move |kind| kind.actions(want).into_iter().flatten())
    }

    /// The user that `text` names. For an end user, `me` is their own.
    pub fn user(&self, field: &str, text: &str) -> Result<Id, Refusal> {
        match &self.caller {
            Caller::User(user) if text == "me" => Ok(user.clone()),
            Caller::Anonymous => Err(needs_token()),
            _ => id(field, self.config.user_ids, text),
        }
    }

    /// The end user who is calling, if it is one.
    pub fn own_user(&self) -> Option<&Id> {
        match &self.caller {
            Caller::User(user) => Some(user),
            _ => None,
        }
    }

    /// The item that `text` names. Where the items are users, an end user may say `me`.
    pub fn item(&self, action: &Action, text: &str) -> Result<Item, Refusal> {
        self.item_in("item", action, text)
    }

    /// The same, for a field that is not called `item`.
    pub fn item_in(&self, field: &str, action: &Action, text: &str) -> Result<Item, Refusal> {
        Ok(Item {
            action: action.name.clone(),
            id: (self.caller).item(field, action.name.kind(), action.ids, text)?,
        })
    }

    /// Counts writes against an end user's limit. A key has none.
    pub fn spend(&self, writes: usize) -> Result<(), Refusal> {
        match (self.own_user(), self.limit) {
            (Some(user), Some(limit)) => limit.spend(user, writes),
            _ => Ok(()),
        }
    }

    /// The caller's key, for a field or a step that only a key with this scope may use.
    pub fn key(&self, field: &str, scope: Scope) -> Result<&'a Key, Refusal> {
        match self.caller {
            Caller::Key(key) => auth::require(key, &[scope]).map(|()| key),
            Caller::User(_) => Err(needs_key(field)),
            Caller::Anonymous => Err(needs_token()),
        }
    }

    /// Refuses a field of a write, such as `at`, to anyone but a key.
    pub fn backend_only(&self, field: &str) -> Result<(), Refusal> {
        self.key(field, Scope::Write).map(drop)
    }

    /// Refuses what touches every kind, such as erasing a user, to a key that reaches only some.
    pub fn every_kind(&self, field: &str) -> Result<(), Refusal> {
        if self.actions(Want::Backend).count() == self.config.actions().count() {
            return Ok(());
        }
        Err(forbidden(field, "needs a key that reaches every kind"))
    }
}

impl<'a> Reach<'a> {
    pub fn name(self) -> &'a str {
        self.name
    }

    pub fn ids(self) -> IdType {
        self.kind.ids
    }

    /// The id of one of its items.
    pub fn id(self, field: &str, text: &str) -> Result<Id, Refusal> {
        self.caller.item(field, self.name, self.kind.ids, text)
    }

    pub fn action(self, field: &str, name: &str, want: Want<'_>) -> Result<&'a Action, Refusal> {
        let action = self.kind.actions.get(name).ok_or_else(|| {
            let cause = format!("{name:?} is not a configured action of this kind");
            self.caller.unknown(field, cause)
        })?;
        match self.caller.denial(action, want) {
            None => Ok(action),
            Some(denial) => Err(denial.refusal(field, action)),
        }
    }

    /// Those of its actions that the caller may use so. There is at least one.
    pub fn actions(self, want: Want<'_>) -> Result<impl Iterator<Item = &'a Action>, Refusal> {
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
            return Err(denial.refusal("kind", action));
        }
        Ok(allowed)
    }
}

impl Caller<'_> {
    /// Without a token, what is not configured looks like what is not public.
    fn unknown(&self, field: &str, cause: String) -> Refusal {
        match self {
            Self::Anonymous => needs_token(),
            _ => Refusal::field(StatusCode::NOT_FOUND, field, cause),
        }
    }

    fn item(&self, field: &str, kind: &str, ids: IdType, text: &str) -> Result<Id, Refusal> {
        match self {
            Self::User(user) if text == "me" && kind == USER_KIND => Ok(user.clone()),
            _ => id(field, ids, text),
        }
    }
}

fn id(field: &str, ids: IdType, text: &str) -> Result<Id, Refusal> {
    ids.parse(text)
        .map_err(|error| Refusal::bad(field, format!("{error}, but is {text:?}")))
}
