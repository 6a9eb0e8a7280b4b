//! Seeded runs of random writes, loads, evictions and blocks, each checked against the model.

use std::collections::BTreeSet;

use like_core::{ActionName, Item, Op, Origin, Request, Version, Write};
use rand::{
    Rng, SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, IteratorRandom},
};

use super::{
    HOUR, NEVER, Partition, START, id, is_tally, item,
    model::{ItemState, Items, Model, group_of},
    plain, without_times,
};
use crate::{Attempt, BlockList, Command, Contents, Mode, Probe, StoreError, StoredEdge};

const STEPS: usize = 500;
const USERS: std::ops::RangeInclusive<u32> = 1..=8;
const ACTIONS: [&str; 5] = [
    "post.like",
    "post.up",
    "post.down",
    "post.view",
    "user.follow",
];

struct Run {
    random: StdRng,
    partition: Partition,
    model: Model,
    /// The items after each batch. The ledger is always at one of these versions.
    history: Vec<(Version, Items)>,
    /// The ledger's place in `history`.
    ledger: usize,
    /// The last version that Redis has evicted, as of the last read.
    evicted: Version,
    block_list_version: i64,
    /// The kinds of answer that have occurred.
    seen: BTreeSet<String>,
}

#[tokio::test]
async fn the_scripts_agree_with_the_model() {
    check_seeds([1, 2, 3], false).await;
}

#[tokio::test]
async fn the_scripts_agree_with_the_model_when_there_is_an_item_filter() {
    check_seeds([4, 5, 6], true).await;
}

async fn check_seeds(seeds: [u64; 3], has_item_filter: bool) {
    let mut seen = BTreeSet::new();
    for seed in seeds {
        println!("seed {seed}");
        let mut run = Run::start(seed, has_item_filter).await;
        for _ in 0..STEPS {
            run.step().await;
        }
        seen.extend(run.seen);
    }
    // Five final answers, cold, conflict, and a stale load.
    assert_eq!(seen.len(), 8, "the runs only met {seen:?}");
}

impl Run {
    async fn start(seed: u64, has_item_filter: bool) -> Self {
        let (mut random, mut model) = (StdRng::seed_from_u64(seed), Model::default());
        let mut partition = Partition::open().await;
        for action in ACTIONS {
            let members = USERS.filter(|_| random.random_bool(0.6));
            let members: BTreeSet<_> = members.map(|user| user.to_string()).collect();
            let count = members.len() as i64;
            (model.items).insert(item(action, 1), ItemState { count, members });
            model.items.insert(item(action, 2), ItemState::default());
        }
        if has_item_filter {
            let counted = ACTIONS.map(|action| item(action, 1));
            let mut filter = partition.redis.begin_item_filter(4096, seed).await.unwrap();
            for item in &counted {
                filter.add(&item.action, item.id.as_str());
            }
            partition.redis.finish_item_filter(filter).await.unwrap();
            model.item_filter = Some(counted.into());
        }
        Self {
            random,
            partition,
            history: vec![(START, model.items.clone())],
            model,
            ledger: 0,
            evicted: START,
            block_list_version: 0,
            seen: BTreeSet::new(),
        }
    }

    async fn step(&mut self) {
        let head = self.model.head();
        match self.random.random_range(0..20) {
            0..10 => self.write().await,
            10..15 => self.load().await,
            15..17 => self.evict().await,
            17..19 => self.advance_ledger().await,
            _ => self.block_users().await,
        }
        let appended = self.partition.outbox(head).await;
        assert_eq!(appended, self.model.outbox_after(head));
        self.read(head).await;
    }

    fn some_items(&mut self, amount: usize) -> Vec<Item> {
        (self.model.items.keys().cloned()).choose_multiple(&mut self.random, amount)
    }

    /// What a query of the ledger returned. It may have run a little while ago.
    fn ledger_snapshot(&mut self) -> (Version, Items) {
        let age = *[0, 0, 0, 1, 4].choose(&mut self.random).unwrap();
        self.history[self.ledger.saturating_sub(age)].clone()
    }

    fn random_write(&mut self) -> Write {
        let item = self.some_items(1).remove(0);
        let random = &mut self.random;
        let user = id(random.random_range(USERS));
        let request = Request::new(&[random.random_range(0..3)], Some(&user), 3_600_000);
        let op = match (is_tally(&item), random.random_range(0..12)) {
            (false, 0..7) => Op::On,
            (false, _) => Op::Off,
            (true, 0) => Op::Raise(random.random_range(0..20)),
            (true, 1) => Op::Forget,
            (true, 2) => Op::Reset,
            (true, _) => Op::Add {
                once_per: 3_600_000 * random.random_range(0..2),
                request: random.random::<bool>().then_some(request),
            },
        };
        let is_anonymous = matches!(op, Op::Raise(_) | Op::Reset);
        let origins = [Origin::User, Origin::User, Origin::Import, Origin::Restore];
        Write {
            origin: *origins.choose(random).unwrap(),
            despite_suspension: op == Op::Off && random.random(),
            ..Write::new(item, (!is_anonymous).then_some(user), op)
        }
    }

    async fn write(&mut self) {
        let size = self.random.random_range(1..12);
        let writes: Vec<_> = (0..size).map(|_| self.random_write()).collect();
        let votes = ["up", "down"].map(|action| ActionName::new("post", action));
        let mut commands: Vec<_> = writes.iter().map(plain).collect();
        for command in commands.iter_mut().filter(|c| c.write.is_toggle()) {
            let modes = [Mode::Plain, Mode::Plain, Mode::Conditional, Mode::ReadOnly];
            command.mode = *modes.choose(&mut self.random).unwrap();
            if votes.contains(&command.write.item.action) {
                command.rivals = &votes;
            }
        }
        let stored: Vec<_> = commands.iter().map(|c| self.maybe_look_up(c)).collect();
        for (command, stored) in commands.iter_mut().zip(&stored) {
            command.stored = stored.as_ref();
        }
        let since = START.max(self.model.head() - self.random.random_range(0..30));

        let redis = &mut self.partition.redis;
        let written = redis.write(&commands, since, u32::MAX).await.unwrap();
        (self.model).check_writes(&commands, &written.attempts, since, self.evicted);
        assert_eq!(written.head, self.model.head());
        self.history.push((written.head, self.model.items.clone()));
        (self.seen).extend(written.attempts.iter().map(|attempt| match attempt {
            Attempt::Done(outcome) => format!("{:?}", outcome.write_status),
            retry => format!("{retry:?}"),
        }));
    }

    fn maybe_look_up(&mut self, command: &Command<'_>) -> Option<StoredEdge> {
        let (position, items) = self.ledger_snapshot();
        let is_member = |item| items[item].members.contains(command.write.user_text());
        let group = group_of(command);
        let active = group.iter().map(is_member).collect();
        (command.write.is_toggle() && self.random.random_bool(0.7))
            .then_some(StoredEdge { position, active })
    }

    /// Loads a few items: all keys of a tally, and some members of a toggle.
    async fn load(&mut self) {
        let (items, (position, ledger)) = (self.some_items(3), self.ledger_snapshot());
        let share = *[0.0, 0.4, 1.0].choose(&mut self.random).unwrap();
        let mut pick = |item: &Item| {
            let members = ledger[item].members.iter().cloned();
            Vec::from_iter(members.filter(|_| is_tally(item) || self.random.random_bool(share)))
        };
        let members: Vec<_> = items.iter().map(&mut pick).collect();
        let lines: Vec<Vec<&str>> = (items.iter().zip(&members))
            .map(|(item, members)| match is_tally(item) {
                true => members
                    .iter()
                    .flat_map(|key| [NEVER, key.as_str()])
                    .collect(),
                false => members.iter().map(String::as_str).collect(),
            })
            .collect();
        let contents: Vec<_> = (items.iter().zip(&lines))
            .map(|(item, lines)| Contents {
                item,
                count: Some(ledger[item].count),
                is_tally: is_tally(item),
                lines,
            })
            .collect();

        let result = self.partition.redis.load(position, &contents).await;
        if position < self.evicted {
            assert!(matches!(result, Err(StoreError::Stale)), "{result:?}");
            self.seen.insert("stale".into());
            return;
        }
        result.unwrap();
        for (item, members) in items.iter().zip(&members) {
            self.model.load(item, members);
        }
    }

    async fn evict(&mut self) {
        let (items, position) = (self.some_items(4), self.history[self.ledger].0);
        let redis = &mut self.partition.redis;
        let chosen = Vec::from_iter(&items);
        redis.evict_items(&chosen, position).await.unwrap();
        (self.model.loaded)
            .retain(|item, loaded| !items.contains(item) || loaded.written > position);
    }

    /// Moves the ledger on, and drops tombstones that it no longer needs.
    async fn advance_ledger(&mut self) {
        self.ledger = self.random.random_range(self.ledger..self.history.len());
        let (position, tombstones) = (self.history[self.ledger].0, self.ledger_snapshot().0);
        let redis = &mut self.partition.redis;
        redis.advance(position, 0, tombstones).await.unwrap();
    }

    async fn block_users(&mut self) {
        let mut pick = |share| {
            let users = USERS.filter(|_| self.random.random_bool(share));
            users.map(|user| user.to_string()).collect::<BTreeSet<_>>()
        };
        (self.model.suspended, self.model.erased) = (pick(0.15), pick(0.1));
        let users = BlockList {
            erased: self.model.erased.iter().map(String::as_str).collect(),
            suspended: self.model.suspended.iter().map(String::as_str).collect(),
        };
        self.block_list_version += 1;
        let (redis, version) = (&mut self.partition.redis, self.block_list_version);
        redis.replace_block_list(version, &users).await.unwrap();
    }

    /// Reads every item three times: without a user, and for two users.
    async fn read(&mut self, known_head: Version) {
        let [first, second] = [(); 2].map(|()| id(self.random.random_range(USERS)));
        let (model, mut probes) = (&self.model, Vec::new());
        for user in [Some(&first), None, Some(&second)] {
            probes.extend(model.items.keys().map(|item| Probe {
                item,
                user,
                members_up_to: 4,
            }));
        }
        let redis = &mut self.partition.redis;
        let read = redis.read(known_head, &probes, HOUR).await.unwrap();

        assert_eq!(read.readings.len(), probes.len());
        for (probe, reading) in probes.iter().zip(&read.readings) {
            let allowed = model.readings(probe.item, probe.user);
            assert!(allowed.contains(reading), "{probe:?} gave {reading:?}");
        }
        for (item, state) in &model.items {
            let listed = read.members.iter().find(|(listed, _)| *listed == item);
            let listed = listed.map(|(_, members)| members.lines().map(String::from).collect());
            let is_whole = model.loaded.contains_key(item) && !model.is_partial(item);
            let expected = match is_tally(item) {
                true => (is_whole && state.count > 0).then(BTreeSet::new),
                false => {
                    (is_whole && (1..=4).contains(&state.count)).then(|| state.members.clone())
                }
            };
            assert_eq!(listed, expected, "{item:?}");
        }
        let tail = read.tail.unwrap().into_iter().flat_map(|r| r.entries);
        assert_eq!(without_times(tail), model.outbox_after(known_head));
        assert_eq!(read.head, model.head());
        assert!((self.evicted..=self.history[self.ledger].0).contains(&read.evicted));
        self.evicted = read.evicted;
    }
}
