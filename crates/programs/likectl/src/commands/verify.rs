use anyhow::Result;
use like_client::{Client, wire::Verify};

use crate::{console::Console, findings::Findings, service::require_usable, target::Target};

#[derive(clap::Args)]
pub struct Args {
    /// Only this action, such as post.like.
    #[arg(value_name = "KIND.ACTION")]
    action: Option<String>,
}

pub async fn run(args: Args, target: &Target, console: &Console) -> Result<bool> {
    let client = target.client()?;
    require_usable(&client).await?;
    let findings = verify(&client, args.action, false).await?;
    console.report(&findings)?;
    Ok(findings.is_clean())
}

pub async fn verify(client: &Client, action: Option<String>, take_over: bool) -> Result<Findings> {
    let page = async |cursor| {
        let request = Verify {
            action: action.clone(),
            take_over,
            cursor,
        };
        client.verify(&request).await
    };
    let mut findings = Findings::default();
    findings.gather(client, page).await?;
    Ok(findings)
}
