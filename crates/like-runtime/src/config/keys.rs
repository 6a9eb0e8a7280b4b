use std::{fmt, marker::PhantomData, path::PathBuf};

use like_wire::Scope;
use secrecy::{ExposeSecret, SecretString};
use serde::{
    Deserialize, Deserializer,
    de::{self, IntoDeserializer, value::SeqAccessDeserializer},
};

use super::{Config, ConfigError, secret};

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
    /// The kinds that it reaches; `None` is all of them.
    pub kinds: Option<Vec<String>>,
}

impl Config {
    /// The keys that may call the API. There is at least one.
    pub fn keys(&self) -> Result<Vec<Key>, ConfigError> {
        if self.keys.is_empty() {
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

/// An array or, as an environment variable gives it, words separated by commas.
#[derive(Clone, Debug)]
struct List<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of words")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
                text.split([',', ' ', '[', ']', '"'])
                    .filter(|word| !word.is_empty())
                    .map(|word| T::deserialize(word.into_deserializer()))
                    .collect()
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items))
            }
        }

        deserializer.deserialize_any(Visitor(PhantomData)).map(Self)
    }
}
