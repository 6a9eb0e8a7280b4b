//! What a run came to, and the evidence for each violation.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::PathBuf,
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};

use crate::{
    check::{Broken, Violation, check, stalls::long_stalls},
    fault::Fault,
    history::{
        History, Outcome, Time, seconds,
        stories::{Action, Answer, Deed},
    },
};

/// How many violations of each kind are explained.
const EXPLAINED: usize = 2;
/// How many operations are shown before a violation, and after it.
const BEFORE: usize = 40;
const AFTER: usize = 8;

pub struct Report {
    history: History,
    began_at: DateTime<Utc>,
    violations: Vec<Violation>,
    checked_in: Duration,
    /// Why the run did not reach its end.
    unfinished: Option<anyhow::Error>,
    pub(crate) logs: Option<PathBuf>,
}

impl Report {
    pub(crate) fn new(
        mut history: History,
        began_at: DateTime<Utc>,
        request_limit: Option<Duration>,
        unfinished: Option<anyhow::Error>,
    ) -> Self {
        let checking = Instant::now();
        let mut violations = check(&mut history, request_limit);
        // Events are collected in a calm, so those of a round that had none cannot be missed.
        violations.retain(|found| {
            found.broken != Broken::MissingEvent || !history.round(found.at).census.is_empty()
        });
        Self {
            history,
            began_at,
            violations,
            checked_in: checking.elapsed(),
            unfinished,
            logs: None,
        }
    }

    pub fn is_clean(&self) -> bool {
        self.violations.is_empty() && self.unfinished.is_none()
    }

    pub fn violations(&self) -> usize {
        self.violations.len()
    }

    /// The faults whose round reached its calm.
    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        let rounds = self.history.rounds.iter();
        rounds
            .filter(|round| round.calm != Time::MAX)
            .filter_map(|round| round.fault)
    }

    /// The Postgres failovers in which the standby lacked some writes.
    pub fn failovers_behind(&self) -> usize {
        let rounds = self.history.rounds.iter();
        rounds.filter(|round| round.rolled_back > 0).count()
    }

    /// How often the status answered after work had stalled for 30 s.
    pub fn statuses_in_long_stalls(&self) -> usize {
        let stalls = long_stalls(&self.history).into_iter();
        let statuses = stalls.flat_map(|stall| stall.late_statuses(&self.history));
        BTreeSet::from_iter(statuses.map(|health| (health.instance, health.start))).len()
    }

    /// Lists and totals that were answered.
    pub fn lists(&self) -> usize {
        self.history.lists
    }

    /// Explains the first violations of each kind, apart from the earliest `known` ones.
    pub(crate) fn evidence(&self, known: usize) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            let mut kinds = BTreeMap::<Broken, usize>::new();
            for violation in &self.violations[known..] {
                let seen = kinds.entry(violation.broken).or_default();
                *seen += 1;
                if *seen <= EXPLAINED {
                    self.explain(violation, f)?;
                }
            }
            if !kinds.is_empty() {
                writeln!(f, "\nViolations by kind: {kinds:?}")?;
            }
            Ok(())
        })
    }

    pub fn acknowledged_writes(&self) -> usize {
        self.count(|outcome| matches!(outcome, Outcome::Wrote { .. }))
    }

    /// Edges read through the API.
    pub fn reads(&self) -> usize {
        self.count(|outcome| matches!(outcome, Outcome::Read { .. }))
    }

    /// The acknowledged writes to the action of stories that got the fewest.
    pub fn fewest_story_writes(&self) -> usize {
        let writes = Action::ALL.map(|action| self.story_writes(action).0);
        writes.into_iter().min().unwrap_or_default()
    }

    /// How many were acknowledged, unsure and barred.
    fn story_writes(&self, action: Action) -> (usize, usize, usize) {
        let mut counts = (0, 0, 0);
        for op in &self.history.stories.ops {
            match op.deed {
                Deed::Write(write, _) if write.action() != action => {}
                Deed::Write(_, Answer::Done(_)) => counts.0 += 1,
                Deed::Write(_, Answer::Unsure) => counts.1 += 1,
                Deed::Write(_, Answer::Barred) => counts.2 += 1,
                Deed::Look { .. } => {}
            }
        }
        counts
    }

    fn stories(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for action in Action::ALL {
            let (done, unsure, barred) = self.story_writes(action);
            let name = format!("Writes of {action}");
            writeln!(
                f,
                "{name:<21}{done}, and {unsure} with 503 or no answer, and {barred} with 409"
            )?;
        }
        let jobs = &self.history.stories.jobs;
        let times = jobs
            .iter()
            .filter(|job| job.done != Time::MAX)
            .map(|job| job.done - job.start);
        let longest = seconds(times.max().unwrap_or_default());
        writeln!(
            f,
            "Jobs                 {}, the longest {longest:.2} s",
            jobs.len()
        )
    }

    fn count(&self, wanted: fn(Outcome) -> bool) -> usize {
        let ops = self.history.ops.iter();
        ops.filter(|op| op.instance.is_some() && wanted(op.outcome))
            .count()
    }

    fn fault_table(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut kinds = BTreeMap::<Fault, (usize, Time, Time)>::new();
        for round in &self.history.rounds {
            if let Some(fault) = round.fault {
                let (times, stall, resumed) = kinds.entry(fault).or_default();
                *times += 1;
                *stall = round.stall.max(*stall);
                *resumed = round.resumed.saturating_sub(round.repaired).max(*resumed);
            }
        }
        writeln!(
            f,
            "{:<48}{:>6}{:>10}{:>10}",
            "Fault", "Times", "Stalled", "Resumed"
        )?;
        for (fault, &(times, stall, resumed)) in &kinds {
            writeln!(
                f,
                "{fault:<48}{times:>6}{:>8.2} s{:>8.2} s",
                seconds(stall),
                seconds(resumed)
            )?;
        }
        let total: usize = kinds.values().map(|(times, ..)| times).sum();
        writeln!(
            f,
            "Stalled: the longest that a partition took no write through either instance, the fault's own length included.\n\
             Resumed: the longest from the repair until every partition took writes through both.\n\n\
             Faults               {total}, of {} kinds",
            kinds.len()
        )
    }

    fn explain(&self, violation: &Violation, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Violation {
            broken,
            at,
            item,
            user,
            detail,
        } = violation;
        let clock = self.began_at + Duration::from_nanos(*at);
        writeln!(
            f,
            "\n{broken:?} at {:.4} s ({clock}): {detail}",
            seconds(*at)
        )?;
        let rounds = self.history.rounds.iter().enumerate();
        for (number, round) in rounds
            .take(self.history.round_number(*at) + 2)
            .rev()
            .take(4)
            .rev()
        {
            writeln!(f, "  round {}: {round}", number + 1)?;
        }
        let ops = self.history.ops.iter().filter(|op| {
            Some(op.edge.item) == *item
                && user.is_none_or(|user| user == op.edge.user)
                && op.outcome != Outcome::Unread
        });
        let before = ops.clone().take_while(|op| op.start <= *at).count();
        ops.take(before + AFTER)
            .skip(before.saturating_sub(BEFORE))
            .try_for_each(|op| writeln!(f, "    {op}"))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let history = &self.history;
        self.fault_table(f)?;
        let unsure = self.count(|outcome| matches!(outcome, Outcome::Unsure { .. }));
        let unread = self.count(|outcome| outcome == Outcome::Unread);
        writeln!(
            f,
            "Acknowledged writes  {}, and {unsure} with 503 or no answer",
            self.acknowledged_writes()
        )?;
        writeln!(
            f,
            "Reads of an edge     {}, and {unread} with 503 or no answer",
            self.reads()
        )?;
        writeln!(
            f,
            ".changed events      {}",
            history.changes.len() + history.stories.changes.len()
        )?;
        writeln!(f, "Lists and totals     {}", self.lists())?;
        self.stories(f)?;
        writeln!(
            f,
            "Status replies       {}, of which {} came over 30 s into a stall",
            history.health.len(),
            self.statuses_in_long_stalls()
        )?;
        if let Some(op) = history.longest_request() {
            writeln!(
                f,
                "Longest request      {:.2} s ({})",
                seconds(op.end - op.start),
                history.round(op.end)
            )?;
        }
        writeln!(
            f,
            "Checked              {} operations in {:.1?}",
            history.ops.len() + history.stories.ops.len(),
            self.checked_in
        )?;
        writeln!(f, "Violations           {}", self.violations.len())?;
        write!(f, "{}", self.evidence(0))?;
        if let Some(error) = &self.unfinished {
            writeln!(f, "\nThe run ended early: {error:#}")?;
        }
        match &self.logs {
            Some(logs) => writeln!(
                f,
                "The logs are in {}. The run began at {}.",
                logs.display(),
                self.began_at
            ),
            None => Ok(()),
        }
    }
}
