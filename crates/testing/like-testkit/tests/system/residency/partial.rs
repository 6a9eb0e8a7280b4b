//! Sets of which Redis has only some members: those being filled, and those too large for it.

use std::{cell::Cell, time::Duration};

use futures_util::future::join_all;
use like_testkit::{Api, Installation, Proxy, Redis, Stores, eventually_eq, toggle};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use super::{keys, stock, stock_action};
use crate::crowd::answered;
use crate::likectl::likectl;
use crate::outages::{on_redis, statistic};
use crate::status::{refused, shows};
use crate::toggles::{dated, state, write, written};

/// A Redis of this size never gets all of a set of `TOO_MANY`.
const SMALL_REDIS: [&str; 2] = ["--maxmemory", "4mb"];
const TOO_MANY: u64 = 60_000;
const VOTES: &str = "[kinds.post.actions.up]\ngroup = 'vote'\n\
                     [kinds.post.actions.down]\ngroup = 'vote'";

/// Stores whose Postgres is reached through the proxy.
async fn behind_a_proxy(redis_url: String) -> (Proxy, Stores) {
    let postgres = Proxy::to(&Stores::shared().database_url).await.unwrap();
    let database_url = postgres.url();
    (
        postgres,
        Stores {
            redis_url,
            database_url,
            ..Stores::shared()
        },
    )
}

/// How many members Redis has of the item, such as `post.like:1`.
async fn members(redis: &Redis, item: &str) -> u64 {
    match keys(redis, &format!("*[0-9]:{item}")).await.first() {
        Some(set) => redis.command(&["SCARD", set]).await.unwrap(),
        None => 0,
    }
}

async fn no_removals_are_left(redis: &Redis) {
    eventually_eq(0, || async { keys(redis, "*:removals").await.len() }).await;
}

/// Whether the user has voted up and down on post 1, in one page.
async fn votes(api: &Api, user: u64) -> [bool; 2] {
    let page = answered(|| api.feed("post", &[1], user)).await;
    ["up", "down"].map(|action| page["items"][0]["active"][action] == true)
}

async fn vote(api: &Api, action: &str, user: u64, active: bool) -> Value {
    let write = toggle(&format!("post.{action}"), 1, user, active);
    api.write(write).await.ok()
}

#[tokio::test]
async fn a_large_set_is_used_while_it_is_filled_and_those_who_leave_stay_out() {
    const LIKERS: u64 = 45_000;
    let redis = Redis::start().await.unwrap();
    let (postgres, stores) = behind_a_proxy(redis.url()).await;
    let mut likes = Installation::on(stores).start().await;
    let api = likes.api(0);
    stock(&likes, 1..=1, LIKERS).await;
    // The ledger keeps the users who leave below, so each page of the load has them.
    likes.consumers[0].stop().await;

    // The second page follows this user, the 20,000th in the order of text.
    let page = postgres.hold_at("27999");
    assert_eq!(
        api.like("post", 1, 0).await.ok(),
        written(true, true, LIKERS + 1)
    );
    page.reached().await;
    assert!((1..LIKERS).contains(&members(&redis, "post.like:1").await));
    // One whom Redis has, one of the held page, one of a later page, and one who comes back.
    let mut count = LIKERS + 1;
    for user in [10, 40_001, 9999, 9998] {
        assert_eq!(api.state("post", 1, user).await.ok(), state(true, count));
        assert_eq!(
            api.like("post", 1, user).await.ok(),
            written(true, false, count)
        );
        count -= 1;
        for changed in [true, false] {
            assert_eq!(
                api.unlike("post", 1, user).await.ok(),
                written(false, changed, count)
            );
        }
        assert_eq!(api.state("post", 1, user).await.ok(), state(false, count));
    }
    count += 1;
    assert_eq!(
        api.like("post", 1, 9998).await.ok(),
        written(true, true, count)
    );

    drop(page);
    // A load that was held for too long begins again with a write.
    let filled = || async {
        answered(|| api.like("post", 1, 0)).await;
        members(&redis, "post.like:1").await
    };
    eventually_eq(count, filled).await;
    for (user, active) in [(10, false), (40_001, false), (9999, false), (9998, true)] {
        assert_eq!(api.state("post", 1, user).await.ok(), state(active, count));
    }
    assert!(statistic(&redis, "cmdstat_sadd:calls=").await > LIKERS / 5000);
    likes.start().await;
    api.settle().await;
    likectl(&likes, "verify").await.exits(0);
    no_removals_are_left(&redis).await;
}

#[tokio::test]
async fn a_set_too_large_for_redis_is_read_and_written_while_postgres_is_there() {
    let redis = Redis::start_with(&SMALL_REDIS).await.unwrap();
    let (mut postgres, stores) = behind_a_proxy(redis.url()).await;
    let likes = Installation::on(stores).start().await;
    let api = likes.api(0);
    stock(&likes, 1..=1, TOO_MANY).await;

    assert_eq!(
        api.like("post", 1, 0).await.ok(),
        written(true, true, TOO_MANY + 1)
    );
    assert_eq!(
        api.unlike("post", 1, 1).await.ok(),
        written(false, true, TOO_MANY)
    );
    assert_eq!(
        api.like("post", 1, 2).await.ok(),
        written(true, false, TOO_MANY)
    );
    api.settle().await;
    no_removals_are_left(&redis).await;
    for (user, active) in [(0, true), (1, false), (3, true)] {
        assert_eq!(
            api.state("post", 1, user).await.ok(),
            state(active, TOO_MANY)
        );
    }
    assert_eq!(members(&redis, "post.like:1").await, 2);
    assert_eq!(likes.post_count(1).await, Some(TOO_MANY as i64));
    likectl(&likes, "verify").await.exits(0);

    postgres.cut().await;
    refused(api.like("post", 1, 3).await, "Postgres is away");
    refused(api.state("post", 1, 3).await, "Postgres is away");
    assert_eq!(api.state("post", 1, 0).await.ok(), state(true, TOO_MANY));
    postgres.restore().await.unwrap();

    let set = keys(&redis, "*[0-9]:post.like:1").await.remove(0);
    redis.command::<()>(&["SREM", &set, "0"]).await.unwrap();
    shows(&api, json!({ "/settled": true, "/problems": [] })).await;
    likectl(&likes, "verify")
        .await
        .exits(1)
        .says("its set has 59999");
    assert_eq!(
        answered(|| api.like("post", 1, 0)).await,
        written(true, false, TOO_MANY)
    );
    likectl(&likes, "verify").await.exits(0);
}

#[tokio::test]
async fn a_write_whose_lookup_is_older_than_what_redis_has_let_go_is_looked_up_again() {
    // The first is let go with the removals, and the second with its item.
    for (user, active) in [(42_424, false), (424_242, true)] {
        let redis = Redis::start_with(&SMALL_REDIS).await.unwrap();
        let link = Proxy::to(&redis.url()).await.unwrap();
        let mut likes = on_redis(redis.url()).kinds(VOTES).start().await;
        let late = Stores {
            redis_url: link.url(),
            ..Stores::shared()
        };
        likes.add_api(&late).spawn().ready().await;
        let (api, late) = (likes.api(0), likes.api(1));
        stock_action(&likes, "post.up", 1..=1, 1..=TOO_MANY).await;

        // Redis now knows the script, so no call is sent twice.
        vote(&api, "up", 0, false).await;
        // The script gets the user as a MessagePack string: a byte with the length, then the text.
        let id = user.to_string();
        let name = [&[0xa0 + id.len() as u8][..], id.as_bytes()].concat();
        let first_try = link.hold_at(name.clone());
        let meanwhile = async {
            first_try.reached().await;
            let second_try = link.hold_at(name);
            drop(first_try);
            second_try.reached().await;
            let count = vote(&api, "up", user, active).await["count"].take();
            api.settle().await;
            no_removals_are_left(&redis).await;
            if active {
                // A damaged set is dropped, and installed anew, at its next write.
                let set = keys(&redis, "*[0-9]:post.up:1").await.remove(0);
                redis.command::<()>(&["DEL", &set]).await.unwrap();
                vote(&api, "up", 0, false).await;
            }
            count
        };
        let write = answered(|| late.write(toggle("post.up", 1, user, active)));
        let (again, count) = tokio::join!(write, meanwhile);
        assert_eq!(
            again,
            json!({ "active": active, "changed": false, "count": count })
        );
        // If its sender had given up on the held call, Redis gets that only now.
        tokio::time::sleep(Duration::from_millis(300)).await;
        let page = answered(|| api.feed("post", &[1], user)).await;
        assert_eq!(page["items"][0]["counts"]["up"], count);
    }
}

#[tokio::test]
async fn a_timed_write_is_not_superseded_by_one_that_waits_for_its_lookup_and_then_fails() {
    const USER: u64 = 987_654;
    let redis = Redis::start_with(&SMALL_REDIS).await.unwrap();
    let to_redis = Proxy::to(&redis.url()).await.unwrap();
    let (postgres, stores) = behind_a_proxy(to_redis.url()).await;
    let likes = Installation::on(stores).start().await;
    let api = likes.api(0);
    stock(&likes, 1..=1, TOO_MANY).await;
    for post in [1, 2] {
        api.like("post", post, 1).await.ok();
    }
    let lookups = || async {
        let metrics = api.get("/metrics").await.text;
        let series = "likes_cold_load_duration_seconds_count{size=\"small\"} ";
        let count = metrics.lines().find_map(|line| line.strip_prefix(series));
        count.unwrap().parse::<u64>().unwrap()
    };
    let (before, like) = (lookups().await, write("post", 1, USER, true));

    // A write to another item holds up the queue, so that the timed write's second try comes in one
    // batch with the other's first, and behind it.
    let first_lookup = postgres.hold_at(".snapshot(");
    let timed = api.write(dated(like.clone(), "2020-01-01T00:00:00Z".parse().unwrap()));
    let others = async {
        first_lookup.reached().await;
        let batch = to_redis.hold_at("123454321");
        let plain = async {
            batch.reached().await;
            let never = postgres.hold_at(".snapshot(");
            let release = async {
                tokio::time::sleep(Duration::from_millis(200)).await;
                drop(first_lookup);
                eventually_eq(true, || async { lookups().await > before }).await;
                drop(batch);
            };
            (tokio::join!(api.write(like), release).0, never)
        };
        tokio::join!(api.like("post", 2, 123_454_321), plain).1
    };
    let (timed, _) = tokio::join!(timed, others);
    assert!(timed.status == 503 || timed.ok()["active"] == true);
}

#[tokio::test]
async fn a_page_whose_lookup_is_overtaken_by_a_switch_shows_one_vote() {
    const USER: u64 = 987_654;
    let redis = Redis::start_with(&SMALL_REDIS).await.unwrap();
    let (link, late) = behind_a_proxy(redis.url()).await;
    let mut likes = on_redis(redis.url()).kinds(VOTES).start().await;
    likes.add_api(&late).spawn().ready().await;
    let (api, late) = (likes.api(0), likes.api(1));
    stock_action(&likes, "post.down", 1..=1, 1..=TOO_MANY).await;
    vote(&api, "up", USER, true).await;

    // Redis has said "up", and the ledger is yet to be asked about "down".
    let lookup = link.hold_at(".snapshot(");
    let switch = async {
        lookup.reached().await;
        vote(&api, "down", USER, true).await;
        api.settle().await;
        drop(lookup);
    };
    let (shown, ()) = tokio::join!(votes(&late, USER), switch);
    assert_eq!(shown, [false, true]);
}

#[tokio::test]
async fn random_votes_on_two_instances_stay_exact_on_sets_that_are_filled_or_never_whole() {
    const EACH: u64 = 55_000;
    for args in [&SMALL_REDIS[..], &[]] {
        let redis = Redis::start_with(args).await.unwrap();
        let setup = on_redis(redis.url())
            .kinds(VOTES)
            .setting("idle_after = '1s'");
        let likes = setup.apis(2).start().await;
        let apis = [likes.api(0), likes.api(1)];
        stock_action(&likes, "post.up", 1..=1, 1..=EACH).await;
        stock_action(&likes, "post.down", 1..=1, EACH + 1..=2 * EACH).await;
        let counts = Cell::new([EACH; 2]);

        // Each voter has a user of their own, who starts up, down or with no vote.
        let voters: Vec<_> = (1..=24).map(|n| n * EACH / 8).collect();
        let start = |user: &u64| [*user <= EACH, (EACH + 1..=2 * EACH).contains(user)];
        let mut states: Vec<[bool; 2]> = voters.iter().map(start).collect();
        for round in 0..2 {
            let voter = async |(user, state): (&u64, &mut [bool; 2])| {
                let mut random = StdRng::seed_from_u64(*user + round);
                for _ in 0..25 {
                    let (side, active) = (random.random_range(0..2), random.random_bool(0.6));
                    let api = &apis[random.random_range(0..2)];
                    let reply = vote(api, ["up", "down"][side], *user, active).await;
                    assert_eq!(reply["changed"], state[side] != active, "user {user}");
                    let before = *state;
                    state[1 - side] &= !active;
                    state[side] = active;
                    let moved =
                        |n: usize| counts.get()[n] + u64::from(state[n]) - u64::from(before[n]);
                    counts.set([moved(0), moved(1)]);
                    assert_eq!(votes(&apis[random.random_range(0..2)], *user).await, *state);
                }
            };
            join_all(voters.iter().zip(&mut states).map(voter)).await;
            let [up, down] = counts.get();
            let page = apis[0].feed("post", &[1], 0).await.ok();
            assert_eq!(
                page["items"][0]["counts"],
                json!({ "up": up, "down": down })
            );
            likectl(&likes, "verify").await.exits(0);
            let cold = json!({ "/settled": true, "/partitions/0/resident_items": 0 });
            shows(&apis[0], cold).await;
            assert_eq!(likes.ledger_rows("edges", "true").await, (up + down) as i64);
        }
    }
}

#[tokio::test]
async fn a_large_set_that_is_read_often_gets_a_filter_that_follows_writes() {
    const LIKERS: u64 = 4000;
    let redis = Redis::start().await.unwrap();
    let likes = on_redis(redis.url()).apis(2).start().await;
    let (reader, writer) = (likes.api(0), likes.api(1));
    stock(&likes, 1..=1, LIKERS).await;

    let probes = || statistic(&redis, "cmdstat_smismember:calls=");
    let stranger = Cell::new(LIKERS);
    let most_are_spared = || async {
        let before = probes().await;
        for _ in 0..100 {
            stranger.set(stranger.get() + 1);
            assert_eq!(
                reader.state("post", 1, stranger.get()).await.ok(),
                state(false, LIKERS)
            );
        }
        probes().await - before < 20
    };
    eventually_eq(true, most_are_spared).await;
    writer.like("post", 1, 0).await.ok();
    writer.unlike("post", 1, 1).await.ok();
    for (user, active) in [
        (0, true),
        (1, false),
        (2, true),
        (999, true),
        (LIKERS, true),
    ] {
        assert_eq!(
            reader.state("post", 1, user).await.ok(),
            state(active, LIKERS)
        );
    }
}
