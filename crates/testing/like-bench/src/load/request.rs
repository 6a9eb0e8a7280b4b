//! The requests that the generator can send, and their bytes.

use std::sync::Arc;

use super::Ids;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    pub item: u32,
    pub user: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum List {
    /// Of this item.
    Likers(u32),
    /// The user's own.
    Likes,
    Totals,
    /// The top ten of all time.
    Ranking,
    /// The top ten of the last 24 hours.
    DayRanking,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Like(Edge),
    LikeAt {
        edge: Edge,
        at: Arc<str>,
    },
    Unlike(Edge),
    State(Edge),
    Batch(Vec<Edge>),
    Page {
        items: Vec<u32>,
        user: u32,
    },
    Lookup {
        items: Vec<u32>,
        user: u32,
    },
    /// The edge's user is sent only if it is `named`.
    View {
        edge: Edge,
        named: bool,
    },
    Vote {
        edge: Edge,
        action: &'static str,
    },
    RemarkLike(Edge),
    RemarkState(Edge),
    RemarkList {
        items: Vec<u32>,
        user: u32,
    },
    List {
        list: List,
        user: u32,
    },
    /// Starts the job that erases this item.
    Erase(u32),
    Job(Arc<str>),
    Status,
    Health,
}

impl Request {
    /// What it writes, unless it is a batch.
    pub fn edge(&self) -> Option<Edge> {
        match self {
            Self::Like(edge)
            | Self::LikeAt { edge, .. }
            | Self::Unlike(edge)
            | Self::View { edge, .. }
            | Self::Vote { edge, .. }
            | Self::RemarkLike(edge) => Some(*edge),
            _ => None,
        }
    }

    /// On whose behalf it is sent. A batch's is its first write's.
    pub(super) fn user(&self) -> Option<u32> {
        match self {
            Self::State(edge) | Self::RemarkState(edge) => Some(edge.user),
            Self::Batch(edges) => edges.first().map(|edge| edge.user),
            Self::Page { user, .. }
            | Self::Lookup { user, .. }
            | Self::RemarkList { user, .. }
            | Self::List { user, .. } => Some(*user),
            _ => self.edge().map(|edge| edge.user),
        }
    }

    /// The status of a good reply.
    pub(super) fn success(&self) -> u16 {
        match self {
            Self::Erase(_) => 202,
            _ => 200,
        }
    }

    pub(super) fn write_method_and_path(&self, out: &mut Text) {
        match self {
            Self::Like(edge) => out.put("PUT").toggle(*edge, "like"),
            Self::LikeAt { edge, at } => out.put("PUT").toggle(*edge, "like").put("?at=").put(at),
            Self::Unlike(edge) => out.put("DELETE").toggle(*edge, "like"),
            Self::State(edge) => out.put("GET").toggle(*edge, "like"),
            Self::Vote { edge, action } => out.put("PUT").toggle(*edge, action),
            Self::Batch(_) => out.put("POST /v1/batch"),
            Self::Page { items, user } => {
                out.put("GET /v1/items/post?user=").id(*user).put("&ids=");
                out.each(items, |out, item| out.id(*item))
            }
            Self::Lookup { .. } => out.put("POST /v1/lookup"),
            Self::View { edge, .. } => out.put("POST /v1/items/post/").id(edge.item).put("/view"),
            Self::RemarkLike(_) => out.put("POST /likes"),
            Self::RemarkState(edge) => out.put("GET /isLiked?bizType=post&bizId=").id(edge.item),
            Self::RemarkList { items, .. } => {
                out.put("GET /likes/list?bizType=post&bizIds=");
                out.each(items, |out, item| out.id(*item))
            }
            Self::List { list, user } => match list {
                List::Likers(item) => out.put("GET /v1/items/post/").id(*item).put("/like"),
                List::Likes => out.put("GET /v1/users/").id(*user).put("/post/like"),
                List::Totals => out.put("GET /v1/users/").id(*user),
                List::Ranking => out.put("GET /v1/rankings/post/like?limit=10"),
                List::DayRanking => out.put("GET /v1/rankings/post/like?limit=10&window=24h"),
            },
            Self::Erase(_) => out.put("POST /v1/jobs"),
            Self::Job(id) => out.put("GET /v1/jobs/").put(id),
            Self::Health => out.put("GET /healthz"),
            Self::Status => out.put("GET /v1/status"),
        };
    }

    /// The headers that only some requests have.
    pub(super) fn write_headers(&self, out: &mut Text) {
        match self {
            Self::RemarkLike(Edge { user, .. })
            | Self::RemarkState(Edge { user, .. })
            | Self::RemarkList { user, .. } => out.put("user-info: ").id(*user).put("\r\n"),
            Self::View { named: false, .. } => out.put("content-length: 0\r\n"),
            _ => out,
        };
    }

    /// Writes nothing if it has no body.
    pub(super) fn write_body(&self, out: &mut Text) {
        match self {
            Self::Batch(edges) => {
                out.put(r#"{"writes":["#).each(edges, |out, edge| {
                    out.put(r#"{"kind":"post","action":"like","active":true,"item":"#);
                    out.json_id(edge.item).put(r#","user":"#);
                    out.json_id(edge.user).put("}")
                });
                out.put("]}")
            }
            Self::Lookup { items, user } => {
                out.put(r#"{"user":"#).json_id(*user).put(r#","items":["#);
                out.each(items, |out, item| {
                    out.put(r#"{"kind":"post","id":"#).json_id(*item).put("}")
                });
                out.put("]}")
            }
            Self::View { edge, named: true } => out.put(r#"{"user":"#).json_id(edge.user).put("}"),
            Self::RemarkLike(edge) => {
                out.put(r#"{"bizType":"post","liked":true,"bizId":"#);
                out.json_id(edge.item).put("}")
            }
            Self::Erase(item) => {
                out.put(r#"{"type":"erase_items","kind":"post","items":["#);
                out.json_id(*item).put("]}")
            }
            _ => out,
        };
    }
}

/// A buffer for part of a request.
pub(super) struct Text {
    pub bytes: Vec<u8>,
    pub ids: Ids,
}

impl Text {
    pub fn put(&mut self, text: &str) -> &mut Self {
        self.bytes.extend_from_slice(text.as_bytes());
        self
    }

    fn id(&mut self, number: u32) -> &mut Self {
        self.ids.write(number, &mut self.bytes);
        self
    }

    fn json_id(&mut self, number: u32) -> &mut Self {
        match self.ids {
            Ids::Int => self.id(number),
            _ => self.put("\"").id(number).put("\""),
        }
    }

    fn toggle(&mut self, edge: Edge, action: &str) -> &mut Self {
        self.put(" /v1/items/post/").id(edge.item);
        self.put("/").put(action).put("/").id(edge.user)
    }

    /// Separates them with commas.
    fn each<T>(
        &mut self,
        all: &[T],
        write: impl for<'a> Fn(&'a mut Self, &T) -> &'a mut Self,
    ) -> &mut Self {
        for (place, one) in all.iter().enumerate() {
            if place > 0 {
                self.bytes.push(b',');
            }
            write(self, one);
        }
        self
    }
}
