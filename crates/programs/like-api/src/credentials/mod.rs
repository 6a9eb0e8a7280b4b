//! Keys and end users' tokens: finds out who is calling.

mod reload;
mod write_limit;

use std::sync::Arc;

use actix_web::http::header::HeaderValue;
use like_events::{Id, IdType};
use like_jwt::{TokenError, Verifier};
use like_runtime::config::{Config, ConfigError, EndUsers, Jwt, Key};
use secrecy::ExposeSecret;
use subtle::ConstantTimeEq;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    error::{ApiError, ApiResult},
    route::Access,
};
pub use reload::{CurrentCredentials, Reloader};
use write_limit::WriteLimit;

#[derive(Clone)]
pub enum Caller {
    Key(Arc<Key>),
    User(Id),
    Anonymous,
}

impl Caller {
    pub fn is_key(&self) -> bool {
        matches!(self, Self::Key(_))
    }

    /// Names the caller in metrics and logs, which never hold a user's id.
    pub fn label(&self) -> &str {
        match self {
            Self::Key(key) => &key.name,
            Self::User(_) => "(end user)",
            Self::Anonymous => "(none)",
        }
    }
}

pub struct Credentials {
    keys: Vec<Arc<Key>>,
    tokens: Option<Arc<Tokens>>,
    pub write_limit: Option<Arc<WriteLimit>>,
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
            write_limit: None,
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
        let write_limit = per_minute.map(|per_minute| match &self.write_limit {
            Some(limit) if limit.per_minute == per_minute => limit.clone(),
            _ => Arc::new(WriteLimit::new(per_minute)),
        });
        let tokens = jwt.map(|jwt| match &self.tokens {
            Some(tokens) if tokens.settings == jwt => Ok(tokens.clone()),
            _ => Tokens::new(jwt, self.user_ids).map(Arc::new),
        });
        Ok(Self {
            keys: keys.into_iter().map(Arc::new).collect(),
            tokens: tokens.transpose()?,
            write_limit,
            ..*self
        })
    }

    /// Finds the caller from the `Authorization` header. It rejects a bad token, and a missing one
    /// if the route needs it.
    pub async fn identify(
        &self,
        header: Option<&HeaderValue>,
        access: Access,
    ) -> ApiResult<Caller> {
        let header = match (access, header) {
            (Access::Open, _) => return Ok(Caller::Anonymous),
            (Access::Counts, None) if self.has_public_counts => return Ok(Caller::Anonymous),
            (_, None) => return Err(ApiError::needs_token()),
            (_, Some(header)) => header.as_bytes(),
        };
        let token = match header.split_at_checked("Bearer ".len()) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"Bearer ") => token.trim_ascii(),
            _ => return Err(ApiError::needs_token()),
        };
        // Every key is compared, so the time taken says nothing of which one matched or how nearly.
        let matches =
            |key: &&Arc<Key>| bool::from(key.token.expose_secret().as_bytes().ct_eq(token));
        if let Some(key) = (self.keys.iter().filter(matches)).fold(None, |_, key| Some(key)) {
            return Ok(Caller::Key(key.clone()));
        }
        let Some(tokens) = &self.tokens else {
            return Err(ApiError::unauthorized("the token is not that of any key"));
        };
        // Boxed, so that a key's request does not carry this state.
        match Box::pin(tokens.verifier.user(token)).await {
            Ok(user) => Ok(Caller::User(user)),
            Err(error @ TokenError::KeysUnavailable) => Err(ApiError::unavailable(error)),
            Err(error) => Err(ApiError::unauthorized(error)),
        }
    }
}
