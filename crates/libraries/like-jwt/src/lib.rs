//! Checks end users' tokens (JWT), and says whose they are.
//!
//! Keys come only from the configuration or from the address that it gives. Whatever key or address
//! a token's own header offers is ignored.

mod backend;
mod claims;
mod jwks;
mod key;

use std::sync::{Arc, Weak};

use hashlink::LruCache;
use jsonwebtoken::{Algorithm, decode_header, get_current_timestamp};
use like_events::{Id, IdError, IdType};
use like_runtime::config::{ConfigError, Jwt, KeySource};
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};

use self::{claims::Rules, jwks::Jwks, key::Key};

/// How many accepted tokens are remembered, so that a signature is not checked at every request.
const REMEMBERED: usize = 100_000;

/// Why a token is not accepted. No message quotes the token.
#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("the token is neither that of a key nor a JWT with a supported signature")]
    Malformed,
    #[error("the token is signed with {0:?}, which is not the configured key's algorithm")]
    Algorithm(Algorithm),
    #[error("the token's `kid` is not among the keys at jwt.jwks_url")]
    UnknownKey,
    #[error("the token's signature is wrong")]
    Signature,
    #[error("the token has expired")]
    Expired,
    #[error("the token is not valid yet (`nbf`)")]
    Early,
    #[error("the token's `{0}` is missing or malformed")]
    Claim(String),
    #[error("the token's `iss` is not jwt.issuer")]
    Issuer,
    #[error("the token's `{0}` is not jwt.audience")]
    Audience(String),
    #[error("the token's `{0}` {1}")]
    User(String, IdError),
    /// The token may be good.
    #[error("the keys that sign end users' tokens cannot be fetched")]
    KeysUnavailable,
}

enum Keys {
    Fixed(Arc<Key>),
    Published(Jwks),
}

struct Accepted {
    user: Id,
    expires: u64,
    /// Once the key is withdrawn or fetched anew, the token is checked again.
    key: Weak<Key>,
}

pub struct Verifier {
    keys: Keys,
    rules: Rules,
    /// By the token's digest, so that an entry's size does not depend on the token's.
    accepted: Mutex<LruCache<[u8; 32], Accepted>>,
}

impl Verifier {
    pub fn new(jwt: &Jwt, user_ids: IdType) -> Result<Self, ConfigError> {
        backend::install();
        let fixed = |setting, key: anyhow::Result<Key>| match key {
            Ok(key) => Ok(Keys::Fixed(key.into())),
            Err(error) => Err(ConfigError::new(setting, error)),
        };
        let keys = match &jwt.source {
            KeySource::Secret(secret) => fixed("jwt.secret", Key::from_secret(secret))?,
            KeySource::PublicKey(pem) => fixed("jwt.public_key_file", Key::from_pem(pem))?,
            KeySource::Jwks { url, refresh, ca } => {
                let jwks = Jwks::new(url.clone(), *refresh, ca.as_ref());
                Keys::Published(jwks.map_err(|error| ConfigError::new("jwt.jwks_url", error))?)
            }
        };
        Ok(Self {
            keys,
            rules: Rules::new(jwt, user_ids),
            accepted: Mutex::new(LruCache::new(REMEMBERED)),
        })
    }

    /// Fetches published keys, now and whenever they are due. It must run for [`Self::user`] to
    /// answer with them, and returns only if the key is fixed.
    pub async fn keep_keys_fresh(&self) {
        if let Keys::Published(jwks) = &self.keys {
            jwks.keep_fresh().await;
        }
    }

    /// Describes each key, fetching them if they are published.
    pub async fn describe_keys(&self) -> anyhow::Result<Vec<String>> {
        let keys = match &self.keys {
            Keys::Fixed(key) => vec![key.clone()],
            Keys::Published(jwks) => {
                let keys = jwks.fetch().await?;
                anyhow::ensure!(!keys.is_empty(), jwks::NO_KEY);
                keys
            }
        };
        Ok(keys.iter().map(ToString::to_string).collect())
    }

    /// The user whose token this is.
    pub async fn user(&self, token: &[u8]) -> Result<Id, TokenError> {
        let mut name = [0; 32];
        name.copy_from_slice(digest(&SHA256, token).as_ref());
        if let Some(known) = self.accepted.lock().get(&name)
            && get_current_timestamp() < known.expires
            && known.key.strong_count() > 0
        {
            return Ok(known.user.clone());
        }
        let accepted = self.check(token).await?;
        let user = accepted.user.clone();
        self.accepted.lock().insert(name, accepted);
        Ok(user)
    }

    async fn check(&self, token: &[u8]) -> Result<Accepted, TokenError> {
        let header = decode_header(token).map_err(|_| TokenError::Malformed)?;
        let keys = match &self.keys {
            Keys::Fixed(key) => vec![key.clone()],
            Keys::Published(jwks) => jwks.named(header.kid.as_deref()).await?,
        };
        let mut refusal = TokenError::Algorithm(header.alg);
        for key in keys.iter().filter(|key| key.takes(header.alg)) {
            match self.rules.check(token, key.material(), header.alg) {
                Err(TokenError::Signature) => refusal = TokenError::Signature,
                checked => {
                    let (user, expires) = checked?;
                    let key = Arc::downgrade(key);
                    return Ok(Accepted { user, expires, key });
                }
            }
        }
        Err(refusal)
    }
}
