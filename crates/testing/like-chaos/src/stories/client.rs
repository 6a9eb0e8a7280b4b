//! A seeded client of stories. It sends a write again until it is answered, as callers are told to.

use std::collections::VecDeque;

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, SecondsFormat, Utc};
use like_wire::{Tallied, Written};
use rand::{Rng, rngs::StdRng, seq::IndexedRandom};
use reqwest::{Method, RequestBuilder};
use serde_json::json;

use crate::{
    caller::{Caller, Exchange, Feed},
    history::{
        Time, USERS,
        stories::{Action, Answer, CAP, Deed, EVERYONE, Op, STORIES, Write},
    },
};

/// As with likes, a window slides over the stories, so that they are evicted and loaded again.
const WINDOW: u8 = 4;
const SLIDES_EVERY: Time = 400_000_000;
/// Keys and viewers follow the clock, so that clients of both instances race with the same ones.
const NEW_KEY_EVERY: Time = 40_000_000;
/// How far back a write's own time may be, in microseconds: beyond the last visit of the window.
const OLDEST: i64 = 20_000_000;

pub struct Client {
    pub caller: Caller,
    pub random: StdRng,
    /// The only client that saves for this user, so that it can keep close to the cap.
    own_user: u8,
    saved: VecDeque<u8>,
    unanswered: Option<(u8, Write)>,
}

impl Client {
    pub fn new(caller: Caller, random: StdRng, own_user: u8) -> Self {
        Self {
            caller,
            random,
            own_user,
            saved: VecDeque::new(),
            unanswered: None,
        }
    }

    /// Sends one request, and returns whether it was answered.
    pub async fn step(&mut self) -> bool {
        if self.random.random_bool(0.25) {
            let stories: Vec<_> = (0..WINDOW).map(|ahead| self.in_window(ahead)).collect();
            let user = self.random.random_range(EVERYONE);
            return look(&self.caller, &stories, user).await.is_some();
        }
        let (story, write) = self.unanswered.take().unwrap_or_else(|| self.choose());
        let answered = send(&self.caller, story, write).await;
        if !answered && write.action() != Action::Open {
            self.unanswered = Some((story, write));
        }
        answered
    }

    fn in_window(&self, ahead: u8) -> u8 {
        story_at(self.caller.recorder.now(), ahead.into())
    }

    fn choose(&mut self) -> (u8, Write) {
        let ahead = self.random.random_range(0..WINDOW);
        let story = self.in_window(ahead);
        let action = *(Action::ALL.choose(&mut self.random)).expect("there are actions");
        // Timed writes keep to few users, so that they meet.
        let at = Utc::now().timestamp_micros() - self.random.random_range(0..OLDEST);
        let (users, on, at) = match action {
            Action::Up | Action::Down => {
                (USERS - 2..EVERYONE.end, self.random.random_bool(0.8), None)
            }
            Action::Yes | Action::No => (0..2, true, Some(at)),
            Action::Pin => (0..2, self.random.random(), Some(at)),
            Action::Save => return self.save(),
            Action::View | Action::Share => return self.add_once(action),
            Action::Open => return (story, Write::Add { action, once: None }),
        };
        let user = self.random.random_range(users);
        (
            story,
            Write::Toggle {
                action,
                user,
                on,
                at,
            },
        )
    }

    /// At the cap it mostly drops the newest before it adds, and then nothing else may go.
    fn save(&mut self) -> (u8, Write) {
        let drops = self.saved.len() == CAP && self.random.random_bool(0.7);
        let story = match self.saved.pop_back_if(|_| drops) {
            Some(newest) => newest,
            None => {
                let others = (0..STORIES).filter(|story| !self.saved.contains(story));
                let story = *(Vec::from_iter(others).choose(&mut self.random))
                    .expect("there are more stories than the cap");
                if self.saved.len() == CAP {
                    self.saved.pop_front();
                }
                *self.saved.push_back_mut(story)
            }
        };
        let write = Write::Toggle {
            action: Action::Save,
            user: self.own_user,
            on: !drops,
            at: None,
        };
        (story, write)
    }

    /// Some are from long ago, before evictions and faults.
    fn add_once(&mut self, action: Action) -> (u8, Write) {
        let latest = self.caller.recorder.now() / NEW_KEY_EVERY;
        let back = if self.random.random_bool(0.3) { 500 } else { 3 };
        let once = latest.saturating_sub(self.random.random_range(0..back));
        let story = story_at(once * NEW_KEY_EVERY, once % Time::from(WINDOW));
        // No viewer is one of the users whom jobs name.
        let once = Some(once as u32 + u32::from(EVERYONE.end));
        (story, Write::Add { action, once })
    }
}

fn story_at(time: Time, ahead: u64) -> u8 {
    ((time / SLIDES_EVERY + ahead) % u64::from(STORIES)) as u8
}

fn request(caller: &Caller, story: u8, write: Write) -> RequestBuilder {
    let path = format!("/v1/items/story/{story}/{}", write.action());
    match write {
        Write::Toggle { user, on, at, .. } => {
            let method = if on { Method::PUT } else { Method::DELETE };
            let at = at.and_then(DateTime::from_timestamp_micros);
            let at =
                at.map(|at| format!("?at={}", at.to_rfc3339_opts(SecondsFormat::Micros, true)));
            (caller.api).request(method, &format!("{path}/{user}{}", at.unwrap_or_default()))
        }
        Write::Add { action, once } => {
            let request = caller.api.request(Method::POST, &path);
            match (action, once) {
                (_, None) => request,
                (Action::View, Some(user)) => request.json(&json!({ "user": user })),
                (_, Some(key)) => request.header("Idempotency-Key", key),
            }
        }
    }
}

async fn send(caller: &Caller, story: u8, write: Write) -> bool {
    let start = caller.recorder.now();
    let take_in = |status, body: &[u8]| match (status, write) {
        (409, _) => Ok(Answer::Barred),
        (200, Write::Toggle { on, at, .. }) => {
            let reply: Written = serde_json::from_slice(body)?;
            let may_lose = at.is_some() && !reply.changed;
            ensure!(
                reply.active == on || may_lose,
                "a write's reply has the opposite state"
            );
            Ok(Answer::Done(reply))
        }
        (200, Write::Add { .. }) => {
            let Tallied { changed, count } = serde_json::from_slice(body)?;
            Ok(Answer::Done(Written {
                active: true,
                changed,
                count,
            }))
        }
        _ => bail!("status {status}"),
    };
    let answer = match caller
        .exchange(request(caller, story, write), take_in)
        .await
    {
        Exchange::Unsent => return false,
        Exchange::Unsure => Answer::Unsure,
        Exchange::Answered(answer) => answer,
    };
    record(caller, start, [(story, Deed::Write(write, answer))]);
    answer != Answer::Unsure
}

/// Reads a feed page, and returns its entries if it was answered.
pub async fn look(caller: &Caller, stories: &[u8], user: u8) -> Option<Vec<Deed>> {
    let ids: Vec<_> = stories.iter().map(u8::to_string).collect();
    let path = format!("/v1/items/story?ids={}&user={user}", ids.join(","));
    let take_in = |status, body: &[u8]| -> Result<Vec<Deed>> {
        ensure!(status == 200, "status {status}");
        let Feed { items } = serde_json::from_slice(body)?;
        ensure!(
            items.iter().map(|item| item.id).eq(&ids),
            "not the items asked"
        );
        let mut deeds = Vec::new();
        for item in items {
            let (mut on, mut counts) = ([false; _], [0; _]);
            for action in Action::ALL {
                let (name, lacks) = (action.to_string(), "an entry lacks an action");
                counts[action as usize] = (*item.counts.get(&*name).context(lacks)?).into();
                on[action as usize] =
                    !action.is_tally() && *item.active.get(&*name).context(lacks)?;
            }
            deeds.push(Deed::Look { user, on, counts });
        }
        Ok(deeds)
    };
    let (http, start) = (
        caller.api.request(Method::GET, &path),
        caller.recorder.now(),
    );
    let deeds = caller.exchange(http, take_in).await.answer()?;
    record(caller, start, stories.iter().copied().zip(deeds.clone()));
    Some(deeds)
}

fn record(caller: &Caller, start: Time, deeds: impl IntoIterator<Item = (u8, Deed)>) {
    let (end, instance) = (caller.recorder.now(), Some(caller.instance));
    let op = |(story, deed)| Op {
        start,
        end,
        instance,
        story,
        deed,
    };
    (caller.recorder.history().stories.ops).extend(deeds.into_iter().map(op));
}
