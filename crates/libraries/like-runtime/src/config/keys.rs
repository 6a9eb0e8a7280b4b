use std::path::PathBuf;

use like_core::Scope;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::{Config, ConfigError, list::List, secret};

const MIN_TOKEN_CHARS: usize = 32;
const HOW_TO_MAKE_A_KEY: &str = "no credentials are configured, so nobody could call the API. \
    Make a token with `openssl rand -hex 32`, then add to the configuration\n\n  [keys.backend]\n  \
    token = \"<the token>\"\n  scopes = [\"read\", \"write\"]\n\nor set LIKES_KEYS__BACKEND__TOKEN \
    and LIKES_KEYS__BACKEND__SCOPES=read,write";

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KeySettings {
    token: Option<SecretString>,
    token_file: Option<PathBuf>,
    scopes: Option<List<Scope>>,
    kinds: Option<List<String>>,
}

/// A caller's credential.
#[derive(Debug)]
pub struct Key {
    pub name: String,
    pub token: SecretString,
    pub scopes: Vec<Scope>,
    /// The kinds that it may access; `None` is all of them.
    pub kinds: Option<Vec<String>>,
}

impl Config {
    /// The keys that may call the API. There is at least one, unless end users may.
    pub fn keys(&self) -> Result<Vec<Key>, ConfigError> {
        if self.keys.is_empty() && self.jwt.is_none() {
            return Err(ConfigError::new("keys", HOW_TO_MAKE_A_KEY));
        }
        let mut keys: Vec<Key> = Vec::new();
        for (name, settings) in &self.keys {
            let key = self.key(name, settings)?;
            let token = key.token.expose_secret();
            if let Some(twin) = keys.iter().find(|k| k.token.expose_secret() == token) {
                let problem = format!("is the same as keys.{}.token", twin.name);
                return Err(ConfigError::new(format!("keys.{name}.token"), problem));
            }
            keys.push(key);
        }
        Ok(keys)
    }

    /// The files that `[keys]` and `[jwt]` name.
    pub fn credential_files(&self) -> Vec<PathBuf> {
        let tokens = self.keys.values().flat_map(|key| &key.token_file);
        let jwt = self.jwt.iter().flat_map(|jwt| jwt.files());
        tokens.chain(jwt).cloned().collect()
    }

    fn key(&self, name: &str, settings: &KeySettings) -> Result<Key, ConfigError> {
        let setting = |field: &str| format!("keys.{name}.{field}");
        let token = secret::required(&setting("token"), &settings.token, &settings.token_file)?;
        let text = token.expose_secret();
        if text.len() < MIN_TOKEN_CHARS || !text.chars().all(|c| c.is_ascii_graphic()) {
            let problem = format!(
                "must be at least {MIN_TOKEN_CHARS} ASCII characters without spaces; make one \
                 with `openssl rand -hex 32`"
            );
            return Err(ConfigError::new(setting("token"), problem));
        }
        let scopes = settings.scopes.clone().unwrap_or(List(Vec::new())).0;
        if scopes.is_empty() {
            let problem = r#"is required: any of "read", "write" and "admin""#;
            return Err(ConfigError::new(setting("scopes"), problem));
        }
        let kinds = settings.kinds.clone().map(|list| list.0);
        if let Some(kind) = kinds
            .iter()
            .flatten()
            .find(|k| !self.kinds.contains_key(*k))
        {
            let problem = format!("{kind:?} is not a configured kind");
            return Err(ConfigError::new(setting("kinds"), problem));
        }
        Ok(Key {
            name: name.into(),
            token,
            scopes,
            kinds,
        })
    }
}
