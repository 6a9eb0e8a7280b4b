//! Loopback ports that stay reserved while their server is down.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;
use std::{fmt, io};

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

/// Below the ephemeral ports of Linux and macOS, which any outgoing connection may take.
const RANGE: Range<u16> = 12_000..32_000;

/// A free TCP port that no other `Port`, in any process, names until this one is dropped.
///
/// The reservation is a UDP socket of the same number: it leaves the TCP port to the server, and
/// the system releases it however this process ends.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    _reservation: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        (0..1000)
            .find_map(|_| Self::claim(rand::random_range(RANGE)).ok())
            .context("found no free port on 127.0.0.1")
    }

    fn claim(number: u16) -> io::Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let reservation = UdpSocket::bind(address)?;
        // The trial never listens, so a copy in a child that is just being forked blocks nobody.
        let trial = TcpSocket::new_v4()?;
        trial.set_reuseaddr(true)?;
        trial.bind(address)?;
        Ok(Self {
            address,
            _reservation: reservation,
        })
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number().fmt(f)
    }
}
