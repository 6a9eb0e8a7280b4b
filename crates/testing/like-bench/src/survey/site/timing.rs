//! Times one row on a site, and checks all that came of it.

use std::iter::repeat;

use anyhow::{Context, Result, ensure};
use like_testkit::wait_for;
use like_wire::{Job, JobState, JobType, Status};
use serde_json::json;

use super::Site;
use crate::load::{Edge, History, ITEMS, Request, Sample};
use crate::measure::{Measurement, Stage};
use crate::stock::Stock;
use crate::survey::callers::Issuer;
use crate::survey::row::{Ask, Row};
use crate::survey::streams::{self, Requests};
use crate::system::{LOOKUPS, System, counter};

/// Of the likes that run beside a list.
const WRITERS: usize = 64;

pub struct Timed {
    pub measurement: Measurement,
    /// Requests a second, with the clock stopped at the last reply and not at the column.
    pub answered: f64,
    pub refusals: usize,
    /// The likes a second that were answered beside it.
    pub beside: Option<f64>,
}

impl Site<'_> {
    /// Without an issuer, the caller has a key.
    pub async fn time(&mut self, row: &Row, issuer: Option<&Issuer>) -> Result<Timed> {
        let timed = self.run(row, issuer).await;
        timed.inspect_err(|_| self.deployment.print_logs())
    }

    async fn run(&mut self, row: &Row, issuer: Option<&Issuer>) -> Result<Timed> {
        let requests = self.prepare(row, issuer).await?;
        let is_unliking = matches!(row.ask, Ask::Unlikes);
        self.model.begin_round(!is_unliking);
        let mut load = self.load(row.connections, self.duration);
        load.tokens = issuer.map(|issuer| issuer.tokens.clone());
        let writers = matches!(row.ask, Ask::BesideLikes(_)).then(|| {
            let likes = streams::likes_of_others(self.draws());
            self.load(WRITERS, self.duration).start(likes)
        });
        let stage = Stage::new(self.servers, &self.deployment);
        let (history, measurement) = stage.time(load.run(requests), &mut self.model).await?;

        let mut beside = None;
        if let Some(writers) = writers {
            let likes = writers.finish().await?;
            self.model.note(&[&likes]);
            self.model.check_replies(&likes)?;
            beside = Some(likes.rate_until(likes.ended()));
        }
        self.check_replies(&history, is_unliking).await?;
        Ok(Timed {
            measurement,
            answered: history.rate_until(history.ended()),
            refusals: history.refusals(),
            beside,
        })
    }

    /// Does what must come before a row, and returns its requests.
    async fn prepare(&mut self, row: &Row, issuer: Option<&Issuer>) -> Result<Requests> {
        let mut draws = self.draws();
        if let Some(issuer) = issuer {
            draws.users = issuer.tokens.len() as u32;
            self.trust(issuer).await?;
        }
        Ok(match row.ask {
            Ask::Stream(stream) | Ask::BesideLikes(stream) => stream(draws),
            Ask::Cold(stream) => {
                if self.system == System::Product {
                    self.deployment.start_cold(self.servers).await?;
                }
                self.is_warm = false;
                stream(draws)
            }
            Ask::Warm(stream) => {
                self.warm().await?;
                stream(draws)
            }
            Ask::Unlikes => {
                self.model.begin_round(true);
                let load = self.load(row.connections, self.duration);
                let likes = load.run(streams::likes(draws)).await?;
                self.model.note(&[&likes]);
                self.settle(Request::Like).await?;
                let edges: Vec<Edge> = likes.writes().map(|(edge, _)| edge).collect();
                Box::new(edges.into_iter().map(Request::Unlike))
            }
            Ask::Job => Box::new(repeat(Request::Job(self.ended_job().await?.into()))),
        })
    }

    /// like-api trusts one issuer at a time.
    async fn trust(&mut self, issuer: &Issuer) -> Result<()> {
        let site = &mut self.deployment.site;
        let setting = issuer.setting(site)?;
        if setting == self.trusted {
            return Ok(());
        }
        site.edit_config(&self.trusted, &setting);
        self.trusted = setting;
        site.apis[0].stop().await;
        site.start().await;
        self.read_all().await
    }

    /// Writes have their items loaded, in time. These change only items that had no like.
    async fn warm(&mut self) -> Result<()> {
        let all = Stock {
            items: ITEMS,
            ..self.stock
        };
        let mut before = None;
        while !self.is_warm {
            self.like_all(all.first_likes().collect()).await?;
            self.read_all().await?;
            if self.system != System::Product {
                self.is_warm = true;
            } else {
                let now = Some(counter(&self.deployment.site, LOOKUPS).await?);
                self.is_warm = std::mem::replace(&mut before, now) == now;
            }
        }
        Ok(())
    }

    async fn ended_job(&self) -> Result<String> {
        let api = self.deployment.site.api(0);
        let erasure = json!({"type": "erase_items", "kind": "post", "items": [ITEMS + 1]});
        let reply = api.post("/v1/jobs", &erasure).await;
        let job: Job = serde_json::from_value(reply.body).context(reply.text)?;
        let path = format!("/v1/jobs/{}", job.id);
        let is_done = || async { (api.get(&path).await.body["state"] == "done").then_some(()) };
        wait_for("a job to end", is_done).await?;
        Ok(job.id)
    }

    async fn check_replies(&mut self, history: &History, is_unliking: bool) -> Result<()> {
        let first = history.samples.first().map(|sample| &sample.request);
        match first.with_context(|| format!("no reply was kept: {:?}", history.first_refusal))? {
            Request::List { .. } => {
                let timeline = self.timeline.as_ref().context("the part has no lists")?;
                history.check_samples(|sample| timeline.check_reply(sample))?;
            }
            Request::Health => history.check_samples(check_health)?,
            Request::Status => history.check_samples(check_status)?,
            Request::Job(_) => history.check_samples(check_job)?,
            // The jobs run on, so the system does not come to rest.
            Request::Erase(_) => return self.check_started(history).await,
            Request::View { .. } => {
                // A view in doubt cannot be sent again.
                ensure!(history.refusals() == 0, "{:?}", history.first_refusal);
                self.model.check_replies(history)?;
            }
            _ => self.model.check_replies(history)?,
        }
        let again = if is_unliking {
            Request::Unlike
        } else {
            Request::Like
        };
        self.settle(again).await
    }

    /// Each sampled job must be known afterwards.
    async fn check_started(&self, history: &History) -> Result<()> {
        history.check_samples(check_job)?;
        let api = self.deployment.site.api(0);
        for sample in &history.samples {
            let Job { id, .. } = serde_json::from_slice(&sample.body)?;
            let reply = api.get(&format!("/v1/jobs/{id}")).await;
            ensure!(reply.body["id"] == id, "job {id} is lost: {}", reply.text);
        }
        Ok(())
    }
}

fn check_health(sample: &Sample) -> Result<()> {
    ensure!(sample.body == b"ok\n", "it is not `ok`");
    Ok(())
}

fn check_status(sample: &Sample) -> Result<()> {
    let status: Status = serde_json::from_slice(&sample.body)?;
    let is_at_rest = status.healthy && status.settled && status.accepted == status.applied;
    ensure!(is_at_rest, "it is not that of a system at rest");
    Ok(())
}

fn check_job(sample: &Sample) -> Result<()> {
    let job: Job = serde_json::from_slice(&sample.body)?;
    let is_right = match &sample.request {
        Request::Job(id) => job.id == **id && job.state == JobState::Done,
        _ => job.state == JobState::Running,
    };
    let is_erasure = job.job_type == JobType::EraseItems && job.changed == 0;
    ensure!(is_right && is_erasure, "it is another job");
    Ok(())
}
