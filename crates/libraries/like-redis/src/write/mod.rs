//! Batched writes to the items that are not cold. scripts/write.lua decides them.

mod batch;
pub(crate) mod outcomes;

use std::borrow::Cow;

use foldhash::HashSet;
use like_core::{Version, Write};
use like_runtime::config::USER_KIND;

use self::batch::Batch;
pub use self::{
    batch::{Command, Mode, StoredEdge},
    outcomes::{Attempt, Outcome, WriteStatus},
};
use crate::{
    RedisConnection, StoreError, item_filter,
    scripts::{self, msgpack},
};

#[derive(Debug)]
pub struct BatchOutcome {
    /// The last version in the outbox.
    pub head: Version,
    pub degraded: bool,
    /// One for each write, in order.
    pub attempts: Vec<Attempt>,
}

impl RedisConnection {
    /// Applies writes in order. The conditional ones were decided on the outbox through `since`.
    /// After an error other than a refusal, the writes may have been applied.
    ///
    /// The outbox stores a batch as it was sent, with its refused writes, and must not gain the id of
    /// a user who is being erased. So the script does nothing with a batch that names such a user,
    /// and the batch is sent again without those writes.
    pub async fn write(
        &mut self,
        commands: &[Command<'_>],
        since: Version,
        max_backlog: u32,
    ) -> Result<BatchOutcome, StoreError> {
        let (mut to_send, mut erased) = (Cow::Borrowed(commands), HashSet::default());
        loop {
            let (head, degraded, packed, found) = self.send(&to_send, since, max_backlog).await?;
            if !found.is_empty() {
                erased.extend(found);
                (to_send.to_mut()).retain(|command| refusal(command.write, &erased).is_none());
                if !to_send.is_empty() {
                    continue;
                }
            }
            let mut outcomes = outcomes::of_sent_writes(&packed);
            let attempt = |command: &Command<'_>| match refusal(command.write, &erased) {
                Some(write_status) => Ok(Attempt::done(write_status, false, 0)),
                None => Attempt::decode(command.write, outcomes.next()),
            };
            return Ok(BatchOutcome {
                head,
                degraded,
                attempts: commands.iter().map(attempt).collect::<Result<_, _>>()?,
            });
        }
    }

    async fn send(
        &mut self,
        commands: &[Command<'_>],
        since: Version,
        max_backlog: u32,
    ) -> Result<(Version, bool, Vec<u8>, Vec<String>), StoreError> {
        let batch = Batch::new(commands, max_backlog);
        let writes: Vec<&Write> = commands.iter().map(|command| command.write).collect();
        let users = writes.iter().flat_map(|write| named_users(write));
        let arguments = (
            msgpack(&batch),
            like_core::encode(&(&batch.group_actions, &writes)),
            item_filter::fingerprints(&batch.items),
            msgpack(&Vec::from_iter(users.map(|(user, _)| user))),
            since,
            &batch.search_keys,
        );
        let sets = self.keys.sets(&batch.items);
        self.run_on(&scripts::WRITE, &sets, arguments).await
    }
}

/// The users whom a write names, each with the answer if they are being erased. The writes of the
/// service's own jobs are exempt.
fn named_users(write: &Write) -> impl Iterator<Item = (&str, WriteStatus)> {
    let user = (write.user.as_ref()).map(|user| (user.as_str(), WriteStatus::UserBlocked));
    let is_user = write.item.action.kind() == USER_KIND;
    let item = is_user.then(|| (write.item.id.as_str(), WriteStatus::ItemErased));
    (user.into_iter().chain(item)).filter(|_| write.origin.is_the_users())
}

fn refusal(write: &Write, erased: &HashSet<String>) -> Option<WriteStatus> {
    let (_, write_status) = named_users(write).find(|(user, _)| erased.contains(*user))?;
    Some(write_status)
}
