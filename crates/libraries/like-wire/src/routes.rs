//! Every route, and who may call it. The server dispatches from this table, and the OpenAPI
//! document and the test of access take their routes from it.

use like_core::Scope;

/// Who gets as far as a route's handler. There, each action and user that the request names is
/// checked against the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Anyone. Credentials are not looked at.
    Open,
    /// A key with the scope `read`, an end user, or a caller without a token.
    Counts,
    /// A key with the scope `read`, or an end user.
    Edges,
    /// A key with the scope `write`, or an end user within the write limit.
    Write,
    /// A key with any one of these scopes, and no end user.
    Keys(&'static [Scope]),
}

impl Access {
    /// A key needs one of these.
    pub fn scopes(self) -> &'static [Scope] {
        match self {
            Self::Open => &[],
            Self::Counts | Self::Edges => &[Scope::Read],
            Self::Write => &[Scope::Write],
            Self::Keys(scopes) => scopes,
        }
    }
}

/// What a route does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    State,
    TurnOn,
    TurnOff,
    Tally,
    Feed,
    Lookup,
    Batch,
    RemarkLike,
    RemarkIsLiked,
    RemarkList,
    UsersOfItem,
    ItemsOfUser,
    Totals,
    Ranking,
    StartJob,
    Job,
    Status,
    Verify,
    Repair,
    Health,
    Ready,
    Metrics,
    OpenApi,
    Docs,
    DocsStyle,
    DocsScript,
}

impl Endpoint {
    /// Whether it is served only with `[remark]`.
    pub fn is_remark(self) -> bool {
        matches!(
            self,
            Self::RemarkLike | Self::RemarkIsLiked | Self::RemarkList
        )
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub endpoint: Endpoint,
    pub method: &'static str,
    /// A segment is literal, or one of `{kind}`, `{item}`, `{action}`, `{user}` and `{id}`.
    pub path: &'static str,
    pub access: Access,
    /// The query parameters that it takes. Any other is refused rather than ignored.
    pub parameters: &'static [&'static str],
}

const fn route(
    endpoint: Endpoint,
    method: &'static str,
    path: &'static str,
    access: Access,
    parameters: &'static [&'static str],
) -> Route {
    Route {
        endpoint,
        method,
        path,
        access,
        parameters,
    }
}

const EDGE: &str = "/v1/items/{kind}/{item}/{action}/{user}";
/// Erasing items is routine, and needs only `write`.
const JOBS: Access = Access::Keys(&[Scope::Admin, Scope::Write]);
const ADMIN: Access = Access::Keys(&[Scope::Admin]);

/// The first route that matches a request takes it, so the busiest come first.
#[rustfmt::skip]
pub const ROUTES: &[Route] = {
    use {Access::*, Endpoint::*};
    &[
        route(TurnOn, "PUT", EDGE, Write, &["at"]),
        route(TurnOff, "DELETE", EDGE, Write, &["at"]),
        route(State, "GET", EDGE, Edges, &[]),
        route(Tally, "POST", "/v1/items/{kind}/{item}/{action}", Write, &[]),
        route(Feed, "GET", "/v1/items/{kind}", Counts, &["ids", "user", "actions"]),
        route(Lookup, "POST", "/v1/lookup", Counts, &[]),
        route(Batch, "POST", "/v1/batch", Write, &[]),
        route(RemarkLike, "POST", "/like", Write, &[]),
        route(RemarkLike, "POST", "/likes", Write, &[]),
        route(RemarkIsLiked, "GET", "/isLiked", Edges, &["bizId", "bizType"]),
        route(RemarkList, "GET", "/likes/list", Edges, &["bizIds", "bizType"]),
        route(UsersOfItem, "GET", "/v1/items/{kind}/{item}/{action}", Edges, &["limit", "cursor", "order", "followed_by", "fresh"]),
        route(ItemsOfUser, "GET", "/v1/users/{user}/{kind}/{action}", Edges, &["limit", "cursor", "order", "mutual", "fresh"]),
        route(Totals, "GET", "/v1/users/{user}", Edges, &["fresh"]),
        route(Ranking, "GET", "/v1/rankings/{kind}/{action}", Counts, &["limit", "window", "fresh"]),
        route(StartJob, "POST", "/v1/jobs", JOBS, &[]),
        route(Job, "GET", "/v1/jobs/{id}", JOBS, &[]),
        route(Status, "GET", "/v1/status", ADMIN, &[]),
        route(Verify, "POST", "/v1/verify", ADMIN, &[]),
        route(Repair, "POST", "/v1/repair", ADMIN, &[]),
        route(Health, "GET", "/healthz", Open, &[]),
        route(Ready, "GET", "/readyz", Open, &[]),
        route(Metrics, "GET", "/metrics", Open, &[]),
        route(OpenApi, "GET", "/openapi.json", Open, &[]),
        route(Docs, "GET", "/docs", Open, &[]),
        route(DocsStyle, "GET", "/docs/swagger-ui.css", Open, &[]),
        route(DocsScript, "GET", "/docs/swagger-ui-bundle.js", Open, &[]),
    ]
};
