use std::time::Duration;

use anyhow::{Result, ensure};
use like_client::{
    Client,
    wire::{PartitionState, Repair, Status},
};

use super::{status::wait, verify::verify};
use crate::{
    console::Console,
    findings::Findings,
    service::{require_no_loss, require_stores},
    target::Target,
};

/// Under live traffic the service may never be settled, so this wait is short and may fail.
const SETTLE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// Only this action, such as post.like.
    #[arg(value_name = "KIND.ACTION")]
    action: Option<String>,
    /// Make the action's column the service's, and bring every row to the ledger's count.
    #[arg(long, requires = "action")]
    take_over: bool,
    /// Take the column over even if most of its non-zero rows would fall to zero.
    #[arg(long, requires = "take_over")]
    allow_zeroing: bool,
    /// Give up the writes that the ledger has lost and go on from what it has.
    #[arg(long)]
    accept_loss: bool,
}

pub async fn run(args: Args, target: &Target, console: &Console) -> Result<bool> {
    let client = target.client()?;
    let status = require_stores(&client).await?;
    let loss = loss_plan(&status).filter(|_| args.accept_loss);
    match &loss {
        Some(plan) => console.confirm(plan)?,
        None => require_no_loss(&status)?,
    }
    let mut findings = Findings::default();
    let mut repair = async |take_over, accept_loss| {
        let page = async |cursor| {
            let request = Repair {
                action: args.action.clone(),
                take_over,
                allow_zeroing: take_over && args.allow_zeroing,
                accept_loss,
                cursor,
            };
            client.repair(&request).await
        };
        findings.gather(&client, page).await
    };
    // A take-over's plan can be shown only after the loss has been accepted.
    if loss.is_some() || !args.take_over {
        repair(false, loss.is_some()).await?;
    }
    if args.take_over {
        console.confirm(&take_over_plan(&client, &args).await?)?;
        repair(true, false).await?;
    }
    if args.accept_loss && loss.is_none() {
        let note = "no partition has lost writes, so there was no loss to accept";
        findings.notes.push(note.into());
    }
    if !wait(&client, SETTLE).await.is_ok_and(|now| now.settled) {
        let note = "counts are still on their way; `likectl status --wait` waits for them";
        findings.notes.push(note.into());
    }
    console.report(&findings)?;
    Ok(findings.is_clean())
}

fn loss_plan(status: &Status) -> Option<String> {
    let lost: Vec<String> = (status.partitions.iter())
        .filter(|partition| partition.state == PartitionState::Lost)
        .map(|partition| partition.id.to_string())
        .collect();
    (!lost.is_empty()).then(|| {
        format!(
            "The ledger lacks acknowledged writes of partition {}. They will be given up for good: \
             Redis, the columns and the .count events of every action go back to what the ledger \
             has.",
            lost.join(", ")
        )
    })
}

async fn take_over_plan(client: &Client, args: &Args) -> Result<String> {
    let rows = verify(client, args.action.clone(), true).await?;
    ensure!(
        rows.compared > 0 || rows.problems.is_empty(),
        "{}",
        rows.problems.join("\n")
    );
    let mut plan = format!(
        "Taking over the column of {} sets every row to the ledger's count: {} rows would fall \
         and {} would rise, of {}.",
        args.action.as_deref().unwrap_or_default(),
        rows.too_high,
        rows.different - rows.too_high,
        rows.compared + rows.changing,
    );
    let falling = rows.differences.iter().filter(|d| d.found > d.expected);
    for row in falling.take(5) {
        let item = row.item.as_str();
        plan += &format!("\n  {item:?}: {} -> {}", row.found, row.expected);
    }
    Ok(plan + "\nThe old counts are not kept, and the application must no longer write them.")
}
