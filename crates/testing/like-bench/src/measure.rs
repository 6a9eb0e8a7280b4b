//! One run: a fresh system, one workload, and the check of every count.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use like_testkit::{Servers, Subscriber, wait_for};

use crate::column::Column;
use crate::interaction::{self, Columns, Plan};
use crate::load::{History, Latency, Load, Pace, send_batches};
use crate::model::Model;
use crate::system::{Deployment, System, rank};
use crate::usage::{self, Cpu, Meter};
use crate::workload::Workload;

pub struct Run {
    pub workload: Workload,
    pub system: System,
    pub seed: u64,
    pub subscriber: bool,
    pub rankings: bool,
}

pub struct Measurement {
    /// Requests a second, with the clock stopped when the business column has every write.
    pub rate: f64,
    pub latency: Latency,
    /// In MB, for each of the system's own processes.
    pub peak_rss: Vec<(&'static str, f64)>,
    /// Seconds of CPU a request, for each part.
    pub cpu: Cpu,
}

impl Run {
    pub async fn measure(&self, servers: &Servers) -> Result<Measurement> {
        let Workload {
            interaction,
            duration,
            ..
        } = self.workload;
        let plan = interaction.map(|interaction| Plan::new(interaction, duration, self.seed));
        let deployment = match &plan {
            Some(plan) => plan.deploy(servers).await?,
            None => Deployment::start(servers, self.system, &self.workload).await?,
        };
        if self.rankings {
            let like = "[kinds.post.actions.like]";
            rank(&deployment.site, like, &format!("{like}\nrankings = true"))?;
        }
        let stage = Stage {
            servers,
            deployment: &deployment,
            subscriber: match self.subscriber {
                true => Some(deployment.site.subscribe("#").await),
                false => None,
            },
        };
        let load = Load::new(
            deployment.endpoint.clone(),
            self.workload.connections,
            duration,
        );
        let outcome = match &plan {
            Some(plan) => stage.interact(load, plan).await,
            None => stage.like(load, self).await,
        };
        drop(stage);
        let measurement = outcome.inspect_err(|_| deployment.print_logs())?;
        deployment.remove(servers).await?;
        Ok(measurement)
    }
}

/// A system that is ready for its load.
pub struct Stage<'a> {
    servers: &'a Servers,
    deployment: &'a Deployment,
    subscriber: Option<Subscriber>,
}

impl<'a> Stage<'a> {
    pub fn new(servers: &'a Servers, deployment: &'a Deployment) -> Self {
        Self {
            servers,
            deployment,
            subscriber: None,
        }
    }

    /// Sends a load, notes it in the model, and waits until the column has what it wrote.
    pub async fn time(
        &self,
        sending: impl Future<Output = Result<History>>,
        model: &mut Model,
    ) -> Result<(History, Measurement)> {
        let column = Column(&self.deployment.site.database);
        let meter = Meter::start(self.servers, self.deployment);
        let own_cpu = usage::thread_cpu();
        let history = sending.await?;
        // The subscriber runs on this thread. So does the generator of batches, which it then includes.
        let subscriber = ("subscriber", usage::thread_cpu() - own_cpu);
        let mut end = history.ended();
        if history.writes().next().is_some() {
            // Read first, so that a column that is already whole is not charged for the model's work.
            let (first_look, first_total) = column.total().await?;
            model.note(&[&history]);
            end = match model.total().contains(&first_total) {
                true => first_look,
                false => column.catch_up(model, &history).await?,
            };
        }
        let mut cpu = meter.read();
        cpu.extend(self.subscriber.as_ref().map(|_| subscriber));
        let measurement = self.measurement(&history, end, cpu)?;
        Ok((history, measurement))
    }

    async fn like(&self, load: Load, run: &Run) -> Result<Measurement> {
        let Workload { stock, traffic, .. } = run.workload;
        let mut model = Model::new(stock);
        let requests = traffic.requests(stock, run.seed);
        let sending = async {
            let Some(size) = run.workload.batch else {
                return load.run(requests).await;
            };
            let pace = Pace::Closed(load.connections);
            let batches = send_batches(&load.endpoint, size, pace, load.duration, requests);
            Ok(batches.await?.likes)
        };
        let (history, measurement) = self.time(sending, &mut model).await?;
        model.check_replies(&history)?;
        Column(&self.deployment.site.database).check(&model).await?;
        self.check_events("like", model.changed()).await?;
        Ok(measurement)
    }

    async fn interact(&self, load: Load, plan: &Plan) -> Result<Measurement> {
        let mut model = interaction::Model::new(plan);
        let columns = Columns {
            database: &self.deployment.site.database,
            interaction: plan.interaction,
        };
        let requests = plan.requests();

        let meter = Meter::start(self.servers, self.deployment);
        let history = load.run(requests).await?;
        model.note(&history);
        let end = columns.catch_up(&model, &history).await?;
        let cpu = meter.read();

        model.check_replies(&history)?;
        for (place, action) in plan.interaction.actions().iter().enumerate() {
            self.check_events(action, model.changes(place)).await?;
        }
        self.measurement(&history, end, cpu)
    }

    fn measurement(&self, history: &History, end: Instant, used: Cpu) -> Result<Measurement> {
        let requests = history.exchanges.len() as f64;
        Ok(Measurement {
            rate: history.rate_until(end),
            latency: Latency::of(&history.exchanges).context("nothing was sent")?,
            peak_rss: (self.deployment.processes().into_iter())
                .filter_map(|(name, pid)| Some((name, usage::peak_rss(pid)?)))
                .collect(),
            cpu: (used.into_iter())
                .chain([("generator", history.generator_cpu)])
                .map(|(name, seconds)| (name, seconds / requests))
                .collect(),
        })
    }

    async fn check_events(&self, action: &str, made: usize) -> Result<()> {
        let Some(subscriber) = &self.subscriber else {
            return Ok(());
        };
        let published = wait_for("an event for every change", || async {
            let published = subscriber.changes(&format!("post.{action}")).len();
            (published >= made).then_some(published)
        });
        let published = published.await?;
        ensure!(
            published == made,
            "{published} changes of {action} were published, and {made} made"
        );
        Ok(())
    }
}
