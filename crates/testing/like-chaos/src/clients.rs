//! The seeded clients. Each keeps to one instance, so that a paused one holds up only its own.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tokio::{
    sync::{OwnedRwLockWriteGuard, RwLock},
    task::JoinSet,
    time::sleep,
};

use crate::{
    caller::{Caller, Request},
    history::{Edge, ITEMS, PARTITIONS, Time, USERS},
    large_sets, notes,
    plan::Plan,
    stories,
};

const ROAMING_PER_INSTANCE: usize = 8;
const LISTING_PER_INSTANCE: usize = 2;
const NOTE_CLIENTS: u64 = 4;
/// Most traffic goes to a window that slides over the items, so that those behind it go idle and
/// are evicted, and those ahead have to be loaded.
const WINDOW: u16 = 32;
const SLIDES_EVERY: Time = 15_000_000;
const LARGEST_BATCH: usize = 100;
const FEED: usize = 20;
const LONGEST_STEADY_PAUSE: Duration = Duration::from_millis(150);
/// Lists and totals are queries of Postgres, which would otherwise take most of the machine.
const SHORTEST_LIST_PAUSE: Duration = Duration::from_millis(50);
const AFTER_FAILURE: Duration = Duration::from_millis(40);

/// They stop when this is dropped.
pub struct Clients {
    _tasks: JoinSet<()>,
    turn: Arc<RwLock<()>>,
}

#[derive(Clone, Copy)]
enum Role {
    /// Writes to one item only, which shows whether its partition takes writes.
    Steady(u16),
    /// Reads lists. They wait for the ledger, so no writer is held up by them.
    Listing,
    Roaming,
}

struct Client {
    caller: Caller,
    random: StdRng,
    /// An item of each partition, which everybody fights over.
    hot: Vec<u16>,
    role: Role,
    /// Since a write failed, it writes only to hot items. Unsure writes all over would give the
    /// checker an excuse for any lost one.
    wary: bool,
}

impl Clients {
    pub fn start(callers: &[Caller; 2], seeds: &mut StdRng, plan: &Plan) -> Self {
        let pause = plan.pause;
        let (mut tasks, turn) = (JoinSet::new(), Arc::<RwLock<()>>::default());
        for caller in callers {
            let first_of = |partition| {
                (0..ITEMS).find(|&item| usize::from(caller.recorder.partition(item)) == partition)
            };
            let hot: Vec<_> = (0..PARTITIONS).filter_map(first_of).collect();
            let roles = (hot.iter().copied().map(Role::Steady))
                .chain([Role::Listing; LISTING_PER_INSTANCE])
                .chain([Role::Roaming; ROAMING_PER_INSTANCE]);
            for role in roles {
                let client = Client {
                    caller: caller.clone(),
                    random: StdRng::from_rng(seeds),
                    hot: hot.clone(),
                    role,
                    wary: false,
                };
                let pause = match role {
                    Role::Steady(_) => pause.min(LONGEST_STEADY_PAUSE),
                    Role::Listing => pause.max(SHORTEST_LIST_PAUSE),
                    Role::Roaming => pause,
                };
                tasks.spawn(client.run(turn.clone(), pause));
            }
        }
        for (user, caller) in (0..USERS)
            .zip(callers.iter().cycle())
            .filter(|_| plan.stories)
        {
            let mut client =
                stories::client::Client::new(caller.clone(), StdRng::from_rng(seeds), user);
            let (turn, pause) = (turn.clone(), pause.min(LONGEST_STEADY_PAUSE));
            tasks.spawn(async move {
                loop {
                    let answered = in_turn(&turn, client.step()).await;
                    sleep(rest(pause, answered, &mut client.random)).await;
                }
            });
        }
        for number in 0..NOTE_CLIENTS {
            let mut client = notes::Client::new(callers.clone(), StdRng::from_rng(seeds), number);
            let (turn, pause) = (turn.clone(), pause.max(SHORTEST_LIST_PAUSE));
            tasks.spawn(async move {
                loop {
                    let answered = in_turn(&turn, client.step()).await;
                    sleep(rest(pause, answered, &mut client.random)).await;
                }
            });
        }
        Self {
            _tasks: tasks,
            turn,
        }
    }

    /// Waits for the requests in flight, and lets no other start while the guard lives.
    pub async fn hold(&self) -> OwnedRwLockWriteGuard<()> {
        self.turn.clone().write_owned().await
    }
}

/// Waits while the clients are held, and then sends a request.
async fn in_turn(turn: &RwLock<()>, request: impl Future<Output = bool>) -> bool {
    let _turn = turn.read().await;
    request.await
}

fn rest(pause: Duration, answered: bool, random: &mut StdRng) -> Duration {
    let pause = if answered {
        pause
    } else {
        pause.max(AFTER_FAILURE)
    };
    pause.mul_f64(random.random_range(0.0..2.0))
}

impl Client {
    async fn run(mut self, turn: Arc<RwLock<()>>, pause: Duration) {
        loop {
            let turn = turn.read().await;
            let request = self.choose();
            let answered = self.caller.send(&request).await;
            drop(turn);
            if matches!(request, Request::Write(..) | Request::Batch(_)) {
                self.wary = !answered;
            }
            sleep(rest(pause, answered, &mut self.random)).await;
        }
    }

    fn choose(&mut self) -> Request {
        match self.role {
            Role::Steady(item) => return Request::Write(self.edge_of(item), self.random.random()),
            Role::Listing => return Request::Users(self.item()),
            Role::Roaming => {}
        }
        match self.random.random_range(0..100) {
            0..25 => Request::Read(self.edge()),
            25..45 => Request::Feed {
                user: self.random.random_range(0..USERS),
                items: self.distinct(FEED, Self::item),
            },
            _ if self.wary => {
                let item = self.hot_item();
                Request::Write(self.edge_of(item), self.random.random())
            }
            45..70 => Request::Write(self.edge(), self.random.random()),
            _ => {
                let size = self.random.random_range(2..=LARGEST_BATCH);
                let edges = self.distinct(size, Self::edge).into_iter();
                Request::Batch(edges.map(|edge| (edge, self.random.random())).collect())
            }
        }
    }

    fn distinct<T: PartialEq>(&mut self, draws: usize, draw: fn(&mut Self) -> T) -> Vec<T> {
        let mut drawn = Vec::new();
        for _ in 0..draws {
            let next = draw(self);
            if !drawn.contains(&next) {
                drawn.push(next);
            }
        }
        drawn
    }

    fn hot_item(&mut self) -> u16 {
        *self
            .hot
            .choose(&mut self.random)
            .expect("some partition has an item")
    }

    fn item(&mut self) -> u16 {
        match self.random.random_range(0..200) {
            0 => self.random.random_range(0..ITEMS),
            1..40 => self.hot_item(),
            40..80 if self.caller.recorder.favours_largest.load(Ordering::Relaxed) => {
                large_sets::LARGEST
            }
            _ => {
                let window = self.caller.recorder.now() / SLIDES_EVERY % Time::from(ITEMS);
                (window as u16 + self.random.random_range(0..WINDOW)) % ITEMS
            }
        }
    }

    fn edge(&mut self) -> Edge {
        let item = self.item();
        self.edge_of(item)
    }

    fn edge_of(&mut self, item: u16) -> Edge {
        Edge {
            item,
            user: self.random.random_range(0..USERS),
        }
    }
}
