use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use crate::{Changed, Counts};

const ABOUT: &str = "Bind a durable queue of your own to the topic exchange `likes.events` \
    (`<namespace>.events`). Events arrive at least once, and not always in order: ignore a \
    `version` lower than one that you have seen. Expect new fields and new origins.";

/// The AsyncAPI 3.0 document of the events, with schemas made from this crate's types.
pub fn asyncapi() -> Value {
    // AsyncAPI's own dialect of JSON Schema extends draft 7.
    let mut settings = SchemaSettings::draft07().for_serialize();
    settings.definitions_path = "/components/schemas".into();
    let mut schemas = settings.into_generator();
    let channels = json!({
        "changed": channel::<Changed>(&mut schemas, "changed", "Each write that changed something"),
        "count": channel::<Counts>(&mut schemas, "count", "The latest counts of items that changed"),
    });
    let send =
        |name| json!({ "action": "send", "channel": { "$ref": format!("#/channels/{name}") } });
    json!({
        "asyncapi": "3.0.0",
        "info": { "title": "Likes", "version": env!("CARGO_PKG_VERSION"), "description": ABOUT },
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": { "sendChanged": send("changed"), "sendCount": send("count") },
        "components": { "schemas": schemas.take_definitions(true) },
    })
}

fn channel<T: JsonSchema>(schemas: &mut SchemaGenerator, name: &str, summary: &str) -> Value {
    json!({
        "address": format!("{{kind}}.{{action}}.{name}"),
        "summary": summary,
        "parameters": {
            "kind": { "description": "A configured kind.", "examples": ["post"] },
            "action": { "description": "One of that kind's actions.", "examples": ["like"] },
        },
        "messages": { name: { "payload": schemas.subschema_for::<T>() } },
        "bindings": { "amqp": {
            "bindingVersion": "0.3.0",
            "is": "routingKey",
            "exchange": { "name": "likes.events", "type": "topic", "durable": true, "autoDelete": false },
        } },
    })
}
