//! What each endpoint is called, and the types that it takes and gives.

use actix_web::http::StatusCode;
use like_wire::{
    AuditPage, BatchReply, Endpoint, ItemEntry, Job, ListPage, Page, Ranking, Repair, Route,
    Status, Tallied, ToggleState, Totals, UserEntry, Verify, Written,
};
use schemars::{JsonSchema, Schema, json_schema};
use serde_json::{Value, json};

use super::Schemas;
use crate::http::{batch, jobs, lookup, remark, tallies};

#[rustfmt::skip]
pub const TAGS: [(&str, &str); 6] = [
    ("items", "Toggles, tallies and counts"),
    ("lists", "Who did it, what a user did, and rankings"),
    ("jobs", "Work that goes on in the background"),
    ("admin", "The state of the installation, and mending it"),
    ("remark", "For callers of the Spring \"remark service\" interface; only with `[remark]`"),
    ("service", "Probes, metrics and documentation"),
];

const PAGING: &str = "Pass `next` as `cursor` until it is null. A page may be short, or empty, and still have a `next`.";
const AUDITING: &str = "One page of the work. Pass `next` as `cursor` until it is null.";

pub struct Operation {
    /// Generators name a client's method after it, and its module after the tag.
    pub id: &'static str,
    pub tag: &'static str,
    pub summary: &'static str,
    pub notes: &'static str,
    pub headers: &'static [&'static str],
    pub body: Option<Value>,
    pub status: StatusCode,
    /// By media type.
    pub reply: Value,
}

impl Operation {
    #[rustfmt::skip]
    pub fn of(route: &Route, s: &mut Schemas) -> Self {
        let op = Self::new;
        match route.endpoint {
            Endpoint::TurnOn => op("items", "turn_on", "Turn a toggle on")
                .notes("Doing it twice changes nothing. In a group, the user's other toggle goes off.")
                .gives::<Written>(s),
            Endpoint::TurnOff => op("items", "turn_off", "Turn a toggle off")
                .notes("Doing it twice changes nothing.")
                .gives::<Written>(s),
            Endpoint::State => op("items", "get_state", "Whether a user has a toggle on")
                .gives::<ToggleState>(s),
            Endpoint::Tally => op("items", "add_to_tally", "Add one to a tally")
                .notes("Without `Idempotency-Key` or the action's `once_per`, sending it again counts again.")
                .headers(&[tallies::KEY_HEADER])
                .may_take::<tallies::Body>(s, json!({ "user": "7" }))
                .gives::<Tallied>(s),
            Endpoint::Feed => op("items", "get_feed", "Counts and states for items of one kind")
                .gives::<Page>(s),
            Endpoint::Lookup => op("items", "lookup", "Counts and states for items of any kinds")
                .takes::<lookup::Lookup>(s, json!({ "user": "7", "items": [{ "kind": "post", "id": "42" }] }))
                .gives::<Page>(s),
            Endpoint::Batch => op("items", "write_batch", "Many writes at once")
                .notes("Each succeeds or fails by itself. Those to one item are applied in order.")
                .takes::<batch::Batch>(s, json!({ "writes": [{ "kind": "post", "item": "42", "action": "like", "user": "7", "active": true }] }))
                .gives::<BatchReply>(s),
            Endpoint::UsersOfItem => op("lists", "list_users", "Who has a toggle on for an item")
                .notes(PAGING)
                .gives::<ListPage<UserEntry>>(s),
            Endpoint::ItemsOfUser => op("lists", "list_items", "The items for which a user has a toggle on")
                .notes(PAGING)
                .gives::<ListPage<ItemEntry>>(s),
            Endpoint::Totals => op("lists", "get_totals", "How many toggles a user has on")
                .gives::<Totals>(s),
            Endpoint::Ranking => op("lists", "get_ranking", "The items with the highest counts")
                .notes("The action needs `rankings = true`.")
                .gives::<Ranking>(s),
            Endpoint::StartJob => Self { status: StatusCode::ACCEPTED, ..op("jobs", "start_job", "Start a job") }
                .notes("Every type but `erase_items` needs `admin`.")
                .takes::<jobs::Request>(s, json!({ "type": "erase_items", "kind": "post", "items": ["999"] }))
                .gives::<Job>(s),
            Endpoint::Job => op("jobs", "get_job", "A job's state and progress")
                .gives::<Job>(s),
            Endpoint::Status => op("admin", "get_status", "The state of each store, partition and sink")
                .gives::<Status>(s),
            Endpoint::Verify => op("admin", "verify", "Compare Redis, the ledger and the columns")
                .notes(AUDITING)
                .may_take::<Verify>(s, json!({ "action": "post.like" }))
                .gives::<AuditPage>(s),
            Endpoint::Repair => op("admin", "repair", "Mend differences, and send the counts again")
                .notes(AUDITING)
                .may_take::<Repair>(s, json!({ "action": "post.like" }))
                .gives::<AuditPage>(s),
            Endpoint::RemarkLike => op("remark", if route.path == "/like" { "remark_like" } else { "remark_likes" }, "Like or unlike")
                .headers(&[remark::USER_INFO])
                .takes::<remark::Form>(s, json!({ "bizId": 42, "bizType": "post", "liked": true })),
            Endpoint::RemarkIsLiked => op("remark", "remark_is_liked", "Whether the user likes an item")
                .headers(&[remark::USER_INFO])
                .gives::<remark::IsLiked>(s),
            Endpoint::RemarkList => op("remark", "remark_list", "Which of these items the user likes")
                .headers(&[remark::USER_INFO])
                .gives::<Vec<remark::BizId>>(s),
            Endpoint::Health => op("service", "get_health", "Whether the process runs").text("text/plain"),
            Endpoint::Ready => op("service", "get_readiness", "Whether it should be sent requests").text("text/plain"),
            Endpoint::Metrics => op("service", "get_metrics", "Metrics for Prometheus").text("text/plain"),
            Endpoint::OpenApi => op("service", "get_openapi", "This document")
                .reply("application/json", json_schema!({ "type": "object" })),
            Endpoint::Docs => op("service", "get_docs", "This document as a page").text("text/html"),
            Endpoint::DocsStyle => op("service", "get_docs_style", "That page's style").text("text/css"),
            Endpoint::DocsScript => op("service", "get_docs_script", "That page's script").text("text/javascript"),
        }
    }

    fn new(tag: &'static str, id: &'static str, summary: &'static str) -> Self {
        Self {
            id,
            tag,
            summary,
            notes: "",
            headers: &[],
            body: None,
            status: StatusCode::OK,
            reply: json!({}),
        }
    }

    fn notes(self, notes: &'static str) -> Self {
        Self { notes, ..self }
    }

    fn headers(self, headers: &'static [&'static str]) -> Self {
        Self { headers, ..self }
    }

    fn takes<T: JsonSchema>(self, schemas: &mut Schemas, example: Value) -> Self {
        self.body(true, schemas.request::<T>(), example)
    }

    fn may_take<T: JsonSchema>(self, schemas: &mut Schemas, example: Value) -> Self {
        self.body(false, schemas.request::<T>(), example)
    }

    fn body(self, required: bool, schema: Schema, example: Value) -> Self {
        let content = json!({ "application/json": { "schema": schema, "example": example } });
        let body = Some(json!({ "required": required, "content": content }));
        Self { body, ..self }
    }

    fn gives<T: JsonSchema>(self, schemas: &mut Schemas) -> Self {
        self.reply("application/json", schemas.reply::<T>())
    }

    fn text(self, media_type: &str) -> Self {
        self.reply(media_type, json_schema!({ "type": "string" }))
    }

    fn reply(self, media_type: &str, schema: Schema) -> Self {
        let reply = json!({ media_type: { "schema": schema } });
        Self { reply, ..self }
    }
}
