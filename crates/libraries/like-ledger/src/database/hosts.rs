//! Chooses among the hosts of a Postgres URL by `target_session_attrs`, as psql does.

use std::{io, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use like_runtime::{
    config::{ConfigError, PrivateCa},
    postgres_url::PostgresUrl,
};
use sqlx::{ConnectOptions, Connection, PgConnection, Row, postgres::PgConnectOptions, raw_sql};
use tokio::time::{sleep, timeout};
use url::Url;

/// How long a host may take before the next one is tried too.
const HEAD_START: Duration = Duration::from_millis(250);
/// How long `prefer-standby` looks for a standby.
const STANDBY_SEARCH: Duration = Duration::from_millis(1500);

/// A value of `target_session_attrs`.
#[derive(Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Target {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl Target {
    /// Fails if the server behind this connection does not match the target.
    pub async fn check(self, connection: &mut PgConnection) -> sqlx::Result<()> {
        const READ_ONLY: &str = "SELECT current_setting('transaction_read_only')::boolean";
        const STANDBY: &str = "SELECT pg_is_in_recovery()";
        let (question, wanted, problem) = match self {
            Self::Any | Self::PreferStandby => return Ok(()),
            Self::ReadWrite => (READ_ONLY, false, "the server is read-only"),
            Self::ReadOnly => (READ_ONLY, true, "the server is not read-only"),
            Self::Primary => (STANDBY, false, "the server is a standby"),
            Self::Standby => (STANDBY, true, "the server is not a standby"),
        };
        let rows = raw_sql(question).fetch_all(connection).await?;
        let answer: bool = rows.first().ok_or(sqlx::Error::RowNotFound)?.try_get(0)?;
        match answer == wanted {
            true => Ok(()),
            false => Err(io::Error::other(problem).into()),
        }
    }
}

pub(crate) struct Hosts {
    options: Vec<PgConnectOptions>,
    pub target: Target,
}

impl Hosts {
    /// `default` is the target for a URL that has several hosts and names none.
    pub fn parse(
        setting: &str,
        url: &str,
        default: Target,
        ca: Option<&PrivateCa>,
    ) -> Result<Self, ConfigError> {
        let url = PostgresUrl::parse(setting, url)?;
        let mut options = Vec::new();
        for host in &url.hosts {
            let mut parsed = PgConnectOptions::from_url(host);
            // sqlx takes one set of extra roots, and the URL's own are the more specific.
            if let Some(ca) = ca.filter(|_| !names_root_certificates(host)) {
                parsed = parsed.map(|options| options.ssl_root_cert_from_pem(ca.pem().into()));
            }
            options.push(
                (parsed.map_err(|_| PostgresUrl::malformed(setting))?)
                    .statement_cache_capacity(0)
                    .extra_float_digits(None)
                    .disable_statement_logging(),
            );
        }
        let target = match &url.target_session_attrs {
            Some(name) => like_core::of_word(name).map_err(|_| {
                let problem = "target_session_attrs must be any, read-write, read-only, primary, \
                               standby or prefer-standby";
                ConfigError::new(setting, problem)
            })?,
            None if options.len() > 1 => default,
            None => Target::Any,
        };
        Ok(Self { options, target })
    }

    /// The first host that answers and matches the target.
    pub async fn choose(&self) -> sqlx::Result<&PgConnectOptions> {
        match (&self.options[..], self.target) {
            ([only], Target::Any | Target::PreferStandby) => Ok(only),
            (_, Target::PreferStandby) => {
                match timeout(STANDBY_SEARCH, self.first(Target::Standby)).await {
                    Ok(Ok(standby)) => Ok(standby),
                    _ => self.first(Target::Any).await,
                }
            }
            (_, target) => self.first(target).await,
        }
    }

    /// The error with which the only host answers a new connection. With several hosts,
    /// [`Self::choose`] gives each one's error.
    pub async fn refusal(&self) -> Option<sqlx::Error> {
        let [only] = &self.options[..] else {
            return None;
        };
        let error = attempt(only, self.target).await.1.err()?;
        error.as_database_error().is_some().then_some(error)
    }

    async fn first(&self, target: Target) -> sqlx::Result<&PgConnectOptions> {
        let (mut waiting, mut attempts) = (self.options.iter(), FuturesUnordered::new());
        let mut problems = Vec::new();
        while problems.len() < self.options.len() {
            attempts.extend(waiting.next().map(|host| attempt(host, target)));
            tokio::select! {
                Some((host, result)) = attempts.next() => match result {
                    Ok(()) => return Ok(host),
                    Err(error) => problems.push(describe(host, error)),
                },
                () = sleep(HEAD_START) => {}
            }
        }
        let problem = format!("no host can be used: {}", problems.join("; "));
        Err(io::Error::other(problem).into())
    }
}

fn names_root_certificates(url: &Url) -> bool {
    std::env::var_os("PGSSLROOTCERT").is_some()
        || (url.query_pairs())
            .any(|(name, _)| matches!(&*name, "sslrootcert" | "ssl-root-cert" | "ssl-ca"))
}

async fn attempt(host: &PgConnectOptions, target: Target) -> (&PgConnectOptions, sqlx::Result<()>) {
    let result = async {
        let mut connection = host.connect().await?;
        let checked = target.check(&mut connection).await;
        connection.close().await?;
        checked
    };
    (host, result.await)
}

fn describe(host: &PgConnectOptions, error: sqlx::Error) -> String {
    let name = match host.get_socket() {
        Some(directory) => directory.display().to_string(),
        None => host.get_host().to_owned(),
    };
    let cause = match error {
        sqlx::Error::Io(cause) => cause.to_string(),
        other => other.to_string(),
    };
    format!("{name} port {}: {cause}", host.get_port())
}
