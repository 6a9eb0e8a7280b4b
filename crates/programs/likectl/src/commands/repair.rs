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
    service::{reachable, refuse_loss},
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
    let status = reachable(&client).await?;
    let loss = loss_plan(&status).filter(|_| args.accept_loss);
    let mut accepted = None;
    match &loss {
        Some(plan) => console.confirm(plan)?,
        None => refuse_loss(&status)?,
    }
    if args.take_over {
        // What a take-over would do can be shown only once the ledger is the truth again.
        if loss.is_some() {
            accepted = Some(repair(&client, &args, false, true).await?);
        }
        console.confirm(&take_over_plan(&client, &args).await?)?;
    }
    let accept_loss = loss.is_some() && accepted.is_none();
    let mut findings = repair(&client, &args, args.take_over, accept_loss).await?;
    if let Some(accepted) = accepted {
        findings.join(accepted);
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

async fn repair(
    client: &Client,
    args: &Args,
    take_over: bool,
    accept_loss: bool,
) -> Result<Findings> {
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
    Findings::gather(client, page).await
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
