//! Who may make each request. This is written by itself, apart from the server's table and its
//! rule, so that a mistake there shows. Every route and every query parameter must be here.

/// The least that a caller without a key must be. Each admits those before it too.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Least {
    /// Only a key will do.
    Key,
    /// User 7, whom the requests name.
    Owner,
    AnyUser,
    NoToken,
    /// Even a bad token passes.
    Anything,
}

use Least::*;

/// By the action's `end_users`: unset, "own" and "public".
type ByLevel = [Least; 3];

const KEYS: ByLevel = [Key; 3];
const OWNER: ByLevel = [Key, Owner, Owner];
const EDGES: ByLevel = [Key, Owner, AnyUser];
const COUNTS: ByLevel = [Key, AnyUser, NoToken];
const EVERYONE: ByLevel = [Key, Key, AnyUser];
/// The request names no user, so each end user acts as themselves.
const EACH: ByLevel = [Key, AnyUser, AnyUser];
const PROBE: ByLevel = [Anything; 3];

pub struct Rule {
    /// A key needs one of these.
    pub scopes: &'static str,
    pub least: ByLevel,
    /// The method, the path and perhaps a body. `$L` is a level: the name of a kind, and of an action
    /// of the kind `user`. `$ITEMS_JOB` and `$USERS_JOB` are jobs that exist.
    pub request: &'static str,
    /// Whether it takes a key whichever kinds that reaches.
    pub for_any_kind: bool,
}

const fn rule(scopes: &'static str, least: ByLevel, request: &'static str) -> Rule {
    Rule {
        scopes,
        least,
        request,
        for_any_kind: false,
    }
}

impl Rule {
    const fn with_any_kind(mut self) -> Self {
        self.for_any_kind = true;
        self
    }
}

#[rustfmt::skip]
pub const RULES: &[Rule] = &[
    rule("write", OWNER, "PUT /v1/items/$L/1/like/7"),
    rule("write", OWNER, "DELETE /v1/items/$L/1/like/7"),
    rule("write", KEYS, "PUT /v1/items/$L/1/like/7?at=2020-01-01T00:00:00Z"),
    rule("write", KEYS, "DELETE /v1/items/$L/1/like/7?at=2020-01-01T00:00:00Z"),
    rule("write", OWNER, r#"POST /v1/items/$L/1/view {"user":7}"#),
    rule("write", KEYS, "POST /v1/items/$L/1/share"),
    rule("write", KEYS, r#"POST /v1/items/$L/1/share {"user":7}"#),
    rule("read", EDGES, "GET /v1/items/$L/1/like/7"),
    rule("read", COUNTS, "GET /v1/items/$L?ids=1"),
    rule("read", COUNTS, "GET /v1/items/$L?ids=1&actions=like,view"),
    rule("read", COUNTS, "GET /v1/items/user?ids=1&actions=follow,$L"),
    rule("read", EDGES, "GET /v1/items/$L?ids=1&user=7"),
    rule("read", EDGES, "GET /v1/items/user?ids=1&user=7&actions=follow,$L"),
    rule("read", COUNTS, r#"POST /v1/lookup {"items":[{"kind":"$L","id":1}]}"#),
    rule("read", EDGES, r#"POST /v1/lookup {"user":7,"items":[{"kind":"public","id":1},{"kind":"$L","id":1}]}"#),
    rule("write", OWNER, r#"POST /v1/batch {"writes":[{"kind":"$L","item":1,"action":"like","user":7,"active":true}]}"#),
    rule("write", KEYS, r#"POST /v1/batch {"writes":[{"kind":"$L","item":1,"action":"like","user":7,"active":true,"at":"2020-01-01T00:00:00Z"}]}"#),
    rule("write", OWNER, r#"POST /v1/batch {"writes":[{"kind":"$L","item":1,"action":"view","user":7}]}"#),
    rule("write", KEYS, r#"POST /v1/batch {"writes":[{"kind":"$L","item":1,"action":"share"}]}"#),
    rule("write", EACH, r#"POST /like {"bizType":"$L","bizId":1,"liked":true}"#),
    rule("write", EACH, r#"POST /likes {"bizType":"$L","bizId":1,"liked":true}"#),
    rule("read", EACH, "GET /isLiked?bizType=$L&bizId=1"),
    rule("read", EACH, "GET /likes/list?bizType=$L&bizIds=1"),
    rule("read", EVERYONE, "GET /v1/items/$L/1/like?limit=1&order=oldest&fresh=false"),
    rule("read", EVERYONE, "GET /v1/items/$L/1/like?cursor=bad"),
    rule("read", EVERYONE, "GET /v1/items/$L/1/like?followed_by=7"),
    rule("read", EDGES, "GET /v1/users/7/$L/like?limit=1&order=oldest&fresh=false"),
    rule("read", EDGES, "GET /v1/users/7/$L/like?cursor=bad"),
    rule("read", EVERYONE, "GET /v1/users/7/user/$L?mutual=true"),
    rule("read", [AnyUser; 3], "GET /v1/users/7?fresh=false").with_any_kind(),
    rule("read", COUNTS, "GET /v1/rankings/$L/like?limit=1&window=1h&fresh=false"),
    rule("write admin", KEYS, r#"POST /v1/jobs {"type":"erase_items","kind":"$L","items":[99]}"#),
    rule("admin", KEYS, r#"POST /v1/jobs {"type":"erase_users","users":[99]}"#),
    rule("admin", KEYS, r#"POST /v1/jobs {"type":"suspend_users","users":[99]}"#),
    rule("admin", KEYS, r#"POST /v1/jobs {"type":"restore_users","users":[99]}"#),
    rule("write admin", KEYS, "GET /v1/jobs/$ITEMS_JOB"),
    rule("admin", KEYS, "GET /v1/jobs/$USERS_JOB"),
    rule("admin", KEYS, "GET /v1/status").with_any_kind(),
    rule("admin", KEYS, r#"POST /v1/verify {"action":"$L.like"}"#),
    rule("admin", KEYS, r#"POST /v1/repair {"action":"$L.like"}"#),
    rule("", PROBE, "GET /healthz"),
    rule("", PROBE, "GET /readyz"),
    rule("", PROBE, "GET /metrics"),
    rule("", PROBE, "GET /openapi.json"),
    rule("", PROBE, "GET /docs"),
    rule("", PROBE, "GET /docs/swagger-ui.css"),
    rule("", PROBE, "GET /docs/swagger-ui-bundle.js"),
];
