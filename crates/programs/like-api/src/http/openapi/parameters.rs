//! What each variable of a path, parameter of a query and header means.

use like_events::Id;
use like_wire::Route;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use crate::http::{
    body::MAX_LIST,
    lists::{DEFAULT_ENTRIES, MAX_ENTRIES},
    tallies::MAX_KEY_BYTES,
};

pub fn of(route: &Route, headers: &[&str]) -> Vec<Value> {
    let variable = |segment: &'static str| segment.strip_prefix('{')?.strip_suffix('}');
    let variables = route.path.split('/').filter_map(variable);
    (variables.map(|name| parameter("path", name)))
        .chain(route.parameters.iter().map(|name| parameter("query", name)))
        .chain(headers.iter().map(|name| parameter("header", name)))
        .collect()
}

fn parameter(place: &str, name: &str) -> Value {
    let (schema, description) = meaning(place, name);
    let required = place == "path" || matches!(name, "ids" | "bizIds" | "bizId");
    let mut parameter = json!({
        "name": name,
        "in": place,
        "required": required,
        "description": description,
        "schema": schema,
    });
    // The page fills its forms with these, so an option has none.
    if required {
        parameter["example"] = match name {
            "kind" => json!("post"),
            "action" => json!("like"),
            "user" => json!("7"),
            "ids" | "bizIds" => json!(["42", "43"]),
            "id" => json!("67e55044-10b1-426f-9247-bb680e5fe0c8"),
            _ => json!("42"),
        };
    }
    parameter
}

#[rustfmt::skip]
fn meaning(place: &str, name: &str) -> (Value, &'static str) {
    let text = json!({ "type": "string", "minLength": 1 });
    let id = Id::json_schema(&mut SchemaGenerator::default()).to_value();
    let ids = json!({ "type": "array", "items": id, "minItems": 1, "maxItems": MAX_LIST });
    let flag = |default| json!({ "type": "boolean", "default": default });
    match name {
        "kind" => (text, "A configured kind."),
        "action" => (text, "One of that kind's actions."),
        "item" | "bizId" => (id, "The item's id."),
        "user" if place == "path" => (id, "The user's id. An end user may say `me`."),
        "user" => (id, "Also shows which toggles this user has on. An end user may say `me`."),
        "id" => (text, "The `id` that starting the job gave."),
        "ids" | "bizIds" => (ids, "The items' ids. Repeat the parameter, or separate them with commas. The whole URL must fit in 65,534 bytes."),
        "actions" => (json!({ "type": "array", "items": text }), "Shows only these actions."),
        "at" => (
            json!({ "type": "string", "format": "date-time" }),
            "When the user did it: an older write never undoes a newer one. From 1970 to a minute ahead, and only with a key.",
        ),
        "limit" => (
            json!({ "type": "integer", "minimum": 1, "maximum": MAX_ENTRIES, "default": DEFAULT_ENTRIES }),
            "At most this many entries.",
        ),
        "cursor" => (text, "The `next` of the page before, which had the same order and filter."),
        "order" => (
            json!({ "title": "Order", "type": "string", "enum": ["newest", "oldest"], "default": "newest" }),
            "Which come first.",
        ),
        "followed_by" => (id, "Keeps the users whom this user follows."),
        "mutual" => (flag(false), "On the kind `user`, keeps those who did the same back."),
        "fresh" => (flag(true), "Whether to wait until the ledger has every write so far."),
        "window" => (text, "A time from `1m` to `30d` that ends now, such as `24h`. Without it, all time."),
        "bizType" => (text, "One of `remark.kinds`, in any letter case. Only `/likes/list` may leave it out."),
        "user-info" => (id, "The user's id. A key must give it; with an end user's token it is ignored."),
        "Idempotency-Key" => (
            json!({ "type": "string", "minLength": 1, "maxLength": MAX_KEY_BYTES }),
            "Requests with the same key count once, so that sending one again is safe.",
        ),
        _ => (text, ""),
    }
}
