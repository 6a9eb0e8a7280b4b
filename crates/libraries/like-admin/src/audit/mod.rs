//! Verify and repair: one walk over the ledger, Redis and the columns, a bounded page at a time.
//!
//! The ledger's edges are the truth. Nothing is kept between pages but the cursor, so any instance
//! can take the next one, and any page can be taken twice.

mod column;
mod counts;
mod loss;
mod mend;
mod sets;
mod walk;

use std::sync::Arc;

use like_core::{ActionName, Item};
use like_engine::{EngineError, Unavailable, serving::Serving};
use like_ledger::SinkSpec;
use like_wire::{AuditPage, Difference, Place};
use serde::{Deserialize, Serialize};

use crate::Admin;
use walk::Walk;

/// How many items or rows are listed at a time.
const ITEMS: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum Halt {
    #[error("is not the `next` of a page of this request")]
    Cursor,
    #[error(transparent)]
    EngineError(EngineError),
}

impl<E> From<E> for Halt
where
    EngineError: From<E>,
{
    fn from(error: E) -> Self {
        Self::EngineError(error.into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Step {
    AcceptLoss(u16),
    Counts(ActionName),
    Sets(u16),
    CheckTakeOver(ActionName),
    Column(ActionName),
    Resend(ActionName),
}

pub struct Audit<'a> {
    pub likes: &'a Admin,
    pub actions: Vec<ActionName>,
    pub repair: bool,
    /// The action whose column counts as ours, whoever's it is.
    pub take_over: Option<ActionName>,
    /// The take-over may set most of the column's counts to zero.
    pub allow_zeroing: bool,
    pub accept_loss: bool,
}

impl Audit<'_> {
    /// Each place is compared after those that it depends on have been mended. The resend is last,
    /// since it hides the rows that it has not reached.
    fn steps(&self) -> Vec<Step> {
        let partitions = || 0..self.likes.instance.config.partitions;
        let actions = || self.actions.iter().cloned();
        let mut steps = Vec::new();
        if self.accept_loss {
            steps.extend(partitions().map(Step::AcceptLoss));
        }
        if self.repair || self.take_over.is_none() {
            // A tally has no edges to count.
            let toggles = actions().filter(|action| !self.is_tally(action));
            steps.extend(toggles.map(Step::Counts));
            steps.extend(partitions().map(Step::Sets));
        }
        if self.repair && !self.allow_zeroing {
            steps.extend(self.take_over.clone().map(Step::CheckTakeOver));
        }
        let with_column = actions().filter(|action| self.column_of(action).is_some());
        steps.extend(with_column.map(Step::Column));
        if self.repair {
            steps.extend(actions().map(Step::Resend));
        }
        steps
    }

    pub async fn page(&self, cursor: Option<&str>) -> Result<AuditPage, Halt> {
        let steps = self.steps();
        let (step, mut walk): (Step, Walk) = match (cursor, steps.first()) {
            (Some(cursor), _) => serde_json::from_str(cursor).map_err(|_| Halt::Cursor)?,
            (None, Some(first)) => (first.clone(), Walk::default()),
            (None, None) => return Ok(AuditPage::default()),
        };
        let place = steps.iter().position(|known| *known == step);
        let place = place.filter(|_| walk.is_within(&self.actions));
        let place = place.ok_or(Halt::Cursor)?;
        // Above all, a ledger that has lost writes is not the truth until the operator says so.
        if !matches!(step, Step::AcceptLoss(_)) {
            for partition in self.likes.partitions() {
                self.serving(partition.id).await?;
            }
        }

        let mut page = AuditPage::default();
        let what = match &step {
            Step::AcceptLoss(partition) => {
                self.accept_loss(*partition, &mut walk, &mut page).await?;
                format!("partition {partition} for a loss")
            }
            Step::Counts(action) => {
                self.counts(action, &mut walk, &mut page).await?;
                format!("the counts of {action}")
            }
            Step::Sets(partition) => {
                self.sets(*partition, &mut walk, &mut page).await?;
                format!("partition {partition} in Redis")
            }
            Step::CheckTakeOver(action) => {
                self.check_take_over(action, &mut walk, &mut page).await?;
                format!("what taking over the column of {action} would do")
            }
            Step::Column(action) => {
                self.column(action, &mut walk, &mut page).await?;
                format!("the column of {action}")
            }
            Step::Resend(action) => {
                self.resend(action, &mut page).await?;
                format!("the resend of {action}")
            }
        };
        page.step = format!("{} of {}: {what}", place + 1, steps.len());
        if matches!(step, Step::CheckTakeOver(_)) && !page.problems.is_empty() {
            return Ok(page);
        }
        let next = match walk.is_over() {
            true => steps.get(place + 1).map(|next| (next, Walk::default())),
            false => Some((&step, walk)),
        };
        page.next = next.map(|next| serde_json::json!(next).to_string());
        Ok(page)
    }

    async fn serving(&self, partition: u16) -> Result<Arc<Serving>, Unavailable> {
        let serving = self.likes.partitions()[usize::from(partition)].serving()?;
        serving.admit().await?;
        Ok(serving)
    }

    fn is_tally(&self, action: &ActionName) -> bool {
        let action = self.likes.instance.config.action(action);
        action.is_some_and(|action| action.is_tally())
    }

    fn column_of(&self, action: &ActionName) -> Option<&SinkSpec> {
        let mut sinks = self.likes.instance.sinks.iter();
        sinks.find(|spec| spec.action == *action && spec.column.is_some())
    }
}

fn difference(item: &Item, place: Place, found: i64, expected: i64, detail: String) -> Difference {
    Difference {
        action: item.action.to_string(),
        item: item.id.clone(),
        place,
        found,
        expected,
        detail,
        mended: false,
    }
}
