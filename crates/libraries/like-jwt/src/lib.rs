//! Checks end users' tokens (JWT), and says whose they are.
//!
//! Keys come only from the configuration or from the address that it gives. Whatever key or address
//! a token's own header offers is ignored.

mod backend;
mod claims;
mod error;
mod jwks;
mod key;

use std::sync::{Arc, Weak};

use hashlink::LruCache;
use jsonwebtoken::{decode_header, get_current_timestamp};
use like_events::{Id, IdType};
use like_runtime::config::{ConfigError, Jwt, KeySource};
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};

use self::{claims::ClaimRules, jwks::Jwks, key::Key};
pub use error::TokenError;

/// How many accepted tokens are cached, so that a signature is not checked at every request.
const CACHED_TOKENS: usize = 100_000;

enum Keys {
    Fixed(Arc<Key>),
    Published(Jwks),
}

struct Accepted {
    user: Id,
    expires: u64,
    /// Once the key is withdrawn or fetched again, the token is checked again.
    key: Weak<Key>,
}

pub struct Verifier {
    keys: Keys,
    rules: ClaimRules,
    /// Keyed by the token's hash, so that an entry's size does not depend on the token's.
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
            rules: ClaimRules::new(jwt, user_ids),
            accepted: Mutex::new(LruCache::new(CACHED_TOKENS)),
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
        let mut hash = [0; 32];
        hash.copy_from_slice(digest(&SHA256, token).as_ref());
        if let Some(known) = self.accepted.lock().get(&hash)
            && get_current_timestamp() < known.expires
            && known.key.strong_count() > 0
        {
            return Ok(known.user.clone());
        }
        let accepted = self.check(token).await?;
        let user = accepted.user.clone();
        self.accepted.lock().insert(hash, accepted);
        Ok(user)
    }

    async fn check(&self, token: &[u8]) -> Result<Accepted, TokenError> {
        let header = decode_header(token).map_err(|_| TokenError::Malformed)?;
        let keys = match &self.keys {
            Keys::Fixed(key) => vec![key.clone()],
            Keys::Published(jwks) => jwks.keys_for(header.kid.as_deref()).await?,
        };
        let mut error = TokenError::Algorithm(header.alg);
        for key in keys.iter().filter(|key| key.supports(header.alg)) {
            match self.rules.check(token, key.material(), header.alg) {
                Err(TokenError::Signature) => error = TokenError::Signature,
                checked => {
                    let (user, expires) = checked?;
                    let key = Arc::downgrade(key);
                    return Ok(Accepted { user, expires, key });
                }
            }
        }
        Err(error)
    }
}
