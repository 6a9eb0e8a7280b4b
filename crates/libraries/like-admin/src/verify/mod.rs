//! Verify and repair compare the ledger's counts, the sets in Redis and the columns with the
//! ledger's edges, which are the truth. They work through a list of phases, one page at a time.
//!
//! The cursor is the only state between pages, so any instance can do the next page, and any page
//! can be done twice.

mod column;
mod counts;
mod cursor;
mod page;
mod repair;
mod sets;

use like_core::ActionName;
use like_engine::Engine;
use like_wire::AuditPage;
use serde::{Deserialize, Serialize};

pub use self::page::{VerifyError, VerifyOptions};
use self::{cursor::Cursor, page::Page};

/// This is part of the cursor that callers hold, so its names must not change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Phase {
    AcceptLoss(u16),
    Counts(ActionName),
    Sets(u16),
    CheckTakeOver(ActionName),
    Column(ActionName),
    Resend(ActionName),
}

/// Each place is compared after the places that it depends on have been repaired. The resend comes
/// last, because the rows that it has not reached yet cannot be compared.
fn phases(engine: &Engine, options: &VerifyOptions) -> Vec<Phase> {
    let partitions = || 0..engine.config.partitions;
    let actions = || (options.actions.iter()).filter_map(|name| engine.config.action(name));
    let mut phases = Vec::new();
    if options.accept_loss {
        phases.extend(partitions().map(Phase::AcceptLoss));
    }
    if options.repair || options.take_over.is_none() {
        // A tally has no edges to count.
        let toggles = actions().filter(|action| !action.is_tally());
        phases.extend(toggles.map(|action| Phase::Counts(action.name.clone())));
        phases.extend(partitions().map(Phase::Sets));
    }
    if options.repair && !options.allow_zeroing {
        phases.extend(options.take_over.clone().map(Phase::CheckTakeOver));
    }
    let with_column = actions().filter(|action| action.column.is_some());
    phases.extend(with_column.map(|action| Phase::Column(action.name.clone())));
    if options.repair {
        phases.extend(options.actions.iter().cloned().map(Phase::Resend));
    }
    phases
}

pub async fn page(
    engine: &Engine,
    options: &VerifyOptions,
    cursor: Option<&str>,
) -> Result<AuditPage, VerifyError> {
    let phases = phases(engine, options);
    let (phase, cursor): (Phase, Cursor) = match (cursor, phases.first()) {
        (Some(cursor), _) => serde_json::from_str(cursor).map_err(|_| VerifyError::Cursor)?,
        (None, Some(first)) => (first.clone(), Cursor::default()),
        (None, None) => return Ok(AuditPage::default()),
    };
    let index = phases.iter().position(|known| *known == phase);
    let index = index.filter(|_| cursor.is_within(&options.actions));
    let index = index.ok_or(VerifyError::Cursor)?;
    // A ledger that has lost writes is not the truth until the operator accepts the loss.
    if !matches!(phase, Phase::AcceptLoss(_)) {
        engine.check_epochs().await?;
    }

    let mut page = Page {
        engine,
        ledger: &engine.ledger,
        options,
        cursor,
        report: AuditPage::default(),
    };
    let subject = run(&phase, &mut page).await?;
    let mut report = page.report;
    report.step = format!("{} of {}: {subject}", index + 1, phases.len());
    let is_refused = matches!(phase, Phase::CheckTakeOver(_)) && !report.problems.is_empty();
    let next = match page.cursor.is_over() {
        _ if is_refused => None,
        true => phases.get(index + 1).map(|next| (next, Cursor::default())),
        false => Some((&phase, page.cursor)),
    };
    report.next = next.map(|next| serde_json::json!(next).to_string());
    Ok(report)
}

/// Returns what the page worked on, in words.
async fn run(phase: &Phase, page: &mut Page<'_>) -> Result<String, VerifyError> {
    Ok(match phase {
        Phase::AcceptLoss(partition) => {
            page.accept_loss(*partition).await?;
            format!("partition {partition} for a loss")
        }
        Phase::Counts(action) => {
            page.compare_counts(action).await?;
            format!("the counts of {action}")
        }
        Phase::Sets(partition) => {
            page.compare_sets(*partition).await?;
            format!("partition {partition} in Redis")
        }
        Phase::CheckTakeOver(action) => {
            page.check_take_over(action).await?;
            format!("what taking over the column of {action} would do")
        }
        Phase::Column(action) => {
            page.compare_column(action).await?;
            format!("the column of {action}")
        }
        Phase::Resend(action) => {
            page.resend(action).await?;
            format!("the resend of {action}")
        }
    })
}
