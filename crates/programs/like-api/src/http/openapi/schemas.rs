//! The JSON Schemas of requests and replies.

use schemars::{
    JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, transform::RecursiveTransform,
};
use serde_json::{Map, Value, json};

/// A field that may be left out of a request can still be in every reply, so each way has its own.
pub struct Schemas {
    requests: SchemaGenerator,
    replies: SchemaGenerator,
}

impl Schemas {
    pub fn new() -> Self {
        let mut settings = SchemaSettings::draft2020_12();
        settings.definitions_path = "/components/schemas".into();
        let settings = settings
            .with_transform(RecursiveTransform(plain_enum))
            .with_transform(RecursiveTransform(no_default));
        Self {
            requests: settings.clone().for_deserialize().into(),
            replies: settings.for_serialize().into(),
        }
    }

    pub fn request<T: JsonSchema>(&mut self) -> Schema {
        self.requests.subschema_for::<T>()
    }

    pub fn reply<T: JsonSchema>(&mut self) -> Schema {
        self.replies.subschema_for::<T>()
    }

    pub fn into_components(mut self) -> Map<String, Value> {
        let mut components = self.requests.take_definitions(true);
        for (name, schema) in self.replies.take_definitions(true) {
            let known = components.entry(&name).or_insert_with(|| schema.clone());
            debug_assert!(*known == schema, "two schemas are called {name}");
        }
        components
    }
}

/// An enum with comments on its variants comes as a `oneOf`, of which generators make a union of
/// nameless types. This makes it one `enum`, with the comments in its description.
fn plain_enum(schema: &mut Schema) {
    let variants = schema.get("oneOf").and_then(Value::as_array);
    let Some(variants) = variants.filter(|all| all.iter().all(|one| one["type"] == "string"))
    else {
        return;
    };
    let about = schema.get("description").and_then(Value::as_str);
    let mut about = about.map_or(String::new(), |about| format!("{about}\n\n"));
    let mut words = Vec::new();
    for variant in variants {
        words.extend(variant["enum"].as_array().into_iter().flatten().cloned());
        words.extend(variant.get("const").cloned());
        if let (Some(word), Some(note)) =
            (variant["const"].as_str(), variant["description"].as_str())
        {
            about += &format!("- `{word}`: {note}\n");
        }
    }
    schema.remove("oneOf");
    schema.insert("type".into(), json!("string"));
    schema.insert("enum".into(), json!(words));
    schema.insert("description".into(), json!(about.trim_end()));
}

/// openapi-typescript makes a field with a default one that every request must give.
fn no_default(schema: &mut Schema) {
    schema.remove("default");
}
