//! Who is calling, and whether the route is open to them. [`super::Names`] decides the rest.

use std::sync::Arc;

use actix_web::http::{
    StatusCode,
    header::{AUTHORIZATION, HeaderMap},
};
use like_events::{Id, IdType};
use like_jwt::{TokenError, Verifier};
use like_runtime::config::{Config, ConfigError, EndUsers, Jwt, Key};
use like_wire::{Access, Scope};
use secrecy::ExposeSecret;
use subtle::ConstantTimeEq;
use tokio_util::task::AbortOnDropHandle;

use super::{Refusal, limit::WriteLimit};

pub enum Caller<'a> {
    Key(&'a Key),
    User(Id),
    Anonymous,
}

impl Caller<'_> {
    pub fn is_key(&self) -> bool {
        matches!(self, Self::Key(_))
    }

    /// Refuses a caller to whom the route is closed.
    pub fn check(&self, access: Access) -> Result<(), Refusal> {
        match (self, access) {
            (Self::Key(key), _) => require(key, access.scopes()),
            (Self::User(_), Access::Keys(_)) => Err(needs_key("Authorization")),
            _ => Ok(()),
        }
    }
}

pub struct Credentials {
    keys: Vec<Key>,
    tokens: Option<Arc<Tokens>>,
    pub limit: Option<Arc<WriteLimit>>,
    /// These two come from settings that only a restart changes.
    user_ids: IdType,
    has_public_counts: bool,
}

/// Checks end users' tokens, and follows the issuer's keys until it is dropped.
struct Tokens {
    settings: Jwt,
    verifier: Arc<Verifier>,
    _refresh: AbortOnDropHandle<()>,
}

impl Tokens {
    fn new(settings: Jwt, user_ids: IdType) -> Result<Self, ConfigError> {
        let verifier = Arc::new(Verifier::new(&settings, user_ids)?);
        let refreshed = verifier.clone();
        let refresh = tokio::spawn(async move { refreshed.keep_keys_fresh().await });
        Ok(Self {
            settings,
            verifier,
            _refresh: AbortOnDropHandle::new(refresh),
        })
    }
}

impl Credentials {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let is_public = |end_users| end_users == Some(EndUsers::Public);
        let empty = Self {
            keys: Vec::new(),
            tokens: None,
            limit: None,
            user_ids: config.user_ids,
            has_public_counts: config.actions().any(|action| is_public(action.end_users)),
        };
        empty.reloaded(config)
    }

    /// The credentials with `[keys]` and `[jwt]` from this configuration. The issuer's keys and the
    /// users' write allowances carry over unless their own settings have changed.
    pub fn reloaded(&self, config: &Config) -> Result<Self, ConfigError> {
        let (jwt, keys) = (config.jwt()?, config.keys()?);
        let per_minute = jwt.as_ref().and_then(|jwt| jwt.writes_per_minute);
        let limit = per_minute.map(|per_minute| match &self.limit {
            Some(limit) if limit.per_minute == per_minute => limit.clone(),
            _ => Arc::new(WriteLimit::new(per_minute)),
        });
        let tokens = jwt.map(|jwt| match &self.tokens {
            Some(tokens) if tokens.settings == jwt => Ok(tokens.clone()),
            _ => Tokens::new(jwt, self.user_ids).map(Arc::new),
        });
        Ok(Self {
            keys,
            tokens: tokens.transpose()?,
            limit,
            ..*self
        })
    }

    /// Refuses a request that lacks the token which its route needs, or has a bad one.
    pub async fn identify(
        &self,
        headers: &HeaderMap,
        access: Access,
    ) -> Result<Caller<'_>, Refusal> {
        let header = match (access, headers.get(AUTHORIZATION)) {
            (Access::Open, _) => return Ok(Caller::Anonymous),
            (Access::Counts, None) if self.has_public_counts => return Ok(Caller::Anonymous),
            (_, None) => return Err(needs_token()),
            (_, Some(header)) => header.as_bytes(),
        };
        let token = match header.split_at_checked("Bearer ".len()) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"Bearer ") => token.trim_ascii(),
            _ => return Err(needs_token()),
        };
        // Every key is compared, so the time taken says nothing of which one matched or how nearly.
        let matches = |key: &&Key| bool::from(key.token.expose_secret().as_bytes().ct_eq(token));
        if let Some(key) = (self.keys.iter().filter(matches)).fold(None, |_, key| Some(key)) {
            return Ok(Caller::Key(key));
        }
        let Some(tokens) = &self.tokens else {
            return Err(unauthorized("the token is not that of any key"));
        };
        // Boxed, so that a key's request does not carry this state.
        match Box::pin(tokens.verifier.user(token)).await {
            Ok(user) => Ok(Caller::User(user)),
            Err(error @ TokenError::KeysUnavailable) => {
                Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error))
            }
            Err(error) => Err(unauthorized(error)),
        }
    }
}

/// Refuses a key that has none of these scopes.
pub fn require(key: &Key, scopes: &[Scope]) -> Result<(), Refusal> {
    if scopes.iter().any(|scope| key.scopes.contains(scope)) {
        return Ok(());
    }
    let scopes: Vec<_> = scopes.iter().map(|scope| format!("\"{scope}\"")).collect();
    let (name, scopes) = (&key.name, scopes.join(" or "));
    let cause = format!("the key {name:?} lacks the scope {scopes}");
    Err(forbidden("Authorization", cause))
}

pub fn needs_token() -> Refusal {
    unauthorized("must be `Bearer` and a token")
}

pub fn needs_key(field: &str) -> Refusal {
    forbidden(field, "this needs a key, not an end user's token")
}

pub fn unauthorized(cause: impl std::fmt::Display) -> Refusal {
    Refusal::field(StatusCode::UNAUTHORIZED, "Authorization", cause)
}

pub fn forbidden(field: &str, cause: impl std::fmt::Display) -> Refusal {
    Refusal::field(StatusCode::FORBIDDEN, field, cause)
}
