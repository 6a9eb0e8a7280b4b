//! Checks whether a Redis server is one that the service can use.

use redis::{InfoDict, cmd};

use crate::{RedisConnection, StoreError};

/// Scripts with flags came with this version.
const MIN_VERSION: u32 = 7;
const PROBE: &str = "return redis.call('INFO', 'replication')";

fn no_permission(error: impl std::fmt::Display) -> String {
    format!(
        "a script cannot call INFO ({error}), which is how a failover is noticed; allow this user \
         +@scripting and +info"
    )
}

fn unsupported(cause: impl std::fmt::Display) -> String {
    format!(
        "this server is unsupported: a failover is noticed by reading master_replid from INFO in a \
         script, which fails here ({cause}). Redis Enterprise and Redis Cloud never allow it; use \
         Redis Open Source or Valkey"
    )
}

impl RedisConnection {
    /// The server's version, and each reason why the service cannot use it. Writes nothing.
    pub async fn check_server(&mut self) -> Result<(String, Vec<String>), StoreError> {
        // No other advice helps while this fails.
        if let Some(fault) = self.probe_scripts().await? {
            return Ok((String::new(), vec![fault]));
        }
        let info: InfoDict = self.query(&cmd("INFO")).await?;
        let version: String = info.get("redis_version").unwrap_or_default();
        let mut faults = Vec::from_iter(self.memory().await?.refusal());
        if info.get::<String>("role").as_deref() != Some("master") {
            faults.push("it is a replica; point redis_url at the primary".into());
        }
        let major = version.split('.').next().and_then(|n| n.parse().ok());
        if major < Some(MIN_VERSION) {
            faults.push(format!(
                "its version is {version}; upgrade to {MIN_VERSION}.0 or later"
            ));
        }
        Ok((version, faults))
    }

    /// Why a script cannot read the replication id, if it cannot.
    async fn probe_scripts(&mut self) -> Result<Option<String>, StoreError> {
        // Within a script a missing permission has no error code, so INFO is first tried by itself.
        for call in [
            cmd("INFO").arg("replication"),
            cmd("EVAL").arg(PROBE).arg(0),
        ] {
            let fault = match self.query::<String>(call).await {
                Ok(info) if info.contains("master_replid:") => continue,
                Ok(_) => unsupported("the field is missing"),
                Err(StoreError::Redis(error)) => match error.code() {
                    Some("NOPERM") => no_permission(error),
                    Some("ERR") => unsupported(error),
                    _ => return Err(error.into()),
                },
                Err(error) => return Err(error),
            };
            return Ok(Some(fault));
        }
        Ok(None)
    }
}
