//! `[jwt]`: the tokens of end users who call the API themselves.

use std::{num::NonZero, path::PathBuf, time::Duration};

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

use super::{Config, ConfigError, PrivateCa, secret};

const WRITES_PER_MINUTE: u32 = 120;
const JWKS_REFRESH: Duration = Duration::from_secs(300);

/// What end users may do with an action. Without this setting, only API keys have access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase", variant_identifier)]
pub enum EndUsers {
    /// They write and read their own edges, and read counts.
    Own,
    /// They also read each other's edges, and counts need no token.
    Public,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct JwtSettings {
    secret: Option<SecretString>,
    secret_file: Option<PathBuf>,
    public_key_file: Option<PathBuf>,
    jwks_url: Option<String>,
    #[serde(default, with = "humantime_serde")]
    jwks_refresh: Option<Duration>,
    issuer: Option<String>,
    audience: Option<String>,
    audience_claim: Option<String>,
    user_claim: Option<String>,
    writes_per_minute: Option<u32>,
}

#[derive(Debug, PartialEq)]
pub struct Jwt {
    pub source: KeySource,
    pub issuer: Option<String>,
    pub audience: Option<String>,
    /// The claim that must hold `audience`.
    pub audience_claim: String,
    /// The claim that holds the user's id.
    pub user_claim: String,
    /// For each user, on each instance. `None` is no limit.
    pub writes_per_minute: Option<NonZero<u32>>,
}

#[derive(Debug)]
pub enum KeySource {
    Secret(SecretString),
    /// The text of the file.
    PublicKey(String),
    Jwks {
        url: Url,
        refresh: Duration,
        ca: Option<PrivateCa>,
    },
}

// Not derived, because secrets do not compare.
impl PartialEq for KeySource {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Secret(a), Self::Secret(b)) => a.expose_secret() == b.expose_secret(),
            (Self::PublicKey(a), Self::PublicKey(b)) => a == b,
            (
                Self::Jwks { url, refresh, ca },
                Self::Jwks {
                    url: other_url,
                    refresh: other_refresh,
                    ca: other_ca,
                },
            ) => (url, refresh, ca) == (other_url, other_refresh, other_ca),
            _ => false,
        }
    }
}

impl Config {
    pub fn jwt(&self) -> Result<Option<Jwt>, ConfigError> {
        let jwt = |settings: &JwtSettings| {
            let limit = settings.writes_per_minute.unwrap_or(WRITES_PER_MINUTE);
            if settings.audience_claim.is_some() && settings.audience.is_none() {
                return Err(ConfigError::new("jwt.audience_claim", "needs audience"));
            }
            Ok(Jwt {
                source: settings.source(self)?,
                issuer: settings.issuer.clone(),
                audience: settings.audience.clone(),
                audience_claim: claim("jwt.audience_claim", &settings.audience_claim, "aud")?,
                user_claim: claim("jwt.user_claim", &settings.user_claim, "sub")?,
                writes_per_minute: NonZero::new(limit),
            })
        };
        self.jwt.as_ref().map(jwt).transpose()
    }
}

fn claim(setting: &str, name: &Option<String>, default: &str) -> Result<String, ConfigError> {
    match name.as_deref().unwrap_or(default) {
        "" => Err(ConfigError::new(setting, "must be the name of a claim")),
        name => Ok(name.into()),
    }
}

impl JwtSettings {
    pub(super) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.secret_file.iter().chain(&self.public_key_file)
    }

    fn source(&self, config: &Config) -> Result<KeySource, ConfigError> {
        if self.jwks_refresh.is_some() && self.jwks_url.is_none() {
            return Err(ConfigError::new("jwt.jwks_refresh", "needs jwks_url"));
        }
        let secret = secret::optional("jwt.secret", &self.secret, &self.secret_file)?;
        match (secret, &self.public_key_file, &self.jwks_url) {
            (Some(secret), None, None) => Ok(KeySource::Secret(secret)),
            (None, Some(path), None) => {
                secret::named_file("jwt.public_key_file", path).map(KeySource::PublicKey)
            }
            (None, None, Some(url)) => self.jwks(url, config.private_ca()?),
            _ => Err(ConfigError::new(
                "jwt",
                "needs exactly one of secret, public_key_file and jwks_url",
            )),
        }
    }

    fn jwks(&self, url: &str, ca: Option<PrivateCa>) -> Result<KeySource, ConfigError> {
        let url = Url::parse(url).ok();
        let url =
            (url.filter(|url| matches!(url.scheme(), "https" | "http"))).ok_or_else(|| {
                ConfigError::new("jwt.jwks_url", "must be an https:// or http:// URL")
            })?;
        for (setting, value) in [("issuer", &self.issuer), ("audience", &self.audience)] {
            if value.as_deref().is_none_or(str::is_empty) {
                let problem = "is required with jwks_url, since the same keys may sign tokens \
                               for other applications";
                return Err(ConfigError::new(format!("jwt.{setting}"), problem));
            }
        }
        let refresh = self.jwks_refresh.unwrap_or(JWKS_REFRESH);
        if refresh < Duration::from_secs(1) {
            return Err(ConfigError::new("jwt.jwks_refresh", "must be at least 1s"));
        }
        Ok(KeySource::Jwks { url, refresh, ca })
    }
}
