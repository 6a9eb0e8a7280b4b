//! Hands the relay the batches that this instance has just written, which saves it reading them
//! back from the outbox. They are only copies: the relay reads whatever it does not find here.

use like_core::Version;
use like_redis::Record;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// A relay that is further behind than this reads the outbox.
const MOST_WRITES: Version = 8000;

#[derive(Default)]
pub struct Handover {
    /// With no version missing between them.
    records: Mutex<Vec<Record>>,
    offered: Notify,
}

impl Handover {
    pub fn offer(&self, record: Record) {
        let mut records = self.records.lock();
        let follows = |last: &Record| last.last + 1 == record.first();
        let is_near = |first: &Record| record.last - first.first() < MOST_WRITES;
        if !(records.last().is_some_and(follows) && records.first().is_some_and(is_near)) {
            records.clear();
        }
        records.push(record);
        self.offered.notify_one();
    }

    /// Waits for records after a version. `None` if they do not start right after it.
    pub async fn after(&self, version: Version) -> Option<Vec<Record>> {
        loop {
            let mut records = std::mem::take(&mut *self.records.lock());
            records.retain(|record| record.last > version);
            match records.first() {
                Some(record) => return (record.first() == version + 1).then_some(records),
                None => self.offered.notified().await,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use like_core::{ActionName, Entry, Item, Op, Write};

    use super::*;

    /// The last version of each record that is handed over. The outer `None` is a wait.
    fn after(version: Version, offers: &[(Version, Version)]) -> Option<Option<Vec<Version>>> {
        let item = Item {
            action: ActionName::new("post", "view"),
            id: "1".parse().unwrap(),
        };
        let entry = Entry {
            write: Write::new(item, None, Op::Reset),
            changed: false,
            count: 0,
            at: 0,
        };
        let handover = Handover::default();
        for &(first, last) in offers {
            let entries = vec![entry.clone(); (last + 1 - first) as usize];
            handover.offer(Record { last, entries });
        }
        let records = handover.after(version).now_or_never()?;
        Some(records.map(|records| records.iter().map(|record| record.last).collect()))
    }

    #[test]
    fn only_what_follows_without_a_gap_is_handed_over() {
        assert_eq!(after(2, &[(1, 2), (3, 5), (6, 6)]), Some(Some(vec![5, 6])));
        assert_eq!(after(6, &[(3, 5), (6, 6)]), None);
        assert_eq!(after(1, &[(3, 5)]), Some(None));
        assert_eq!(after(2, &[(3, 5), (7, 7)]), Some(None));
        assert_eq!(after(0, &[(1, MOST_WRITES), (8001, 8001)]), Some(None));
    }
}
