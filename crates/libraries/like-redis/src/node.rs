//! Where one Redis server is, and which name its certificate must have.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use redis::{
    AsyncConnectionConfig, ConnectionAddr, ConnectionInfo, RedisFuture, io::AsyncDNSResolver,
};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) fn timeouts() -> AsyncConnectionConfig {
    AsyncConnectionConfig::new()
        .set_connection_timeout(Some(TIMEOUT))
        .set_response_timeout(Some(TIMEOUT))
}

pub(crate) struct Node {
    pub info: ConnectionInfo,
    pub config: AsyncConnectionConfig,
}

impl Node {
    pub fn new(info: ConnectionInfo) -> Self {
        let config = timeouts();
        Self { info, config }
    }

    /// The server at the address that a seed announced, with the seed's credentials.
    pub fn announced(seed: &ConnectionInfo, host: &str, port: u16) -> Self {
        let mut address = seed.addr().clone();
        if let ConnectionAddr::Tcp(h, p)
        | ConnectionAddr::TcpTls {
            host: h, port: p, ..
        } = &mut address
        {
            // A node that does not know its own address means the one that we reached it at.
            if !host.is_empty() {
                *h = host.into();
            }
            *p = port;
        }
        Self::new(seed.clone().set_addr(address))
    }

    /// The same server, whose certificate is checked against the seed's host name. Clusters and
    /// Sentinels announce IP addresses by default, while certificates usually list only names.
    pub fn under_seed_name(seed: &ConnectionInfo, ip: IpAddr, port: u16) -> Self {
        let Self { info, config } = Self::announced(seed, "", port);
        let config = config.set_dns_resolver(FixedAddress(ip));
        Self { info, config }
    }
}

struct FixedAddress(IpAddr);

type Addresses<'a> = Box<dyn Iterator<Item = SocketAddr> + Send + 'a>;

impl AsyncDNSResolver for FixedAddress {
    fn resolve<'a, 'b: 'a>(&'a self, _host: &'b str, port: u16) -> RedisFuture<'a, Addresses<'a>> {
        let addresses: Addresses<'a> = Box::new(std::iter::once(SocketAddr::new(self.0, port)));
        Box::pin(std::future::ready(Ok(addresses)))
    }
}
