//! Tests of the Lua scripts, each on a Redis server of its own.

mod epochs;
mod items;
mod model;
mod random;

use std::time::Duration;

use like_core::{ActionName, Entry, Item, Version, Write};
use like_events::Id;
use like_runtime::Config;
use like_testkit::Redis;

use crate::{
    Attempt, Command, Contents, Held, Mode, Probe, RedisConnection, Store, StoreError, Topology,
};

/// A realistic epoch. It has more digits than Lua keeps when it prints a number.
const EPOCH: Version = 1_800_000_000_000_001;
/// The head of the outbox before the epoch's first write.
const START: Version = EPOCH - 1;
const HOUR: Duration = Duration::from_secs(3600);
/// An expiry that no test reaches, in milliseconds since 1970.
const NEVER: &str = "9000000000000";

/// One partition, with [`EPOCH`] installed and every item cold.
struct Partition {
    server: Redis,
    store: Store,
    redis: RedisConnection,
}

impl Partition {
    async fn open() -> Self {
        let server = Redis::start().await.unwrap();
        let toml = format!("redis_url = '{}'\n[kinds.post.actions.like]", server.url());
        let config = Config::parse(&toml, Default::default()).unwrap();
        let store = Topology::new(&config).unwrap().find(0).await.unwrap();
        let mut redis = store.at(EPOCH).connection().await.unwrap();
        let token = redis.token(0, 7).await.unwrap();
        assert!(redis.install(EPOCH, token).await.unwrap());
        Self {
            server,
            store,
            redis,
        }
    }

    /// Loads an item as the ledger had it at the start of the epoch.
    async fn load(&mut self, item: &Item, count: i64, lines: &[&str]) -> Option<i64> {
        let contents = Contents {
            item,
            count: Some(count),
            is_tally: is_tally(item),
            lines,
        };
        self.redis.load(START, &[contents]).await.unwrap()
    }

    async fn write(&mut self, writes: &[Write]) -> Result<Vec<Attempt>, StoreError> {
        let commands: Vec<_> = writes.iter().map(plain).collect();
        Ok(self.redis.write(&commands, 0, u32::MAX).await?.attempts)
    }

    async fn read(&mut self, item: &Item) -> Result<Held, StoreError> {
        let probe = Probe {
            item,
            user: None,
            members_up_to: 0,
        };
        Ok(self.redis.read(0, &[probe], HOUR).await?.readings[0])
    }

    /// The entries of the outbox after a version, with their times set to zero.
    async fn outbox(&mut self, after: Version) -> Vec<Entry> {
        let records = self.redis.outbox(after, 1000, Duration::ZERO).await;
        without_times(records.unwrap().into_iter().flat_map(|r| r.entries))
    }
}

fn without_times(entries: impl Iterator<Item = Entry>) -> Vec<Entry> {
    let without_time = |entry: Entry| {
        assert!(entry.at > 0);
        Entry { at: 0, ..entry }
    };
    entries.map(without_time).collect()
}

fn plain(write: &Write) -> Command<'_> {
    Command {
        write,
        rivals: &[],
        mode: Mode::Plain,
        stored: None,
    }
}

fn id(text: impl ToString) -> Id {
    text.to_string().parse().unwrap()
}

fn item(action: &str, number: u32) -> Item {
    Item {
        action: ActionName::parse(action).unwrap(),
        id: id(number),
    }
}

fn like(post: u32, user: u32) -> Write {
    Write::toggle(item("post.like", post), id(user), true)
}

fn is_tally(item: &Item) -> bool {
    item.action.action() == "view"
}
