//! Private real servers with fault switches, and installations of the like service on them.
//!
//! Tests that break no store share the three servers that `make test` starts, each test in a
//! namespace of its own. A test that breaks a store starts its own, or reaches a shared one
//! through a [`Proxy`].
//!
//! ```no_run
//! # use like_testkit::{Installation, Redis, Stores};
//! # async fn example() -> anyhow::Result<()> {
//! let mut redis = Redis::start().await?;
//! let stores = Stores { redis_url: redis.url(), ..Stores::shared() };
//! let likes = Installation::on(stores).partitions(4).apis(2).start().await;
//!
//! likes.api(0).like("post", 1, 7).await.ok();
//! redis.wipe().await?;
//! likes.api(1).settle().await;
//! assert_eq!(likes.post_count(1).await, Some(1));
//! # Ok(())
//! # }
//! ```
//!
//! Servers return errors. An installation's steps panic, as assertions do, and a panic prints
//! the services' logs.

mod api;
mod deployments;
mod hold;
mod installation;
pub mod issuer;
mod lasting;
mod port;
mod process;
mod programs;
mod proxy;
mod raw;
mod servers;
mod wait;

pub use api::{Api, Reply, encode, toggle};
pub use deployments::{
    Authority, BrokerCluster, Cluster, GuardedRedis, GuardedServers, PASSWORD, SENTINEL_PASSWORD,
    Sentinels, Standby,
};
pub use hold::Hold;
pub use installation::{Event, Installation, POSTS, Service, Setup, Subscriber};
pub use lasting::{LASTING_VARIABLE, lasting_directory};
pub use nix::sys::signal::Signal;
pub use port::Port;
pub use process::Process;
pub use programs::{built_directory, built_program, installed_program, unprivileged};
pub use proxy::Proxy;
pub use raw::RawCall;
pub use servers::{PgBouncer, Postgres, Program, RabbitMq, Redis, Server, Servers, Stores};
pub use wait::{PATIENCE, eventually, eventually_eq, wait_for};
