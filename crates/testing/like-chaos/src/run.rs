//! A run: its rounds, a last read of everything, and the check.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use like_testkit::{PATIENCE, wait_for};
use rand::{Rng, SeedableRng, rngs::StdRng};
use tokio::{
    sync::OwnedRwLockWriteGuard,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    audit::Auditor,
    caller::{Caller, Request},
    clients::Clients,
    fault::Fault,
    history::{ITEMS, Round, Time, USERS, seconds},
    inject::{self, Injection},
    lookout::Lookout,
    plan::Plan,
    recorder::Recorder,
    report::Report,
    rig::Rig,
    stories::jobs,
    watch,
};

/// While a round waits for its jobs, the clients write ahead for up to this many later rounds.
const ROUNDS_AHEAD: u64 = 20;

struct Run<'a> {
    plan: &'a Plan,
    clients: Clients,
    /// Keeps the clients still from one round's calm until the next round.
    hold: Option<OwnedRwLockWriteGuard<()>>,
    callers: [Caller; 2],
    auditor: Auditor,
    recorder: Arc<Recorder>,
    random: StdRng,
    rig: Rig,
}

/// Carries out a plan on private servers, and prints each round. An error is the suite's own;
/// what went wrong with the service is in the report.
pub async fn run(plan: &Plan) -> Result<Report> {
    let has_cluster = plan.faults.iter().any(|(fault, _)| fault.needs_cluster());
    let rig = Rig::start(plan.stories, has_cluster).await?;
    let auditor = Auditor::start(&rig).await;
    let (recorder, mut random) = (
        Arc::new(Recorder::new(plan.stories)?),
        StdRng::seed_from_u64(plan.seed),
    );
    let callers = [0, 1].map(|instance| Caller {
        instance,
        api: rig.likes.api(instance.into()),
        recorder: recorder.clone(),
    });
    let clients = Clients::start(&callers, &mut random, plan);
    let watching = watch::start(&rig.likes, &callers);
    let mut run = Run {
        plan,
        clients,
        hold: None,
        callers,
        auditor,
        recorder,
        random,
        rig,
    };

    let unfinished = run.rounds().await.err();
    if run.hold.is_none() {
        // A request still in flight may have landed, so the history needs it.
        run.hold = Some(run.clients.hold().await);
    }
    drop(watching);
    let history = std::mem::take(&mut *run.recorder.history());
    let mut report = Report::new(
        history,
        run.recorder.began_at,
        plan.request_limit,
        unfinished,
    );
    if !report.is_clean() {
        report.logs = Some(run.rig.keep_logs()?);
    }
    Ok(report)
}

impl Run<'_> {
    async fn rounds(&mut self) -> Result<()> {
        let faults = self.plan.faults.iter().copied().map(Some).chain([None]);
        let (mut lookout, mut has_kept_logs) = (Lookout::default(), false);
        for (number, fault) in (0..).zip(faults) {
            let mut round = Round {
                fault: fault.map(|(fault, _)| fault),
                calm: Time::MAX,
                ..Round::default()
            };
            let outcome = self.round(&mut round, fault, number).await;
            println!(
                "{:>4}. {round}; {} writes in {:.0} s so far",
                number + 1,
                self.recorder.flow().writes,
                seconds(self.recorder.now())
            );
            self.recorder.history().rounds.push(round);
            outcome?;
            if self.plan.checks_early && fault.is_some() {
                lookout.look(&self.recorder, self.plan.request_limit).await;
            }
            if lookout.found > 0 && !has_kept_logs {
                println!(
                    "The logs so far are in {}.",
                    self.rig.keep_logs()?.display()
                );
                has_kept_logs = true;
            }
        }
        self.read_everything().await
    }

    async fn round(
        &mut self,
        round: &mut Round,
        fault: Option<(Fault, Duration)>,
        number: u64,
    ) -> Result<()> {
        let faults_so_far = number + u64::from(fault.is_some());
        let writes = faults_so_far * self.plan.writes_per_fault;
        let recorder = &*self.recorder;
        self.hold = None;
        round.struck = recorder.now();
        recorder.writes_flow_after(round.struck).await?;
        let lead = Duration::from_millis(self.random.random_range(200..500));
        let random = StdRng::from_rng(&mut self.random);
        let mut jobs = JoinSet::new();
        if self.plan.stories {
            jobs.spawn(jobs::run(
                self.callers.clone(),
                number,
                round.fault,
                lead,
                random,
            ));
        }
        sleep(lead).await;

        if let Some((fault, length)) = fault {
            let random = StdRng::from_rng(&mut self.random);
            Injection {
                rig: &mut self.rig,
                recorder,
                callers: &self.callers,
                round,
                random,
                length,
            }
            .run(fault)
            .await?;
            recorder.writes_flow_after(round.repaired).await?;
            (round.resumed, round.stall) = (recorder.now(), recorder.flow().stall);
        }

        wait_for("enough writes", || async {
            let ahead = match recorder.has_unfinished_job() {
                true => ROUNDS_AHEAD * self.plan.writes_per_fault,
                false => 0,
            };
            (recorder.flow().writes >= writes + ahead).then_some(())
        })
        .await?;
        self.hold = Some(self.clients.hold().await);
        let jobs = timeout(PATIENCE, jobs.join_all()).await;
        (jobs.context("a job did not end")?.into_iter()).collect::<Result<()>>()?;
        self.rig.settle().await?;
        round.calm = recorder.now();
        let caller = &self.callers[number as usize % self.callers.len()];
        self.auditor.audit(&self.rig, caller, round).await?;
        inject::clean_up(&self.rig, round.fault).await;
        Ok(())
    }

    /// The first reads bring every item into Redis, and the later ones are answered from there.
    async fn read_everything(&self) -> Result<()> {
        for caller in &self.callers {
            for user in 0..USERS {
                let feed = Request::Feed {
                    user,
                    items: (0..ITEMS).collect(),
                };
                wait_for("the last reads", || async {
                    caller.send(&feed).await.then_some(())
                })
                .await?;
            }
        }
        Ok(())
    }
}
