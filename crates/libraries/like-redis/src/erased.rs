//! Keeps the writes that name a user who is being erased out of a batch.
//!
//! The outbox holds a batch as it was sent, refused writes included, and an erasure cannot trim its
//! last seconds. So the script does nothing with such a batch, and it is sent again without them.

use foldhash::HashSet;
use like_core::{Version, Write};
use like_runtime::config::USER_KIND;

use crate::{Attempt, Command, Outcome, Session, StoreError, Verdict, Written};

/// The users whom a write names, each with its verdict if they are being erased. A job's own
/// writes are exempt.
fn users(write: &Write) -> impl Iterator<Item = (&str, Verdict)> {
    let user = (write.user.as_ref()).map(|user| (user.as_str(), Verdict::Barred));
    let is_user = write.item.action.kind() == USER_KIND;
    let item = is_user.then(|| (write.item.id.as_str(), Verdict::ItemErased));
    (user.into_iter().chain(item)).filter(|_| write.origin.is_the_users())
}

/// The same of a batch, for a script that has each write's user already: a byte for each write, 1 if
/// its user is named, and then the items that are users, one on each line.
pub(crate) fn named(writes: &[&Write]) -> Vec<u8> {
    let (mut flags, mut items) = (vec![0; writes.len()], Vec::new());
    for (write, flag) in writes.iter().zip(&mut flags) {
        for (user, verdict) in users(write) {
            match verdict {
                Verdict::Barred => *flag = 1,
                _ => items.extend(user.bytes().chain([b'\n'])),
            }
        }
    }
    [flags, items].concat()
}

fn refusal(write: &Write, erased: &HashSet<String>) -> Option<Attempt> {
    let (_, verdict) = users(write).find(|(user, _)| erased.contains(*user))?;
    Some(Attempt::Done(Outcome {
        verdict,
        active: false,
        count: 0,
    }))
}

impl Session {
    /// Applies writes in order. The guarded ones were decided on the outbox through `since`.
    /// After an error other than a refusal they may have been applied.
    pub async fn write(
        &mut self,
        commands: &[Command<'_>],
        since: Version,
        max_backlog: u32,
    ) -> Result<Written, StoreError> {
        let (mut written, mut found) = self.try_write(commands, since, max_backlog).await?;
        if found.is_empty() {
            return Ok(written);
        }
        let mut erased = HashSet::default();
        while !found.is_empty() {
            erased.extend(found.drain(..));
            let mut rest = commands.to_vec();
            rest.retain(|command| refusal(command.write, &erased).is_none());
            if !rest.is_empty() {
                (written, found) = self.try_write(&rest, since, max_backlog).await?;
            }
        }
        let mut sent = std::mem::take(&mut written.attempts).into_iter();
        let attempt =
            |command: &Command<'_>| refusal(command.write, &erased).or_else(|| sent.next());
        written.attempts = commands.iter().filter_map(attempt).collect();
        Ok(written)
    }
}
