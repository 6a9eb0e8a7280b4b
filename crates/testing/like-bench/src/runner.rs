//! The one runner. It takes a [`Run`], which is data, prepares a site for it, times its load, and
//! checks everything that came of it.

use std::collections::HashSet;
use std::fs;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chrono::{SecondsFormat, Utc};
use like_testkit::issuer::{SECRET, Signer, claims};
use like_testkit::{toggle, wait_for};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::baseline::Tuning;
use crate::input::{Edge, ITEMS, READERS, Request, Requests, Route, Traffic, USERS};
use crate::load::{History, OnRefusal};
use crate::report::Latency;
use crate::site::{Site, System};
use crate::usage::ByProgram;

/// So many pages of uniform items read nearly every item.
pub const ALL_PAGES: usize = 20_000;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Run {
    pub name: String,
    pub traffic: Traffic,
    /// By default, 256 for writes and 64 for reads.
    pub connections: Option<usize>,
    pub before: Option<Preparation>,
    /// Whether 64 more connections send likes meanwhile.
    pub beside_likes: bool,
    /// Whether a 503 fails the run.
    pub strict: bool,
    /// The survey repeats the run for each of these. By default the caller has a key.
    pub callers: Vec<Caller>,
    /// Whether the baselines lack the route.
    pub product_only: bool,
    /// The best settings that `like-bench sweep` found for each baseline, on two cores.
    pub table: Option<Tuning>,
    pub textbook: Tuning,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Preparation {
    EmptyRedis,
    MakeResident,
}

/// A backend with its key, or end users whose JWTs are signed with this algorithm.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Caller {
    Key,
    Hs256,
    Rs256,
    Es256,
}

#[derive(Default)]
pub struct Measurement {
    /// Operations a second, with the clock stopped when the business column has every write.
    pub rate: f64,
    pub latency: Latency,
    pub refusals: usize,
    /// In MB.
    pub peak_memory: ByProgram,
    /// Microseconds for each operation.
    pub cpu: ByProgram,
}

impl Run {
    pub fn connections(&self) -> usize {
        let usual = self.traffic.route.writes().map_or(64, |_| 256);
        self.connections.unwrap_or(usual)
    }

    /// A run that has no settings for the table takes those of the workload that it resembles.
    pub fn tuning(&self, system: System) -> Tuning {
        let mut table = Tuning::default();
        (table.workers, table.pool) = match self.traffic.route.writes() {
            _ if self.connections() == 1 => (1, 1),
            Some(_) => (2, 16),
            None => (2, 8),
        };
        match system {
            System::Textbook => self.textbook,
            _ => self.table.unwrap_or(table),
        }
    }

    pub async fn time(
        &self,
        site: &mut Site,
        caller: Caller,
        duration: Duration,
    ) -> Result<Measurement> {
        let (mut load, mut traffic) = (site.load(self.connections(), duration), self.traffic);
        // A view or a vote that is in doubt cannot be sent again.
        let is_once = [Route::View, Route::ViewOnce, Route::Dislike].contains(&traffic.route);
        if self.strict || is_once {
            load.on_refusal = OnRefusal::Fail;
        }
        load.tokens = sign_tokens(site, caller, duration).await?;
        if caller != Caller::Key {
            traffic.users.1 = traffic.users.1.min(load.tokens.len() as u32);
        }
        let requests = self.prepare(site, traffic, duration).await?;
        let likes_beside = self.beside_likes.then(|| {
            // They leave the lists that are read as they are.
            let likes = site.requests(Traffic::likes_by(READERS + 1, USERS));
            site.load(64, duration).start(likes)
        });

        let cpu_before = site.cpu_since(&ByProgram::new());
        let history = load.start(requests).await?;
        let end = site.wait_for_column(&history).await?;
        let mut cpu = site.cpu_since(&cpu_before);

        ensure!(!history.samples.is_empty(), "no reply was kept");
        site.model.check_replies(&history)?;
        match likes_beside {
            Some(likes) => site.check(&likes.await?).await?,
            // The jobs run on, so the system does not come to rest.
            None if traffic.route == Route::EraseItem => check_jobs(site, &history).await?,
            None => site.settle().await?,
        }
        cpu.insert("generator", history.generator_cpu);
        let operations = history.operations().len() as f64;
        cpu.values_mut().for_each(|cpu| *cpu *= 1e6 / operations);
        Ok(Measurement {
            rate: history.rate_until(end),
            latency: history.latency(|_| true),
            refusals: history.refusals(),
            peak_memory: site.peak_memory(),
            cpu,
        })
    }

    /// Does what must come before the load, and returns its requests.
    async fn prepare(
        &self,
        site: &mut Site,
        traffic: Traffic,
        duration: Duration,
    ) -> Result<Requests> {
        match self.before {
            Some(Preparation::EmptyRedis) if site.system == System::Product => {
                site.restart_cold().await?
            }
            Some(Preparation::MakeResident) => site.make_resident(ITEMS, ALL_PAGES).await?,
            _ => {}
        }
        let mut likes = traffic;
        likes.route = Route::Like;
        let parameter: Arc<str> = match traffic.route {
            Route::Unlike => {
                let load = site.load(self.connections(), duration);
                let liked = load.start(site.requests(likes)).await?;
                site.check(&liked).await?;
                let edges = liked.exchanges.into_iter().filter_map(|like| like.write);
                let unlike = |(edge, _)| Request::new(Route::Unlike, [edge]);
                return Ok(Box::new(edges.map(unlike)));
            }
            Route::Dislike => return write_votes(site, likes, duration).await,
            // This is later than any write before the run.
            Route::LikeAt => Utc::now()
                .to_rfc3339_opts(SecondsFormat::Micros, true)
                .into(),
            Route::Job => finished_job(site).await?.into(),
            _ => return Ok(site.requests(traffic)),
        };
        Ok(Box::new(site.requests(traffic).map(move |mut request| {
            request.parameter = Some(parameter.clone());
            request
        })))
    }
}

/// Makes like-api trust the caller's issuer, and returns its users' tokens. They are signed before
/// the load, so that the generator does not take the CPU for that from the product.
async fn sign_tokens(site: &mut Site, caller: Caller, load: Duration) -> Result<Arc<[String]>> {
    fn sign(signer: &Signer, users: u32) -> Arc<[String]> {
        (1..=users).map(|user| signer.sign(&claims(user))).collect()
    }
    // All runs share these. They are twice as many as like-api remembers.
    static HS256: LazyLock<Arc<[String]>> =
        LazyLock::new(|| sign(&Signer::secret(SECRET), 200_000));
    let mut config = site.config.clone();
    // Each token with a public key is sent once, and signing is slow.
    let mut with_public_key = |algorithm: &str, tokens_a_second: f64| {
        let (signer, path) = (
            Signer::generate(algorithm),
            site.app.directory().join(algorithm),
        );
        fs::write(&path, signer.public_pem())?;
        let setting = format!("public_key_file = '{}'", path.display());
        config = config.replace(&format!("secret = '{SECRET}'"), &setting);
        anyhow::Ok(sign(&signer, (tokens_a_second * load.as_secs_f64()) as u32))
    };
    let tokens = match caller {
        Caller::Key => Arc::default(),
        Caller::Hs256 => HS256.clone(),
        Caller::Rs256 => with_public_key("RS256", 4_000.0)?,
        Caller::Es256 => with_public_key("ES256", 15_000.0)?,
    };
    if config != fs::read_to_string(site.app.config_path())? {
        site.restart_apis(config).await?;
        site.read_pages(ALL_PAGES).await?;
    }
    Ok(tokens)
}

/// Writes about as many votes as a run of plain likes would, and returns the requests that switch
/// each. Redis is then emptied, so that an item's first switch has to load it.
async fn write_votes(site: &mut Site, likes: Traffic, duration: Duration) -> Result<Requests> {
    let count = (50_000 * duration.as_secs()).min(1_000_000) as usize;
    let switches = switches(site.requests(likes), count);
    let vote = |switch: &Request| {
        let (edge, is_liked) = (switch.edges[0], switch.route == Route::Dislike);
        site.model.votes[edge.item as usize] += 1;
        site.model.set([edge], is_liked);
        let action = if is_liked {
            "post.like"
        } else {
            "post.dislike"
        };
        toggle(action, edge.item, edge.user, true)
    };
    site.app.api(0).write_all(switches.iter().map(vote)).await;
    site.settle().await?;
    site.restart_cold().await?;
    site.vacuum(true).await;
    Ok(Box::new(switches.into_iter()))
}

/// One switch for each of `count` different edges. Half of the users switch each way.
fn switches(likes: Requests, count: usize) -> Vec<Request> {
    let route = |edge: Edge| [Route::Dislike, Route::Like][edge.user as usize % 2];
    let (edges, mut seen) = (likes.map(|like| like.edges[0]), HashSet::new());
    let edges = edges.filter(|edge| seen.insert(*edge)).take(count);
    Vec::from_iter(edges.map(|edge| Request::new(route(edge), [edge])))
}

async fn finished_job(site: &Site) -> Result<String> {
    let api = site.api();
    let erasure = json!({"type": "erase_items", "kind": "post", "items": [ITEMS + 1]});
    let reply = api.post("/v1/jobs", &erasure).await;
    let id = reply.body["id"].as_str().context(reply.text)?;
    let is_done = || async { (api.job(id).await.body["state"] == "done").then(|| id.into()) };
    wait_for("a job to end", is_done).await
}

/// Each sampled job must be known afterwards.
async fn check_jobs(site: &Site, history: &History) -> Result<()> {
    for sample in &history.samples {
        let id = &serde_json::from_slice::<Value>(&sample.body)?["id"];
        let job = site.api().job(id.as_str().context("no id")?).await;
        ensure!(job.body["id"] == *id, "job {id} is lost: {}", job.text);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::Stock;

    #[test]
    fn no_vote_is_switched_twice_and_users_switch_both_ways() {
        let switches = switches(Traffic::default().requests(Stock::EMPTY, 1), 50_000);
        let edges: HashSet<Edge> = switches.iter().map(|one| one.edges[0]).collect();
        assert_eq!(edges.len(), 50_000);
        let to_like = switches.iter().filter(|one| one.route == Route::Like);
        assert!((24_000..26_000).contains(&to_like.count()));
    }
}
