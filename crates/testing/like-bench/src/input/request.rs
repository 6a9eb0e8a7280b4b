//! The requests that the generator can send, and their text in HTTP/1.1.

use std::fmt::{self, Display, Write};
use std::sync::Arc;

use serde::Deserialize;

use super::{Edge, Ids};

const POSTS: &str = "/v1/items/post";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Route {
    Like,
    LikeAt,
    Unlike,
    /// Removes the user's like, since the two actions are in one group.
    Dislike,
    Batch,
    /// A view that names no user.
    View,
    ViewOnce,
    RemarkLike,
    State,
    Page,
    Lookup,
    RemarkState,
    RemarkList,
    Likers,
    UserLikes,
    Totals,
    Ranking,
    DayRanking,
    EraseItem,
    Job,
    Status,
    Health,
}

impl Route {
    /// The state in which this route leaves an edge, if it writes one.
    pub fn writes(self) -> Option<bool> {
        use Route::*;
        match self {
            Like | LikeAt | Batch | View | ViewOnce | RemarkLike => Some(true),
            Unlike | Dislike => Some(false),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub route: Route,
    /// What it writes or reads. There is at least one, and its user is the caller.
    pub edges: Vec<Edge>,
    /// The time of a `LikeAt`, or the id of a `Job`.
    pub parameter: Option<Arc<str>>,
}

impl Request {
    pub fn new(route: Route, edges: impl Into<Vec<Edge>>) -> Self {
        Self {
            route,
            edges: edges.into(),
            parameter: None,
        }
    }

    /// The same items, all with this user.
    pub fn by(mut self, user: u32) -> Self {
        self.edges.iter_mut().for_each(|edge| edge.user = user);
        self
    }

    /// Writes the method and the path to `head`, and the body, if there is one, to `body`.
    pub fn write(&self, ids: Ids, head: &mut String, body: &mut String) -> fmt::Result {
        use Route::*;
        let [item, user] = [self.edges[0].item, self.edges[0].user].map(|id| ids.spell(id));
        let items = self.join(|edge, out| ids.spell(edge.item).fmt(out));
        let parameter = self.parameter.as_deref().unwrap_or_default();
        match self.route {
            Like => write!(head, "PUT {POSTS}/{item}/like/{user}"),
            LikeAt => write!(head, "PUT {POSTS}/{item}/like/{user}?at={parameter}"),
            Unlike => write!(head, "DELETE {POSTS}/{item}/like/{user}"),
            Dislike => write!(head, "PUT {POSTS}/{item}/dislike/{user}"),
            State => write!(head, "GET {POSTS}/{item}/like/{user}"),
            Batch => write!(head, "POST /v1/batch"),
            View | ViewOnce => write!(head, "POST {POSTS}/{item}/view"),
            RemarkLike => write!(head, "POST /likes"),
            Page => write!(head, "GET {POSTS}?user={user}&ids={items}"),
            Lookup => write!(head, "POST /v1/lookup"),
            RemarkState => write!(head, "GET /isLiked?bizType=post&bizId={item}"),
            RemarkList => write!(head, "GET /likes/list?bizType=post&bizIds={items}"),
            Likers => write!(head, "GET {POSTS}/{item}/like"),
            UserLikes => write!(head, "GET /v1/users/{user}/post/like"),
            Totals => write!(head, "GET /v1/users/{user}"),
            Ranking => write!(head, "GET /v1/rankings/post/like?limit=10"),
            DayRanking => write!(head, "GET /v1/rankings/post/like?limit=10&window=24h"),
            EraseItem => write!(head, "POST /v1/jobs"),
            Job => write!(head, "GET /v1/jobs/{parameter}"),
            Status => write!(head, "GET /v1/status"),
            Health => write!(head, "GET /healthz"),
        }?;
        head.push_str(" HTTP/1.1\r\n");
        match self.route {
            RemarkLike | RemarkState | RemarkList => write!(head, "user-info: {user}\r\n")?,
            View => head.push_str("content-length: 0\r\n"),
            _ => {}
        }
        self.write_body(ids, body)
    }

    fn write_body(&self, ids: Ids, out: &mut String) -> fmt::Result {
        use Route::*;
        let quote = if ids == Ids::Int { "" } else { "\"" };
        let id = |id| fmt::from_fn(move |out| write!(out, "{quote}{}{quote}", ids.spell(id)));
        let (item, user) = (id(self.edges[0].item), id(self.edges[0].user));
        let items =
            self.join(|edge, out| write!(out, r#"{{"kind":"post","id":{}}}"#, id(edge.item)));
        let likes = self.join(|edge, out| {
            out.write_str(r#"{"kind":"post","action":"like","active":true,"#)?;
            let (item, user) = (id(edge.item), id(edge.user));
            write!(out, r#""item":{item},"user":{user}}}"#)
        });
        const ERASURE: &str = r#""type":"erase_items","kind":"post""#;
        match self.route {
            Batch => write!(out, r#"{{"writes":[{likes}]}}"#),
            Lookup => write!(out, r#"{{"user":{user},"items":[{items}]}}"#),
            ViewOnce => write!(out, r#"{{"user":{user}}}"#),
            RemarkLike => write!(out, r#"{{"bizType":"post","liked":true,"bizId":{item}}}"#),
            EraseItem => write!(out, r#"{{{ERASURE},"items":[{item}]}}"#),
            _ => Ok(()),
        }
    }

    /// Shows each edge, with commas between them.
    fn join(&self, show: impl Fn(Edge, &mut fmt::Formatter) -> fmt::Result) -> impl Display {
        fmt::from_fn(move |out| {
            show(self.edges[0], out)?;
            let mut rest = self.edges[1..].iter();
            rest.try_for_each(|edge| out.write_char(',').and_then(|()| show(*edge, out)))
        })
    }
}
