//! Writes and reads of any items: each goes to its partition, and has a deadline.

use std::{sync::Arc, time::Duration};

use foldhash::HashSet;
use futures_util::future::{join_all, try_join_all};
use like_core::{Item, Op, Version, Write};
use like_events::Id;
use like_redis::{Outcome, Reading};
use like_runtime::Config;
use tokio::{
    sync::{Notify, Semaphore, SemaphorePermit},
    time::{Instant, timeout, timeout_at},
};

use crate::{
    batch::{Guard, MAX_JOB, Order},
    instance::Instance,
    partition::Partition,
    unavailable::Unavailable,
};

const DEADLINE: Duration = Duration::from_secs(4);
/// How many writes and item reads may be in flight at once.
const CAPACITY: usize = 250_000;

pub struct Engine {
    pub instance: Arc<Instance>,
    partitions: Vec<Arc<Partition>>,
    capacity: Semaphore,
}

/// Some of a request's work, all of one partition, with the place of each part in the request.
struct Job<T> {
    partition: usize,
    places: Vec<usize>,
    work: Vec<T>,
}

impl std::ops::Deref for Engine {
    type Target = Instance;

    fn deref(&self) -> &Instance {
        &self.instance
    }
}

impl Engine {
    pub fn new(instance: Arc<Instance>) -> Self {
        Self {
            partitions: (0..instance.config.partitions)
                .map(Partition::new)
                .collect(),
            instance,
            capacity: Semaphore::new(CAPACITY),
        }
    }

    pub fn partitions(&self) -> &[Arc<Partition>] {
        &self.partitions
    }

    /// Whether every partition has been open at some time since the process started.
    pub fn has_started(&self) -> bool {
        self.partitions.iter().all(|one| one.has_served())
    }

    /// Why a write that arrives now should be refused before it is parsed.
    pub fn refuses_writes(&self) -> Option<Unavailable> {
        if self.instance.write_overload.is_on() {
            return Some(Unavailable::Overloaded);
        }
        let is_full = |partition: &Arc<Partition>| partition.serving().is_ok_and(|s| s.is_full());
        (self.partitions.iter().all(is_full)).then_some(Unavailable::Backlog)
    }

    pub fn refuses_reads(&self) -> Option<Unavailable> {
        (self.instance.read_overload.is_on()).then_some(Unavailable::Overloaded)
    }

    /// Applies writes, those to one item in order. Each has succeeded once it is safe.
    pub async fn write(&self, mut writes: Vec<Write>) -> Vec<Result<Outcome, Unavailable>> {
        let until = Instant::now() + DEADLINE;
        let mut results = Vec::new();
        while let Some(place) = must_wait(&writes, &self.instance.config) {
            let first = writes.drain(..place).collect();
            results.extend(Box::pin(self.write_until(first, None, until)).await);
        }
        let last = self.write_until(writes, None, until).await;
        if results.is_empty() {
            return last;
        }
        [results, last].concat()
    }

    /// The same, with nothing sent after `until`. With the partitions' positions at which a job
    /// listed the edges, a write to an edge that has been written since is superseded.
    pub async fn write_until(
        &self,
        writes: Vec<Write>,
        listed_at: Option<&[Version]>,
        until: Instant,
    ) -> Vec<Result<Outcome, Unavailable>> {
        let size = writes.len();
        let mut results = vec![Err(Unavailable::Timeout); size];
        let _room = match self.room(size) {
            Ok(room) => room,
            Err(why) => return vec![Err(why); size],
        };
        let order = |write: Write| {
            let positions = listed_at.filter(|_| write.is_toggle());
            let since = positions.map(|positions| positions[self.partition_of(&write.item)]);
            let mut order = Order::new(write, &self.instance.config);
            order.guard = since.map(|since| Guard::Listed { since });
            order
        };
        let orders: Vec<Order> = writes.into_iter().map(order).collect();
        if let Some(partition) = self.only_partition(&orders, sets_of) {
            self.write_job(partition, orders, until, None, &mut results)
                .await;
            return results;
        }
        // A partition's jobs reach Redis in order. Each waits only until the one before is applied,
        // so that they all wait for the broker's confirms together.
        let mut latest: Vec<Option<Arc<Notify>>> = vec![None; self.partitions.len()];
        // A user's later writes to an item's group need no sets or lookups beyond the first one's.
        let mut seen = HashSet::default();
        let size = |job: usize, _, order: &Order| {
            let is_first = (order.group_edge()).is_some_and(|edge| seen.insert((job, edge)));
            if is_first { order.actions().len() } else { 1 }
        };
        let mut jobs = Vec::new();
        for job in self.split(orders, |order| &order.write.item, size) {
            let applied = Arc::new(Notify::new());
            let previous = latest[job.partition].replace(applied.clone());
            jobs.push(async move {
                if let Some(previous) = previous {
                    previous.notified().await;
                }
                let mut results = vec![Err(Unavailable::Timeout); job.work.len()];
                self.write_job(job.partition, job.work, until, Some(&applied), &mut results)
                    .await;
                applied.notify_one();
                (job.places, results)
            });
        }
        gather(Box::pin(join_all(jobs)).await, results)
    }

    async fn write_job(
        &self,
        partition: usize,
        orders: Vec<Order>,
        until: Instant,
        applied: Option<&Arc<Notify>>,
        results: &mut [Result<Outcome, Unavailable>],
    ) {
        match self.partitions[partition].serving() {
            Ok(serving) => {
                drop(timeout_at(until, serving.write(orders, until, applied, results)).await)
            }
            Err(why) => results.fill(Err(why)),
        }
    }

    /// Reads each item's count and, with a user, whether that user's toggle is on. Adjacent
    /// actions of one item are read at one instant.
    pub async fn read(
        &self,
        items: Vec<Item>,
        user: Option<Id>,
    ) -> Result<Vec<Reading>, Unavailable> {
        let size = items.len();
        let _room = self.room(size)?;
        let read = async |partition: usize, items: Vec<Item>| {
            let serving = self.partitions[partition].serving()?;
            let readings = timeout(DEADLINE, serving.read(items, user.clone())).await;
            readings.unwrap_or(Err(Unavailable::Timeout))
        };
        if let Some(partition) = self.only_partition(&items, |item| (item, 1)) {
            return read(partition, items).await;
        }
        let sizes = read_sizes(&items);
        let jobs = self
            .split(items, |item| item, |_, place, _| sizes[place])
            .into_iter();
        let jobs = jobs.map(async |job| {
            Ok::<_, Unavailable>((job.places, read(job.partition, job.work).await?))
        });
        Ok(gather(
            try_join_all(jobs).await?,
            vec![Reading::default(); size],
        ))
    }

    pub fn room(&self, size: usize) -> Result<SemaphorePermit<'_>, Unavailable> {
        let room = self.capacity.try_acquire_many(size.min(CAPACITY) as u32);
        room.map_err(|_| Unavailable::Overloaded)
    }

    pub fn partition_of(&self, item: &Item) -> usize {
        item.partition(self.instance.config.partitions).into()
    }

    /// The partition of work that is one job as it stands. `sets` gives the item of a part, and how
    /// many sets it needs.
    fn only_partition<T>(&self, work: &[T], sets: impl Fn(&T) -> (&Item, usize)) -> Option<usize> {
        let partition = self.partition_of(sets(work.first()?).0);
        let mut size = 0;
        let fits = |(item, sets)| {
            size += sets;
            size <= MAX_JOB && self.partition_of(item) == partition
        };
        work.iter().map(sets).all(fits).then_some(partition)
    }

    /// `size` gives the room that a part needs, from the number of a job and the part's place. A
    /// part of size 0 joins the one before it.
    fn split<T>(
        &self,
        work: Vec<T>,
        item: impl Fn(&T) -> &Item,
        mut size: impl FnMut(usize, usize, &T) -> usize,
    ) -> Vec<Job<T>> {
        let mut jobs: Vec<Job<T>> = Vec::new();
        // For each partition, the job that is being filled and the room left in it.
        let mut filling = vec![(usize::MAX, 0); self.partitions.len()];
        for (place, part) in work.into_iter().enumerate() {
            let partition = self.partition_of(item(&part));
            let (job, room) = &mut filling[partition];
            let mut needed = size(*job, place, &part);
            if *room < needed {
                (*job, *room) = (jobs.len(), MAX_JOB);
                needed = size(*job, place, &part);
                jobs.push(Job {
                    partition,
                    places: Vec::new(),
                    work: Vec::new(),
                });
            }
            *room -= needed;
            jobs[*job].places.push(place);
            jobs[*job].work.push(part);
        }
        jobs
    }
}

fn sets_of(order: &Order) -> (&Item, usize) {
    (&order.write.item, order.actions().len())
}

/// An item's first action takes the room for all of them, which keeps them in one job.
fn read_sizes(items: &[Item]) -> Vec<usize> {
    let mut sizes = vec![0; items.len()];
    let mut start = 0;
    for (place, item) in items.iter().enumerate() {
        let first = &items[start];
        let is_same_item = item.id == first.id && item.action.kind() == first.action.kind();
        // A page may name one item twice in a row, and its first action then comes again.
        if !is_same_item || item.action == first.action || sizes[start] == MAX_JOB {
            start = place;
        }
        sizes[start] += 1;
    }
    sizes
}

fn gather<R>(jobs: impl IntoIterator<Item = (Vec<usize>, Vec<R>)>, mut results: Vec<R>) -> Vec<R> {
    for (places, of_job) in jobs {
        for (place, result) in places.into_iter().zip(of_job) {
            results[place] = result;
        }
    }
    results
}

/// The first of a request's writes that must wait for those before it: it adds to a capped action,
/// and one of them may make room for it, but be held up by a load.
fn must_wait(writes: &[Write], config: &Config) -> Option<usize> {
    if writes.len() < 2 {
        return None;
    }
    let mut making_room = HashSet::default();
    writes.iter().position(|write| {
        let Some(action) = config.action(&write.item.action) else {
            return false;
        };
        let is_capped = action.max_per_user.is_some();
        if is_capped && write.op == Op::On && making_room.contains(&write.user) {
            return true;
        }
        if (is_capped && write.op == Op::Off) || action.rivals.is_some() {
            making_room.insert(&write.user);
        }
        false
    })
}
