//! Tells one installation's stores from another's.

use std::fmt;

/// When the installation's ledger was created, in microseconds since 1970.
///
/// Every ledger has recorded that from the start, so the id survives a failover and a restore from
/// any backup. Redis and RabbitMQ store it as the id of their owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstallationId(pub i64);

impl InstallationId {
    /// Stands for a ledger that is yet to be created. Every store in use belongs to another.
    pub const FUTURE: Self = Self(i64::MAX);
}

impl fmt::Display for InstallationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How a process checks the owner of a store before it uses the store.
#[derive(Clone, Copy)]
pub enum Ownership {
    /// Refuses another installation's store.
    Verify(InstallationId),
    /// Also claims one that has no owner. Only like-api does, once it has checked both stores.
    Claim(InstallationId),
}

/// A store holds this namespace for an installation with another ledger.
#[derive(Debug, thiserror::Error)]
#[error(
    "its namespace belongs to another installation, whose ledger is not the one at database_url. \
     Correct the URLs, or give this installation a namespace of its own. If that other ledger is \
     gone for good, delete {leftovers}"
)]
pub struct OtherInstallation {
    /// What the other installation has in this store.
    pub leftovers: String,
}
