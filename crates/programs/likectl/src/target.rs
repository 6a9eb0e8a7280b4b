//! Finds the configuration and the API, and explains the API's errors.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, Result};
use like_client::{Client, Error};
use like_runtime::{
    Config,
    config::{ConfigArgs, Scope},
};
use secrecy::{ExposeSecret, SecretString};

use crate::console::UsageError;

/// A page of a repair may wait for several slow statements.
const TIMEOUT: Duration = Duration::from_secs(60);
const NO_TOKEN: &str = "set LIKES_TOKEN to a key with the scope \"admin\", or name a \
    configuration that has one with --config";

#[derive(clap::Args)]
pub struct Target {
    /// Where the API is. Without it, at the configuration's `listen`. The key is LIKES_TOKEN, or
    /// else an admin key of the configuration.
    #[arg(long, env = "LIKES_URL", global = true, hide_env_values = true)]
    url: Option<String>,
    #[command(flatten)]
    config: ConfigArgs,
}

impl Target {
    pub fn config(&self) -> Result<Config> {
        Ok(self.config.load()?)
    }

    pub fn client(&self) -> Result<Client> {
        let given = |value: Option<String>| value.filter(|value| !value.is_empty());
        let url = match given(self.url.clone()) {
            Some(url) => url,
            None => (self.config().map(|config| own_url(&config.listen))).context(UsageError(
                "give the API's address as --url or LIKES_URL, or name a configuration with --config"
                    .into(),
            ))?,
        };
        let token = match given(std::env::var("LIKES_TOKEN").ok()) {
            Some(token) => token.into(),
            None => self.admin_token().context(UsageError(NO_TOKEN.into()))?,
        };
        let client = Client::new(&url, token.expose_secret());
        let client = client.map_err(|error| UsageError(error.to_string()))?;
        Ok(client.with_timeout(TIMEOUT))
    }

    /// Prefers a key that is not limited to some kinds.
    fn admin_token(&self) -> Result<SecretString> {
        let keys = self.config()?.keys()?.into_iter();
        let admins = keys.filter(|key| key.scopes.contains(&Scope::Admin));
        let key = admins.min_by_key(|key| key.kinds.is_some());
        Ok(key.context("the configuration has no admin key")?.token)
    }
}

/// Where a server on this machine is found, given what it listens on.
fn own_url(listen: &str) -> String {
    match listen.parse::<SocketAddr>() {
        Ok(mut address) if address.ip().is_unspecified() => {
            address.set_ip(match address {
                SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
                SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
            });
            format!("http://{address}")
        }
        _ => format!("http://{listen}"),
    }
}

/// A failed call, with what to do about it.
pub fn explain(client: &Client, error: Error) -> anyhow::Error {
    let advice = match error.problem() {
        Some(problem) if matches!(problem.status, 400 | 404) && problem.field.is_some() => {
            return UsageError(problem.detail.clone()).into();
        }
        Some(problem) if matches!(problem.status, 401 | 403) => {
            "Set LIKES_TOKEN to an admin key that reaches these kinds".into()
        }
        Some(problem) if problem.status == 503 => "Run `likectl status` to see why".into(),
        _ => format!(
            "Check that like-api runs at {}, or give its address as --url",
            client.url()
        ),
    };
    anyhow::anyhow!("{:#}. {advice}", anyhow::Error::new(error))
}

#[cfg(test)]
mod tests {
    use super::own_url;

    #[test]
    fn a_server_that_listens_everywhere_is_found_on_loopback() {
        assert_eq!(own_url("0.0.0.0:80"), "http://127.0.0.1:80");
        assert_eq!(own_url("[::]:80"), "http://[::1]:80");
        assert_eq!(own_url("localhost:80"), "http://localhost:80");
    }
}
