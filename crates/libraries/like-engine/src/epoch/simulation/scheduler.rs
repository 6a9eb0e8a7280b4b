//! Runs the model's loops one step at a time, in simulated time.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    future::poll_fn,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, Waker},
};

use rand::Rng;

use super::{INSTANCES, faults, history::History, instance, world::World};

pub type Millis = u64;
pub type Task = Pin<Box<dyn Future<Output = ()>>>;

/// A task's hold on the world.
#[derive(Clone)]
pub struct Sim(Rc<RefCell<World>>);

impl Sim {
    /// One atomic step.
    pub fn with<T>(&self, step: impl FnOnce(&mut World) -> T) -> T {
        step(&mut self.0.borrow_mut())
    }

    pub async fn sleep(&self, time: Millis) {
        self.with(|world| world.wake_at = world.now + time);
        let mut slept = false;
        poll_fn(|_| {
            if std::mem::replace(&mut slept, true) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }

    /// The time that a step takes: mostly little, and now and then longer than any lease.
    pub async fn lag(&self) {
        let time = self.with(|world| {
            let longest = if world.mishap(0.005) { 2500 } else { 8 };
            world.random.random_range(1..longest)
        });
        self.sleep(time).await;
    }

    /// A call to a store. One that fails may have had its effect, or may have it later.
    pub async fn call<T>(
        &self,
        effect: impl FnOnce(&mut World) -> Option<T> + 'static,
    ) -> Option<T> {
        self.lag().await;
        let reply = self.with(|world| {
            if !world.mishap(0.01) {
                return effect(world);
            }
            match world.random.random_range(0..3) {
                0 => drop(effect(world)),
                1 => world.later(|world| drop(effect(world))),
                _ => {}
            }
            None
        });
        self.lag().await;
        reply
    }
}

pub struct Scheduler {
    sim: Sim,
    /// By when each is due, then by its number, with the instance that it belongs to.
    tasks: BTreeMap<(Millis, usize), (Option<usize>, Task)>,
    spawned: usize,
}

impl Scheduler {
    pub fn new(world: World) -> Self {
        let sim = Sim(Rc::new(RefCell::new(world)));
        let mut scheduler = Self {
            sim: sim.clone(),
            tasks: BTreeMap::new(),
            spawned: 0,
        };
        scheduler.spawn(None, Box::pin(faults::strike(sim.clone())));
        scheduler.spawn(None, Box::pin(super::world::run_stores(sim)));
        (0..INSTANCES).for_each(|id| scheduler.start_instance(id));
        scheduler
    }

    fn spawn(&mut self, owner: Option<usize>, task: Task) {
        self.spawned += 1;
        let now = self.sim.with(|world| world.now);
        self.tasks.insert((now, self.spawned), (owner, task));
    }

    fn start_instance(&mut self, id: usize) {
        self.tasks.retain(|_, (owner, _)| *owner != Some(id));
        for task in instance::start(&self.sim, id) {
            self.spawn(Some(id), task);
        }
    }

    pub fn run_until(&mut self, end: Millis, done: impl Fn(&World) -> bool) {
        while !self.sim.with(|world| world.now >= end || done(world)) {
            let ((due, number), (owner, mut task)) = self.tasks.pop_first().unwrap();
            let paused = self.sim.with(|world| {
                world.now = due;
                world.wake_at = owner.map_or(0, |id| world.hosts[id].paused_until);
                world.wake_at > due
            });
            if paused
                || task
                    .as_mut()
                    .poll(&mut Context::from_waker(Waker::noop()))
                    .is_pending()
            {
                let due = self.sim.with(|world| world.wake_at);
                self.tasks.insert((due, number), (owner, task));
            }
            if let Some(id) = self.sim.with(|world| world.killed.take()) {
                self.start_instance(id);
            }
        }
    }

    pub fn finish(self) -> History {
        self.sim.with(World::conclude)
    }
}
