//! Writes and reads of any items: each goes to its partition, and has a deadline.

use std::{sync::Arc, time::Duration};

use futures_util::future::{join_all, try_join_all};
use like_events::Id;
use like_log::{Item, Version, Write};
use like_redis::{Outcome, Reading};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout, timeout_at},
};

use crate::{
    batch::{Guard, MAX_JOB, Order},
    instance::Instance,
    jobs::caps,
    partition::Partition,
    unavailable::Unavailable,
};

const DEADLINE: Duration = Duration::from_secs(4);
/// How many writes and item reads may be in flight at once.
const CAPACITY: usize = 250_000;

pub struct Likes {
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

impl Likes {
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
        while let Some(place) = caps::must_wait(&writes, &self.instance.config) {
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
        let write = async |partition: usize, orders, results: &mut [_]| match self.partitions
            [partition]
            .serving()
        {
            Ok(serving) => drop(timeout_at(until, serving.write(orders, until, results)).await),
            Err(why) => results.fill(Err(why)),
        };
        if let Some(partition) = self.only_partition(&orders, sets_of) {
            write(partition, orders, &mut results).await;
            return results;
        }
        let in_turn = async |jobs: &mut [Job<Order>]| {
            let mut done = Vec::with_capacity(jobs.len());
            for job in jobs {
                let mut results = vec![Err(Unavailable::Timeout); job.work.len()];
                write(job.partition, std::mem::take(&mut job.work), &mut results).await;
                done.push((std::mem::take(&mut job.places), results));
            }
            done
        };
        let mut jobs = self.split(orders, sets_of);
        jobs.sort_by_key(|job| job.partition);
        let partitions = jobs.chunk_by_mut(|a, b| a.partition == b.partition);
        let done = Box::pin(join_all(partitions.map(in_turn))).await;
        gather(done.into_iter().flatten(), results)
    }

    /// Reads each item's count and, with a user, whether that user's toggle is on.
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
        let jobs = self.split(items, |item| (item, 1)).into_iter();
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

    fn split<T>(&self, work: Vec<T>, sets: impl Fn(&T) -> (&Item, usize)) -> Vec<Job<T>> {
        let mut jobs: Vec<Job<T>> = Vec::new();
        // For each partition, the job that is being filled and the room left in it.
        let mut filling = vec![(0, 0); self.partitions.len()];
        for (place, part) in work.into_iter().enumerate() {
            let (item, size) = sets(&part);
            let partition = self.partition_of(item);
            let (job, room) = &mut filling[partition];
            if *room < size {
                (*job, *room) = (jobs.len(), MAX_JOB);
                jobs.push(Job {
                    partition,
                    places: Vec::new(),
                    work: Vec::new(),
                });
            }
            *room -= size;
            jobs[*job].places.push(place);
            jobs[*job].work.push(part);
        }
        jobs
    }
}

fn sets_of(order: &Order) -> (&Item, usize) {
    (&order.write.item, order.actions().len())
}

fn gather<R>(jobs: impl IntoIterator<Item = (Vec<usize>, Vec<R>)>, mut results: Vec<R>) -> Vec<R> {
    for (places, of_job) in jobs {
        for (place, result) in places.into_iter().zip(of_job) {
            results[place] = result;
        }
    }
    results
}
