//! How fast one end user may write, on this instance.

use std::{num::NonZero, time::Duration};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};
use hashlink::LruCache;
use like_events::Id;
use parking_lot::Mutex;

use crate::error::{ApiError, ApiResult};

/// Past this many, the user who has been quiet for longest is forgotten, and starts afresh.
const MAX_USERS: usize = 100_000;

pub struct WriteLimit {
    pub per_minute: NonZero<u32>,
    users: Mutex<LruCache<Id, DefaultDirectRateLimiter>>,
}

impl WriteLimit {
    /// A minute's writes may come at once; the allowance then returns evenly.
    pub fn new(per_minute: NonZero<u32>) -> Self {
        Self {
            per_minute,
            users: Mutex::new(LruCache::new(MAX_USERS)),
        }
    }

    /// Takes all of these writes from the user's allowance, or none.
    pub fn spend(&self, user: &Id, writes: usize) -> ApiResult<()> {
        let Some(writes) = NonZero::new(u32::try_from(writes).unwrap_or(u32::MAX)) else {
            return Ok(());
        };
        let limit = self.per_minute;
        let mut users = self.users.lock();
        let allowance = users.remove(user);
        let allowance = allowance.unwrap_or_else(|| RateLimiter::direct(Quota::per_minute(limit)));
        let (outcome, now) = (allowance.check_n(writes), allowance.clock().now());
        users.insert(user.clone(), allowance);
        drop(users);
        let cause = || format!("an end user may make {limit} writes a minute");
        match outcome {
            Ok(Ok(())) => Ok(()),
            Ok(Err(until)) => Err(ApiError::too_many_requests(
                cause(),
                until.wait_time_from(now),
            )),
            Err(_) => Err(ApiError::too_many_requests(
                format!("{}, so a batch of {writes} never fits; split it", cause()),
                Duration::from_secs(60),
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_is_forgotten_but_not_a_user_who_keeps_trying() {
        let limit = WriteLimit::new(NonZero::<u32>::MIN);
        let user = |number: usize| number.to_string().parse::<Id>().unwrap();
        limit.spend(&user(0), 1).unwrap();
        for number in 1..=MAX_USERS + 10 {
            limit.spend(&user(number), 1).unwrap();
            if number % 10_000 == 0 {
                limit.spend(&user(0), 1).unwrap_err();
            }
        }
        limit.spend(&user(0), 1).unwrap_err();
        assert_eq!(limit.users.lock().len(), MAX_USERS);
    }
}
