use std::io::{self, ErrorKind, stdout};

use anyhow::{Result, bail};
use like_files::{Exported, Fact, OutputFormat, Shape, Writer};

use crate::{
    console::{UsageError, progress},
    ledger::{OpenLedger, unknown_action},
    service::catch_up,
    target::Target,
};

#[derive(clap::Args)]
pub struct Args {
    /// Only this action, such as post.like.
    #[arg(value_name = "KIND.ACTION")]
    action: Option<String>,
    /// Only this user's edges, with those held while the user is suspended.
    #[arg(long, allow_hyphen_values = true)]
    user: Option<String>,
    #[arg(long, default_value = "csv")]
    format: OutputFormat,
    /// Read the ledger as it is, without asking like-api whether it has every write.
    #[arg(long)]
    offline: bool,
}

pub async fn run(args: Args, target: &Target) -> Result<bool> {
    match export(args, target).await {
        // The reader, such as `head`, has exited.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) => {
            Ok(true)
        }
        result => result.map(|()| true),
    }
}

async fn export(args: Args, target: &Target) -> Result<()> {
    let opened = OpenLedger::open(target).await?;
    let users = opened.config.user_ids;
    let user = args.user.as_deref().map(|user| users.parse(user));
    let user = (user.transpose()).map_err(|why| UsageError(format!("--user {why}")))?;
    let mut subjects = opened.stored_subjects();
    if let Some(name) = &args.action {
        let names = || subjects.iter().map(|subject| subject.action.as_str());
        let place = names().position(|known| known == name);
        subjects = vec![subjects[place.ok_or_else(|| unknown_action(name, names()))?].clone()];
    }
    let shape = match (args.action.as_ref().map(|_| subjects[0].tally), &user) {
        (Some(true), Some(_)) => bail!(UsageError("a tally keeps no edges for --user".into())),
        (_, Some(_)) => Shape::User,
        (Some(true), None) => Shape::Tally,
        (Some(false), None) => Shape::Toggle,
        (None, None) => Shape::Everything,
    };
    let export = async {
        let heads = match args.offline {
            true => Vec::new(),
            false => catch_up(&target.client()?).await?,
        };
        anyhow::Ok(opened.ledger.items.export(&heads).await?)
    };
    let mut export = match export.await {
        Err(error) if !args.offline => {
            let doubt = "the ledger may lack the latest writes (--offline exports it anyway)";
            return Err(error.context(doubt));
        }
        export => export?,
    };
    let mut writer = Writer::new(stdout().lock(), args.format, shape, users)?;
    let (progress, mut written) = (progress("exporting"), 0);
    for subject in &subjects {
        export
            .open(&subject.action, subject.tally, user.as_ref())
            .await?;
        while let Some(rows) = export.read().await? {
            written += rows.len();
            progress.set_message(format!("exported {written} rows"));
            progress.suspend(|| {
                rows.into_iter().try_for_each(|row| {
                    let edge = |user| Fact::Edge {
                        user,
                        at: row.value,
                    };
                    writer.write(&Exported {
                        subject,
                        item: row.item,
                        fact: row.user.map_or(Fact::Total(row.value), edge),
                        suspended: row.suspended,
                    })
                })
            })?;
        }
    }
    drop(progress);
    writer.finish()?;
    if user.is_none() && export.has_suspended().await? {
        eprintln!("note: the edges of suspended users are in no count, and are left out");
    }
    Ok(())
}
