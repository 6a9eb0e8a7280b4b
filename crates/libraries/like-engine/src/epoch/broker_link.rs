//! This instance's connection to the broker, which is probed regularly and reopened when it fails.
//! While Postgres is away, the gate relies on these probes.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use lapin::{Channel, Connection};
use like_broker::{Broker, BrokerError, Refusals, accepted, within};
use like_core::Message;
use like_runtime::telemetry::Task;
use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};

use super::{FRESH_FOR, Gate};

const PROBE_EVERY: Duration = Duration::from_millis(250);
const PROBE_LIMIT: Duration = Duration::from_secs(2);
const REPLICA_CHECK_EVERY: Duration = Duration::from_secs(5);
const BLOCKED: &str = "it blocks publishers; look for a memory or disk alarm";

/// With neither a connection nor a problem, the first attempt is still under way.
#[derive(Default)]
pub struct LinkState {
    connection: Option<Arc<Connection>>,
    /// When the last probe that the broker answered started.
    answered: Option<Instant>,
    /// Since when the broker has answered with no pause long enough for an epoch to be replaced.
    pub unbroken_since: Option<Instant>,
    /// When the last probe that the ledger queue confirmed started.
    pub confirmed: Option<Instant>,
    pub problem: Option<String>,
    replica_problem: Option<String>,
}

impl LinkState {
    pub fn note_answer(&mut self, started: Instant, now: Instant, with_quorum: bool) {
        if self
            .answered
            .replace(started)
            .is_none_or(|last| now - last >= FRESH_FOR)
        {
            self.unbroken_since = Some(now);
        }
        (self.confirmed, self.problem) = (with_quorum.then_some(started), None);
    }

    /// Whether the broker has failed, or has not answered recently.
    pub fn is_silent(&self) -> bool {
        self.problem.is_some() || self.answered.is_some_and(|at| at.elapsed() >= FRESH_FOR)
    }

    pub fn note_problem(&mut self, problem: String) {
        *self = Self {
            problem: Some(problem),
            ..Self::default()
        };
    }
}

pub struct BrokerLink {
    pub broker: Broker,
    pub refusals: Mutex<Refusals>,
    has_timed_out: AtomicBool,
    state: watch::Sender<LinkState>,
}

impl BrokerLink {
    pub fn new(broker: Broker) -> Self {
        Self {
            broker,
            refusals: Mutex::default(),
            has_timed_out: AtomicBool::new(false),
            state: watch::Sender::default(),
        }
    }

    /// After a publisher's timeout, the next probe tests whether this node of a cluster can still
    /// confirm a message. If it cannot, the link moves to another node.
    pub fn report(&self, error: &BrokerError) {
        if matches!(error, BrokerError::Timeout) {
            self.has_timed_out.store(true, Ordering::Relaxed);
        }
    }

    pub fn watch(&self) -> watch::Receiver<LinkState> {
        self.state.subscribe()
    }

    pub fn is_up(&self) -> bool {
        self.state.borrow().connection.is_some()
    }

    pub fn problem(&self) -> Option<String> {
        let state = self.state.borrow();
        let connecting = || state.connection.is_none().then(|| "connecting".into());
        state.problem.clone().or_else(connecting)
    }

    /// Set if the ledger queue may not outlive the loss of one node of its cluster.
    pub fn replica_problem(&self) -> Option<String> {
        self.state.borrow().replica_problem.clone()
    }

    /// A new channel, with our topology declared again.
    pub async fn channel(&self) -> Result<Channel, BrokerError> {
        let mut state = self.state.subscribe();
        let tried = state.wait_for(|state| state.connection.is_some() || state.problem.is_some());
        let connection = tried.await.ok().and_then(|state| state.connection.clone());
        match connection {
            Some(connection) => self.broker.channel(&connection).await,
            None => Err(BrokerError::Disconnected(
                self.problem().unwrap_or_default(),
            )),
        }
    }

    pub async fn run(&self, gate: &Gate) {
        let task = Task::periodic("broker-probe", "RabbitMQ (amqp_url)");
        loop {
            let Err(error) = self.stay_connected(&task, gate).await;
            self.fail(&task, error.to_string());
            sleep(PROBE_EVERY).await;
        }
    }

    fn fail(&self, task: &Task, problem: String) {
        task.failed(&problem);
        self.state.send_modify(|state| state.note_problem(problem));
    }

    async fn stay_connected(
        &self,
        task: &Task,
        gate: &Gate,
    ) -> Result<std::convert::Infallible, BrokerError> {
        let connection = Arc::new(self.broker.connect("like-api").await?);
        let channel = self.broker.channel(&connection).await?;
        let status = connection.status();
        let mut replica_problem = self.broker.replica_problem(&connection).await?;
        let mut replicas_checked = Instant::now();
        loop {
            if replica_problem.is_some() && replicas_checked.elapsed() > REPLICA_CHECK_EVERY {
                replica_problem = self.broker.replica_problem(&connection).await?;
                replicas_checked = Instant::now();
            }
            let started = Instant::now();
            let is_suspect = self.has_timed_out.swap(false, Ordering::Relaxed)
                && self.broker.has_several_hosts();
            let with_quorum = is_suspect || gate.is_getting_stale();
            let probe = self.probe(&channel, with_quorum).await;
            // A blocked connection is kept. The broker would not notice it closing, and would block
            // the next one too.
            let blocked = || status.connected() && status.blocked();
            if blocked() {
                self.fail(task, BLOCKED.into());
                while blocked() {
                    sleep(PROBE_EVERY).await;
                }
            }
            probe?;
            task.progressed();
            self.state.send_modify(|state| {
                state.connection = Some(connection.clone());
                state.replica_problem.clone_from(&replica_problem);
                state.note_answer(started, Instant::now(), with_quorum);
            });
            sleep(PROBE_EVERY).await;
        }
    }

    /// A node on the minority side of a network split still answers, but cannot confirm a message for
    /// the ledger queue. So a probe that needs a quorum sends one.
    async fn probe(&self, channel: &Channel, with_quorum: bool) -> Result<(), BrokerError> {
        if !with_quorum {
            return within(PROBE_LIMIT, channel.basic_qos(1, Default::default())).await;
        }
        let message = Message::probe();
        let send = async { self.broker.send_to_ledger(channel, &message).await?.await };
        accepted(within(PROBE_LIMIT, send).await?)
    }
}
