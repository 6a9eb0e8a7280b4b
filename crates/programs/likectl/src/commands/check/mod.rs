//! Tries everything that the services will need, and changes no data.

mod broker;
mod columns;

use std::{
    fmt::{self, Display},
    time::Duration,
};

use anyhow::{Context, Result};
use like_broker::{Broker, within};
use like_jwt::Verifier;
use like_ledger::{Inspection, Ledger, SinkSpec};
use like_redis::Topology;
use like_runtime::{
    Config,
    config::{EndUsers, KeySource, Scope},
    installation::{InstallationId, Ownership},
};
use serde::Serialize;

use crate::{
    console::{Console, progress},
    target::Target,
};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Ok,
    /// The service works, but the operator should know.
    Note,
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: String,
    state: State,
    detail: String,
}

#[derive(Serialize)]
struct Report {
    ok: bool,
    checks: Vec<Check>,
}

/// The state and the detail of each line that one check prints.
type Found = Vec<(State, String)>;

pub async fn run(target: &Target, console: &Console) -> Result<bool> {
    let checks = match target.config() {
        Ok(config) => all(&config).await,
        Err(error) => named("configuration", Err(error)),
    };
    let ok = checks.iter().all(|check| check.state != State::Failed);
    console.report(&Report { ok, checks })?;
    Ok(ok)
}

async fn all(config: &Config) -> Vec<Check> {
    let _progress = progress("trying the stores");
    let inspect = async {
        let inspection = Ledger::new(config, 1)?.schema.inspect(config).await;
        inspection.context("check the server, database_url and the role's rights in its schema")
    };
    let stores = async {
        let id = async {
            Ledger::new(config, 1)
                .ok()?
                .schema
                .installation()
                .await
                .ok()
        }
        .await;
        tokio::join!(redis(config, id), rabbitmq(config, id))
    };
    let (end_users, (redis, rabbitmq), inspection) =
        tokio::join!(end_users(config), stores, inspect);
    let (specs, summary) = match SinkSpec::all(config) {
        Ok(specs) => {
            let actions: Vec<_> = config.actions().map(|one| one.name.as_str()).collect();
            (specs, Ok(vec![(State::Ok, actions.join(", "))]))
        }
        Err(error) => (Vec::new(), Err(error.into())),
    };
    let columns = columns::all(config, &specs, inspection.as_ref().ok()).await;
    let rest = [
        named("configuration", summary),
        named("keys", keys(config)),
        named("end users", end_users),
        named("redis", redis),
        named("rabbitmq", rabbitmq),
        named("postgres", inspection.map(postgres)),
    ];
    rest.into_iter().flatten().chain(columns).collect()
}

fn named(name: &str, found: Result<Found>) -> Vec<Check> {
    let found = found.unwrap_or_else(|error| vec![(State::Failed, format!("{error:#}"))]);
    let check = |(state, detail)| Check {
        name: name.into(),
        state,
        detail,
    };
    found.into_iter().map(check).collect()
}

/// Returns a failed line for each fault or, if there is none, the `good` line.
fn faults_or(faults: Vec<String>, good: String) -> Found {
    if faults.is_empty() {
        return vec![(State::Ok, good)];
    }
    (faults.into_iter().map(|fault| (State::Failed, fault))).collect()
}

fn keys(config: &Config) -> Result<Found> {
    let keys = config.keys()?;
    let names: Vec<_> = keys.iter().map(|key| key.name.as_str()).collect();
    let listed = (!names.is_empty()).then(|| (State::Ok, names.join(", ")));
    let mut found = Found::from_iter(listed);
    if !keys.iter().any(|key| key.scopes.contains(&Scope::Admin)) {
        let note = "no key has the scope \"admin\"; add one to use status, verify and repair";
        found.push((State::Note, note.into()));
    }
    Ok(found)
}

async fn end_users(config: &Config) -> Result<Found> {
    let mut found = Found::new();
    let reached: Vec<_> = config.actions().filter(|a| a.end_users.is_some()).collect();
    let Some(jwt) = config.jwt()? else {
        if reached.iter().any(|a| a.end_users == Some(EndUsers::Own)) {
            let note = "end_users = \"own\" has no effect without [jwt]";
            found.push((State::Note, note.into()));
        }
        return Ok(found);
    };
    let verifier = Verifier::new(&jwt, config.user_ids)?;
    let keys = verifier.describe_keys().await.context("jwt.jwks_url")?;
    let good = format!("tokens are checked with {}", keys.join(", "));
    found.push((State::Ok, good));
    let mut note = |note: String| found.push((State::Note, note));
    if matches!(&jwt.source, KeySource::Jwks { url, .. } if url.scheme() == "http") {
        note("jwks_url has no TLS, so whoever can alter its reply can be any user".into());
    }
    if reached.is_empty() {
        note("no action has `end_users`, so a token reaches nothing".into());
    }
    for tally in reached.iter().filter(|action| action.is_repeatable()) {
        note(format!(
            "{} has no `once_per`, so only a key adds to it",
            tally.name
        ));
    }
    Ok(found)
}

/// Partitions may live on different nodes, so each is tried.
async fn redis(config: &Config, installation: Option<InstallationId>) -> Result<Found> {
    let topology = Topology::new(config)?;
    let mut found = Found::new();
    for partition in 0..config.partitions {
        let ask = async {
            let store = topology.find(partition).await?;
            let mut connection = store.connection().await?;
            if let Some(id) = installation {
                let epoch = async {
                    Ledger::new(config, 1)
                        .ok()?
                        .partitions
                        .epoch_of(partition)
                        .await
                };
                connection.verify_owner_and_epoch(id, epoch).await?;
            }
            connection.check_server().await
        };
        let (version, faults) = ask.await.context("check the server and redis_url")?;
        for line in faults_or(faults, format!("version {version}")) {
            if !found.contains(&line) {
                found.push(line);
            }
        }
    }
    Ok(found)
}

async fn rabbitmq(config: &Config, installation: Option<InstallationId>) -> Result<Found> {
    let broker = Broker::new(config)?;
    if let Some(id) = installation {
        broker.belong_to(Ownership::Verify(id));
    }
    let connection = broker.connect("likectl check").await;
    let connection = connection.context("check the server and amqp_url")?;
    let tried = async {
        broker::exercise(config, &broker, &connection).await?;
        anyhow::Ok(broker.replica_problem(&connection).await?)
    };
    let tried = tried.await;
    let close = connection.close(200, "checked".into());
    let _ = within(Duration::from_secs(1), close).await;
    let good = "the service may declare, publish and subscribe";
    Ok(faults_or(Vec::from_iter(tried?), good.into()))
}

fn postgres(ledger: Inspection) -> Found {
    let mut faults: Vec<_> = (ledger.other_partitions.iter().chain(&ledger.conflicts))
        .map(ToString::to_string)
        .collect();
    let pending = ledger.pending_migrations;
    if !ledger.writable {
        faults.push("it is read-only; point database_url at the primary".into());
    }
    if pending > 0 && !ledger.may_create {
        faults.push(format!(
            "{pending} migrations are to be applied, and this role may not; grant it CREATE, or \
             run `likectl migrate` as a role that has it"
        ));
    }
    let mut found = faults_or(faults, format!("version {}", ledger.server_version));
    if pending > 0 && ledger.may_create {
        let note = format!("{pending} migrations are applied at start, or by `likectl migrate`");
        found.push((State::Note, note));
    }
    let removed = ledger.removed_actions.iter();
    found.extend(removed.map(|action| (State::Note, action.to_string())));
    found
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for check in &self.checks {
            let state = match check.state {
                State::Ok => "ok",
                State::Note => "note",
                State::Failed => "FAILED",
            };
            writeln!(f, "{state:<7}{}: {}", check.name, check.detail)?;
        }
        Ok(())
    }
}
