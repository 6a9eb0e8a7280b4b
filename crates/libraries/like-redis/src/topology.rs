//! Reads `redis_url`, and finds the primary of a partition.

use std::{sync::Mutex, time::Duration};

use like_runtime::{
    Config,
    config::{ConfigError, PrivateCa},
    installation::Ownership,
};
use redis::{
    Client, ConnectionAddr, ConnectionInfo, ErrorKind, IntoConnectionInfo, RedisConnectionInfo,
    RedisError, TlsCertificates, Value,
};
use secrecy::ExposeSecret;
use tokio::{task::JoinSet, time::timeout};

use crate::{
    Store, StoreError,
    keys::Keys,
    node::{Node, TIMEOUT, timeouts},
};

/// How long a seed may take before the next is asked too. Asking all at once would cost each
/// partition a TLS handshake with each of them.
const HEAD_START: Duration = Duration::from_millis(200);

const FORMS: &str = "must look like redis://:password@host:6379, \
    redis+sentinel://:password@host:26379,host:26379/service or \
    redis+cluster://:password@host:6379,host:6379; rediss in place of redis turns on TLS";

#[derive(Clone)]
enum Layout {
    Single,
    Sentinel {
        service: String,
        login: RedisConnectionInfo,
    },
    Cluster,
}

pub struct Topology {
    namespace: String,
    ownership: Mutex<Option<Ownership>>,
    layout: Layout,
    /// The hosts in the URL, each with the data nodes' credentials.
    seeds: Vec<ConnectionInfo>,
}

impl Topology {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let mut login = RedisConnectionInfo::default();
        if let Some(password) = config.redis_sentinel_password()? {
            login = login.set_password(password.expose_secret());
        }
        let (layout, seeds) = parse(config.redis_url()?.expose_secret(), login)
            .ok_or_else(|| ConfigError::new("redis_url", FORMS))?;
        let seeds = match config.private_ca()? {
            Some(ca) => trusting(&ca, seeds).map_err(|error| ConfigError::new("ca_file", error))?,
            None => seeds,
        };
        Ok(Self {
            namespace: config.namespace.clone(),
            ownership: Mutex::default(),
            layout,
            seeds,
        })
    }

    /// From now on, [`Self::find`] refuses another installation's partition.
    pub fn belong_to(&self, ownership: Ownership) {
        *self.ownership.lock().expect("no holder panics") = Some(ownership);
    }

    /// Finds where the partition's primary is now.
    pub async fn find(&self, partition: u16) -> Result<Store, StoreError> {
        let store = self.ask_seeds(partition).await?;
        let ownership = *self.ownership.lock().expect("no holder panics");
        match ownership {
            Some(Ownership::Verify(id)) => drop(store.connection().await?.verify_owner(id).await?),
            Some(Ownership::Claim(id)) => store.connection().await?.claim(id).await?,
            None => {}
        }
        Ok(store)
    }

    /// The seeds are asked in turn, the next as soon as one fails or is slow, and the first to name
    /// a working primary wins.
    async fn ask_seeds(&self, partition: u16) -> Result<Store, StoreError> {
        let mut seeds = self.seeds.iter().cloned();
        let mut answers = JoinSet::new();
        let mut problem = StoreError::NoPrimary("no host answered in time".into());
        loop {
            if let Some(seed) = seeds.next() {
                let namespace = self.namespace.clone();
                let keys = move || Keys::new(&namespace, partition);
                answers.spawn(timeout(TIMEOUT, self.layout.clone().find(seed, keys)));
            }
            match timeout(HEAD_START, answers.join_next()).await {
                Ok(Some(Ok(Ok(Ok(store))))) => return Ok(store),
                Ok(Some(Ok(Ok(Err(error))))) => problem = error,
                Ok(None) => return Err(problem),
                _ => {}
            }
        }
    }
}

impl Layout {
    async fn find(
        self,
        seed: ConnectionInfo,
        keys: impl Fn() -> Keys,
    ) -> Result<Store, StoreError> {
        let Some((host, port)) = self.ask(&seed, keys().meta).await? else {
            return Store::new(Node::new(seed), keys());
        };
        let announced = open_primary(Node::announced(&seed, &host, port), keys()).await;
        match (announced, host.parse()) {
            (Err(error), Ok(ip)) if is_wrong_name(&error) => {
                open_primary(Node::under_seed_name(&seed, ip, port), keys()).await
            }
            (result, _) => result,
        }
    }

    /// The primary's host and port as the seed announces them, or `None` for a single server.
    async fn ask(
        self,
        seed: &ConnectionInfo,
        key: String,
    ) -> Result<Option<(String, u16)>, StoreError> {
        let connect = async |to| {
            Client::open(to)?
                .get_multiplexed_async_connection_with_config(&timeouts())
                .await
        };
        let primary = match self {
            Self::Single => return Ok(None),
            Self::Sentinel { service, login } => {
                let failed = |error| sentinel_failed(seed.addr(), &error);
                let sentinel = connect(seed.clone().set_redis_settings(login)).await;
                let mut sentinel = sentinel.map_err(failed)?;
                let mut ask = redis::cmd("SENTINEL");
                ask.arg("GET-MASTER-ADDR-BY-NAME").arg(&service);
                let address: Option<(String, u16)> =
                    ask.query_async(&mut sentinel).await.map_err(failed)?;
                address.ok_or_else(|| {
                    StoreError::NoPrimary(format!("Sentinel knows no service {service:?}"))
                })?
            }
            Self::Cluster => {
                let mut node = connect(seed.clone()).await?;
                let mut ask = redis::pipe();
                ask.cmd("CLUSTER").arg("KEYSLOT").arg(key);
                ask.cmd("CLUSTER").arg("SLOTS");
                let (slot, ranges): (i64, Vec<Value>) = ask.query_async(&mut node).await?;
                (ranges.iter().find_map(|range| primary_of(range, slot)))
                    .ok_or_else(|| StoreError::NoPrimary(format!("no node serves slot {slot}")))?
            }
        };
        Ok(Some(primary))
    }
}

async fn open_primary(node: Node, keys: Keys) -> Result<Store, StoreError> {
    let store = Store::new(node, keys)?;
    // A seed that missed a failover still names the former primary. Redis refuses this script on a
    // replica, and on a node that has lost the slot.
    store.connection().await?.state().await?;
    Ok(store)
}

/// Makes the seeds that use TLS, and so the nodes that they announce, trust a private CA too.
fn trusting(ca: &PrivateCa, seeds: Vec<ConnectionInfo>) -> Result<Vec<ConnectionInfo>, RedisError> {
    let certificates = TlsCertificates {
        client_tls: None,
        root_cert: Some(ca.pem_with_system_roots().into()),
    };
    let trust = |seed: ConnectionInfo| match seed.addr() {
        ConnectionAddr::TcpTls { .. } => {
            let client = Client::build_with_tls(seed, certificates.clone())?;
            Ok(client.get_connection_info().clone())
        }
        _ => Ok(seed),
    };
    seeds.into_iter().map(trust).collect()
}

/// The client library keeps only the text of a TLS error.
fn is_wrong_name(error: &StoreError) -> bool {
    error.to_string().contains("certificate not valid for name")
}

fn sentinel_failed(address: &ConnectionAddr, error: &RedisError) -> StoreError {
    let bad_login = error.kind() == ErrorKind::AuthenticationFailed
        || matches!(error.code(), Some("NOAUTH" | "WRONGPASS"));
    StoreError::NoPrimary(if bad_login {
        format!("Sentinel at {address} refuses the login; check redis_sentinel_password")
    } else {
        format!("Sentinel at {address}: {error}")
    })
}

/// A range of `CLUSTER SLOTS` is its first and last slot, its primary, and then its replicas.
fn primary_of(range: &Value, slot: i64) -> Option<(String, u16)> {
    let [
        Value::Int(first),
        Value::Int(last),
        Value::Array(primary),
        ..,
    ] = range.as_sequence()?
    else {
        return None;
    };
    let [host, Value::Int(port), ..] = &primary[..] else {
        return None;
    };
    let host = redis::from_redis_value_ref(host).unwrap_or_default();
    (*first..=*last)
        .contains(&slot)
        .then_some((host, u16::try_from(*port).ok()?))
}

fn parse(url: &str, login: RedisConnectionInfo) -> Option<(Layout, Vec<ConnectionInfo>)> {
    let (scheme, rest) = url.split_once("://")?;
    let Some((scheme, layout @ ("sentinel" | "cluster"))) = scheme.split_once('+') else {
        return Some((Layout::Single, vec![url.into_connection_info().ok()?]));
    };
    let (user, rest) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
    let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (layout, database) = match (layout, path.split_once('/').unwrap_or((path, ""))) {
        ("cluster", ("" | "0", "")) => (Layout::Cluster, ""),
        ("sentinel", (service, database)) if !service.is_empty() => (
            Layout::Sentinel {
                service: service.into(),
                login,
            },
            database,
        ),
        _ => return None,
    };
    let seed = |host| {
        format!("{scheme}://{user}{host}/{database}")
            .into_connection_info()
            .ok()
    };
    Some((layout, hosts.split(',').map(seed).collect::<Option<_>>()?))
}
