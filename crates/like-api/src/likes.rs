//! Writes and reads of any items: each goes to its partition, and has a deadline.

use std::{sync::Arc, time::Duration};

use futures_util::future::{join_all, try_join_all};
use like_events::Id;
use like_log::{Item, Write};
use like_redis::{Outcome, Reading};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use crate::{batch::MAX_JOB, instance::Instance, partition::Partition, unavailable::Unavailable};

const DEADLINE: Duration = Duration::from_secs(4);
/// Leaves the query that follows a second of the deadline.
const CATCH_UP: Duration = Duration::from_secs(3);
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

    /// Applies writes, those to one item in order. Each has succeeded once it is safe.
    pub async fn write(&self, writes: Vec<Write>) -> Vec<Result<Outcome, Unavailable>> {
        let size = writes.len();
        let _room = match self.room(size) {
            Ok(room) => room,
            Err(why) => return vec![Err(why); size],
        };
        let write = async |partition: usize, writes: Vec<Write>| {
            let mut results = vec![Err(Unavailable::Timeout); writes.len()];
            match self.partitions[partition].serving() {
                Ok(serving) => drop(timeout(DEADLINE, serving.write(writes, &mut results)).await),
                Err(why) => results.fill(Err(why)),
            }
            results
        };
        if let Some(partition) = self.only_partition(&writes, |write| &write.item) {
            return write(partition, writes).await;
        }
        let jobs = self.split(writes, |write| &write.item).into_iter();
        let jobs = jobs.map(async |job| (job.places, write(job.partition, job.work).await));
        gather(join_all(jobs).await, size, Err(Unavailable::Timeout))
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
        if let Some(partition) = self.only_partition(&items, |item| item) {
            return read(partition, items).await;
        }
        let jobs = self.split(items, |item| item).into_iter();
        let jobs = jobs.map(async |job| {
            Ok::<_, Unavailable>((job.places, read(job.partition, job.work).await?))
        });
        Ok(gather(try_join_all(jobs).await?, size, Reading::default()))
    }

    /// Waits until the ledger has every write that was accepted before now: of one item's
    /// partition, or of all.
    pub async fn catch_up(&self, only: Option<&Item>) -> Result<(), Unavailable> {
        let _room = self.room(1)?;
        let partitions = match only {
            Some(item) => std::slice::from_ref(&self.partitions[self.partition_of(item)]),
            None => &self.partitions,
        };
        let waits = partitions.iter().map(async |partition| {
            let head = partition.serving()?.head().await?;
            self.instance.gate.reach(partition.id, head).await
        });
        let reached = timeout(CATCH_UP, try_join_all(waits)).await;
        reached.map_err(|_| Unavailable::Behind)?.map(drop)
    }

    fn room(&self, size: usize) -> Result<SemaphorePermit<'_>, Unavailable> {
        let room = self.capacity.try_acquire_many(size.min(CAPACITY) as u32);
        room.map_err(|_| Unavailable::Overloaded)
    }

    pub fn partition_of(&self, item: &Item) -> usize {
        item.partition(self.instance.config.partitions).into()
    }

    /// The partition of work that is one job as it stands.
    fn only_partition<T>(&self, work: &[T], item: impl Fn(&T) -> &Item) -> Option<usize> {
        let (first, rest) = work.split_first().filter(|_| work.len() <= MAX_JOB)?;
        let partition = self.partition_of(item(first));
        (rest
            .iter()
            .all(|other| self.partition_of(item(other)) == partition))
        .then_some(partition)
    }

    fn split<T>(&self, work: Vec<T>, item: impl Fn(&T) -> &Item) -> Vec<Job<T>> {
        let mut jobs: Vec<Job<T>> = Vec::new();
        let mut filling: Vec<Option<usize>> = vec![None; self.partitions.len()];
        for (place, part) in work.into_iter().enumerate() {
            let partition = self.partition_of(item(&part));
            let job = filling[partition].filter(|&job| jobs[job].work.len() < MAX_JOB);
            let job = job.unwrap_or_else(|| {
                jobs.push(Job {
                    partition,
                    places: Vec::new(),
                    work: Vec::new(),
                });
                jobs.len() - 1
            });
            filling[partition] = Some(job);
            jobs[job].places.push(place);
            jobs[job].work.push(part);
        }
        jobs
    }
}

fn gather<R: Clone>(jobs: Vec<(Vec<usize>, Vec<R>)>, size: usize, blank: R) -> Vec<R> {
    let mut results = vec![blank; size];
    for (place, result) in jobs
        .into_iter()
        .flat_map(|(places, results)| places.into_iter().zip(results))
    {
        results[place] = result;
    }
    results
}
