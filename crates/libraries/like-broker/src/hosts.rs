//! The hosts in `amqp_url`, and the choice among them.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use lapin::{Connection, ConnectionProperties, tcp::OwnedTLSConfig, uri::AMQPUri};
use like_runtime::config::PrivateCa;
use tokio::{task::JoinSet, time::timeout};

use crate::{BrokerError, error::SETUP_TIMEOUT, within};

/// A paused consumer keeps the ledger queue to itself until it misses its heartbeats.
const HEARTBEAT_SECONDS: u16 = 5;
/// How long a host has to answer before the next one is tried in parallel.
const HEAD_START: Duration = Duration::from_millis(500);

pub struct Hosts {
    pub uris: Vec<AMQPUri>,
    pub ca: Option<PrivateCa>,
    /// The host after the one that was last used. A process that gives up on a connection thus
    /// tries another node first, even if the old one still accepts connections.
    next: AtomicUsize,
}

impl Hosts {
    /// Reads `amqp://user:password@host:port,host:port/vhost?options`.
    pub fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (user, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let mut uris = Vec::new();
        for host in hosts.split(',') {
            let uri = with_defaults(format!("{scheme}://{user}{host}{path}").parse().ok()?);
            // The parser would take an empty host for localhost.
            if uris.contains(&uri) || (host.is_empty() && !hosts.is_empty()) {
                return None;
            }
            uris.push(uri);
        }
        Some(Self {
            uris,
            ca: None,
            next: AtomicUsize::new(0),
        })
    }

    /// Connects to the first host that answers.
    pub async fn connect(&self, name: &str) -> Result<Connection, BrokerError> {
        if let [only] = &self.uris[..] {
            return connect_to(only.clone(), self.ca.clone(), name.into()).await;
        }
        let (first, count) = (self.next.load(Ordering::Relaxed), self.uris.len());
        let mut untried = (first..first + count).map(|place| place % count);
        let (mut attempts, mut failures) = (JoinSet::new(), Vec::new());
        loop {
            if let Some(place) = untried.next() {
                let attempt = connect_to(self.uris[place].clone(), self.ca.clone(), name.into());
                attempts.spawn(async move { (place, attempt.await) });
            }
            match timeout(HEAD_START, attempts.join_next()).await {
                Ok(Some(Ok((place, Ok(connection))))) => {
                    self.next.store(place + 1, Ordering::Relaxed);
                    // The others end by themselves, and close any connection that they get.
                    attempts.detach_all();
                    return Ok(connection);
                }
                Ok(Some(Ok((place, Err(error))))) => {
                    failures.push(format!("{}: {error}", address(&self.uris[place])));
                }
                Ok(None) => {
                    failures.sort();
                    return Err(BrokerError::NoHost(failures.join("; ")));
                }
                Ok(Some(Err(_))) | Err(_) => {}
            }
        }
    }
}

pub async fn connect_to(
    uri: AMQPUri,
    ca: Option<PrivateCa>,
    name: String,
) -> Result<Connection, BrokerError> {
    let properties = ConnectionProperties::default().with_connection_name(name.into());
    let tls = OwnedTLSConfig {
        identity: None,
        cert_chain: ca.map(|ca| ca.pem()),
    };
    let runtime = lapin::runtime::default_runtime().map_err(BrokerError::Amqp)?;
    let connect = Connection::connect_uri_with_config(uri, properties, tls, runtime);
    within(SETUP_TIMEOUT, connect).await
}

pub fn address(uri: &AMQPUri) -> String {
    format!("{}:{}", uri.authority.host, uri.authority.port)
}

fn with_defaults(mut uri: AMQPUri) -> AMQPUri {
    uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
    uri.query
        .connection_timeout
        .get_or_insert(SETUP_TIMEOUT.as_millis() as u64);
    // People end a URL with a slash and mean the default virtual host; none is named "".
    if uri.vhost.is_empty() {
        uri.vhost = "/".into();
    }
    uri
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_host_gets_the_login_the_virtual_host_and_the_options() {
        let hosts = Hosts::parse("amqps://me:a,b%40@one,two:5000,[::1]/x,y?heartbeat=9").unwrap();
        let ports: Vec<_> = hosts.uris.iter().map(|uri| uri.authority.port).collect();
        assert_eq!(ports, [5671, 5000, 5671]);
        assert_eq!(address(&hosts.uris[1]), "two:5000");
        for uri in &hosts.uris {
            assert_eq!(uri.authority.userinfo.password, "a,b@");
            assert_eq!((&*uri.vhost, uri.query.heartbeat), ("x,y", Some(9)));
        }
    }

    #[test]
    fn an_empty_a_repeated_or_a_malformed_host_is_refused() {
        for hosts in ["one,", ",one", "one,one:5672", "one,two:port"] {
            assert!(Hosts::parse(&format!("amqp://{hosts}/")).is_none());
        }
    }
}
