//! A TCP proxy that stands in for a bad network between a service and a store.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{oneshot, watch};
use tokio::task::{JoinHandle, JoinSet};
use url::Url;

use crate::hold::{Hold, Trap};
use crate::port::Port;
use crate::wait::wait_for;

/// Runs on the runtime that made it, until it is dropped.
pub struct Proxy {
    port: Port,
    url: Url,
    route: watch::Sender<Route>,
    /// Absent while cut. The task ends when the sender is dropped.
    listening: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

struct Route {
    target: SocketAddr,
    silent: bool,
    delay: Duration,
    from_server: AtomicU64,
    trap: Option<Arc<Trap>>,
}

impl Proxy {
    /// A proxy for the server at `url`, which must name an IP address and a port.
    pub async fn to(url: &str) -> Result<Self> {
        let (mut url, target) = parse(url)?;
        let port = Port::reserve()?;
        url.set_port(Some(port.number()))
            .ok()
            .context("the URL cannot have a port")?;
        let route = watch::Sender::new(Route {
            target,
            silent: false,
            delay: Duration::ZERO,
            from_server: AtomicU64::new(0),
            trap: None,
        });
        let mut proxy = Self {
            port,
            url,
            route,
            listening: None,
        };
        proxy.restore().await?;
        Ok(proxy)
    }

    /// The server's URL, by way of the proxy.
    pub fn url(&self) -> String {
        self.url.to_string()
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// How much the server has sent through the proxy, on all connections.
    pub fn bytes_from_server(&self) -> u64 {
        self.route.borrow().from_server.load(Ordering::Relaxed)
    }

    /// Closes every connection and refuses new ones.
    pub async fn cut(&mut self) {
        if let Some((stop, task)) = self.listening.take() {
            drop(stop);
            let _ = task.await;
        }
    }

    /// Keeps connections open and accepts new ones, but passes nothing, not even a close. As on a
    /// network that heals, what was sent meanwhile arrives after [`Proxy::restore`]; to lose it,
    /// [`Proxy::cut`] first.
    pub fn silence(&self) {
        self.route.send_modify(|route| route.silent = true);
    }

    /// Makes the server slow: each piece of its answers waits this long, after the piece before it.
    /// A delay of zero undoes it.
    pub fn slow_down(&self, delay: Duration) {
        self.route.send_modify(|route| route.delay = delay);
    }

    /// Holds up the next connection on which a client sends `bytes`, just before the server would
    /// get them. The other connections go on.
    pub fn hold_at(&self, bytes: impl Into<Vec<u8>>) -> Hold {
        let (hold, trap) = Hold::at(bytes.into());
        self.route.send_modify(|route| route.trap = Some(trap));
        hold
    }

    /// Undoes a cut or a silence.
    pub async fn restore(&mut self) -> Result<()> {
        self.route.send_modify(|route| route.silent = false);
        if self.listening.is_none() {
            // A child that is just being forked may hold the old listener for a moment.
            let bind = || async { TcpListener::bind(self.address()).await.ok() };
            let listener = wait_for("the proxy's port", bind).await?;
            let (stop, stopped) = oneshot::channel();
            let task = tokio::spawn(serve(listener, self.route.subscribe(), stopped));
            self.listening = Some((stop, task));
        }
        Ok(())
    }

    /// Sends new connections to the server at `url`. Open ones stay where they are, as when a
    /// name moves to a new primary.
    pub fn retarget(&self, url: &str) -> Result<()> {
        let (_, target) = parse(url)?;
        self.route.send_modify(|route| route.target = target);
        Ok(())
    }
}

fn parse(url: &str) -> Result<(Url, SocketAddr)> {
    let url = Url::parse(url)?;
    let host = url.host_str().context("the URL has no host")?;
    let target = SocketAddr::new(host.parse()?, url.port().context("the URL has no port")?);
    Ok((url, target))
}

async fn serve(
    listener: TcpListener,
    route: watch::Receiver<Route>,
    mut stopped: oneshot::Receiver<()>,
) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            _ = &mut stopped => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => if let Ok((client, _)) = accepted {
                connections.spawn(connect(client, route.clone()));
            },
        }
    }
    drop(listener);
    connections.shutdown().await;
}

async fn connect(mut client: TcpStream, mut route: watch::Receiver<Route>) -> io::Result<()> {
    let mut server = TcpStream::connect(when_audible(&mut route).await?).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::try_join!(
        pass(from_client, to_server, route.clone(), true),
        pass(from_server, to_client, route, false),
    )?;
    Ok(())
}

async fn pass(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut route: watch::Receiver<Route>,
    from_client: bool,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let read = from.read(&mut buffer).await;
        when_audible(&mut route).await?;
        match read? {
            0 => return to.shutdown().await,
            length => {
                let trap = route.borrow().trap.clone();
                if let Some(trap) = trap.filter(|_| from_client) {
                    trap.pass(&buffer[..length]).await;
                }
                if !from_client {
                    let delay = route.borrow().delay;
                    if !delay.is_zero() {
                        tokio::time::sleep(delay).await;
                    }
                    let meter = &route.borrow().from_server;
                    meter.fetch_add(length as u64, Ordering::Relaxed);
                }
                to.write_all(&buffer[..length]).await?;
            }
        }
    }
}

async fn when_audible(route: &mut watch::Receiver<Route>) -> io::Result<SocketAddr> {
    let route = route.wait_for(|route| !route.silent).await;
    Ok(route.map_err(io::Error::other)?.target)
}
