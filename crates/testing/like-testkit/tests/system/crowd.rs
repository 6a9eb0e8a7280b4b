//! Callers who go on liking through a fault, and know the one right answer to each request.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use like_testkit::{Api, Installation, PATIENCE, Reply, Subscriber, eventually_eq};
use serde_json::json;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{MissedTickBehavior, interval, timeout};

use crate::status::shows;
use crate::toggles::state;

/// Leaves the cores to the tests that run beside this one.
const PACE: Duration = Duration::from_millis(100);

/// Each post is liked by user 1, 2, 3 and so on, the next only once the last is acknowledged. So
/// every reply is either a 503 or shows exactly that many likes.
pub struct Crowd {
    callers: Vec<Caller>,
    stop: watch::Sender<bool>,
}

struct Caller {
    post: i64,
    acknowledged: watch::Receiver<u64>,
    task: JoinHandle<()>,
}

/// How many likes each post has.
pub struct Liked(BTreeMap<String, u64>);

impl Crowd {
    /// Likes posts 1 to 8 through every instance. Returns once it is under way.
    pub async fn on(likes: &Installation) -> Self {
        let apis: Vec<_> = likes.apis.iter().map(|api| api.api()).collect();
        Self::through(&apis, 1..=8).await
    }

    pub async fn through(apis: &[Api], posts: RangeInclusive<i64>) -> Self {
        let stop = watch::Sender::new(false);
        let caller = |post| {
            let (progress, acknowledged) = watch::channel(0);
            let task = tokio::spawn(call(apis.to_vec(), post, progress, stop.subscribe()));
            Caller {
                post,
                acknowledged,
                task,
            }
        };
        let callers = posts.map(caller).collect();
        let mut crowd = Self { callers, stop };
        crowd.gets_on().await;
        crowd
    }

    /// Waits until every post has taken a like that was sent after now.
    pub async fn gets_on(&mut self) {
        let goal = |caller: &Caller| *caller.acknowledged.borrow() + 2;
        let goals: Vec<u64> = self.callers.iter().map(goal).collect();
        for (caller, goal) in self.callers.iter_mut().zip(goals) {
            let reached = timeout(PATIENCE, caller.acknowledged.wait_for(|&n| n >= goal)).await;
            let reached = reached.unwrap_or_else(|_| panic!("post {} takes no like", caller.post));
            reached.expect("a caller got a wrong answer");
        }
    }

    /// Waits for writes to work, stops, and expects every instance and the column to have each
    /// acknowledged like and no other.
    pub async fn finish(mut self, likes: &Installation) -> Liked {
        self.gets_on().await;
        self.stop.send_replace(true);
        let mut counts = BTreeMap::new();
        for caller in self.callers {
            let ended = timeout(PATIENCE, caller.task).await.unwrap();
            ended.expect("a caller got a wrong answer");
            let count = *caller.acknowledged.borrow();
            for api in &likes.apis {
                let api = api.api();
                let read = answered(|| api.state("post", caller.post, count)).await;
                assert_eq!(read, state(true, count));
            }
            eventually_eq(Some(count.cast_signed()), || likes.post_count(caller.post)).await;
            let edges = format!(
                "SELECT count(*) FROM {}.edges WHERE item = '{}'",
                likes.namespace, caller.post
            );
            assert_eq!(likes.number(&edges).await, Some(count.cast_signed()));
            counts.insert(caller.post.to_string(), count);
        }
        shows(&likes.api(0), json!({ "/healthy": true })).await;
        Liked(counts)
    }
}

impl Liked {
    /// Expects a `.changed` event for each like, and the last `.count` of each post.
    pub async fn reaches(&self, subscriber: &Subscriber) {
        eventually_eq(self.0.clone(), || async { subscriber.counts("post.like") }).await;
        let unheard = || async {
            let changes = subscriber.changes("post.like");
            let heard: BTreeSet<_> = (changes.iter())
                .map(|change| (change["item"].as_str(), change["count"].as_u64()))
                .collect();
            let likes = self.0.iter();
            likes
                .flat_map(|(post, &count)| (1..=count).map(move |user| (post.as_str(), user)))
                .filter(|&(post, user)| !heard.contains(&(Some(post), Some(user))))
                .collect::<Vec<_>>()
        };
        eventually_eq(Vec::new(), unheard).await;
    }
}

/// Sends a request again while it gets 503, as callers are told to. Any other reply must be a 200.
pub async fn answered<F: Future<Output = Reply>>(request: impl Fn() -> F) -> serde_json::Value {
    like_testkit::eventually("an answer other than 503", || async {
        Some(request().await).filter(|reply| reply.status != 503)
    })
    .await
    .ok()
}

async fn call(
    apis: Vec<Api>,
    post: i64,
    progress: watch::Sender<u64>,
    stop: watch::Receiver<bool>,
) {
    let mut pace = interval(PACE);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut user = 1;
    for turn in 0.. {
        pace.tick().await;
        let written = apis[turn % apis.len()].like("post", post, user).await;
        if written.status == 503 {
            written.problem(503);
            continue;
        }
        assert_eq!(written.ok()["count"], user, "post {post}");
        let read = apis[(turn + 1) % apis.len()]
            .state("post", post, user)
            .await;
        if read.status != 503 {
            assert_eq!(read.ok(), state(true, user), "post {post}");
        }
        progress.send_replace(user);
        if *stop.borrow() {
            return;
        }
        user += 1;
    }
}
