//! The OpenAPI document, made from [`ROUTES`] and the types that the handlers parse and send.

mod operations;
pub mod page;
mod parameters;
mod problems;
mod schemas;

use like_wire::{Access, ROUTES, Route};
use serde_json::{Value, json};

use operations::{Operation, TAGS};
use schemas::Schemas;

const ABOUT: &str = "Likes, favourites, follows and view counts.\n\n\
    A **kind** is a type of item, such as `post`. An **action** is a **toggle**, on or off for \
    each user, or a **tally**, which only adds. The service's configuration names them, and says \
    whether ids are 64-bit integers, UUIDs or text. Replies give ids as strings.\n\n\
    After a 503 or a timeout, a write may or may not have happened. Expect new fields in replies. \
    A reply's `X-Request-Id` is the request's own, if it gave one. \
    A request that is not well-formed HTTP, or whose URL or headers are too long or too slow, gets \
    a 400, 408 or 431 with no body.";

fn document() -> Value {
    let mut schemas = Schemas::new();
    let mut paths = json!({});
    for route in ROUTES {
        paths[route.path][route.method.to_lowercase()] = operation(route, &mut schemas);
    }
    let responses = problems::responses(&mut schemas);
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Likes", "version": env!("CARGO_PKG_VERSION"), "description": ABOUT },
        "tags": TAGS.map(|(name, about)| json!({ "name": name, "description": about })),
        "paths": paths,
        "components": {
            "schemas": schemas.into_components(),
            "responses": responses,
            "securitySchemes": { "token": {
                "type": "http",
                "scheme": "bearer",
                "description": "A key's token, or an end user's JWT.",
            } },
        },
    })
}

fn operation(route: &Route, schemas: &mut Schemas) -> Value {
    let operation = Operation::of(route, schemas);
    let mut responses = problems::of(route, &operation);
    responses[operation.status.as_str()] = json!({
        "description": operation.status.canonical_reason(),
        "content": operation.reply,
    });
    let (security, callers) = callers(route.access);
    let mut described = json!({
        "operationId": operation.id,
        "tags": [operation.tag],
        "summary": operation.summary,
        "description": format!("{}\n\n{callers}", operation.notes).trim_start(),
        "security": security,
        "parameters": parameters::of(route, operation.headers),
        "responses": responses,
    });
    if let Some(body) = operation.body {
        described["requestBody"] = body;
    }
    described
}

fn callers(access: Access) -> (Value, String) {
    let scopes = access.scopes().iter().map(|scope| format!("`{scope}`"));
    let scopes = scopes.collect::<Vec<_>>().join(" or ");
    let key = format!("Needs a key with the scope {scopes}");
    let user = format!("{key}, or an end user's token where the action's `end_users` allows it.");
    let token = json!({ "token": [] });
    match access {
        Access::Open => (json!([]), "Needs no token.".into()),
        Access::Counts => (
            json!([token, {}]),
            format!("{user} The counts of a public action need no token."),
        ),
        Access::Edges | Access::Write => (json!([token]), user),
        Access::Keys(_) => (json!([token]), format!("{key}.")),
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::HashSet, env, fs, path::Path};

    use super::*;

    #[test]
    fn the_committed_specifications_are_current() {
        let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../docs");
        for (name, current) in [
            ("openapi.json", page::DOCUMENT.clone()),
            ("asyncapi.json", format!("{:#}\n", like_events::asyncapi())),
        ] {
            if env::var_os("WRITE_SPECS").is_some() {
                fs::write(docs.join(name), &current).unwrap();
            }
            let committed = fs::read_to_string(docs.join(name)).unwrap();
            assert!(
                committed == current,
                "docs/{name} is stale: run `make specs`"
            );
        }
    }

    #[test]
    fn every_route_has_a_name_of_its_own_and_its_parameters_described() {
        let (document, mut ids) = (document(), HashSet::new());
        for route in ROUTES {
            let operation = &document["paths"][route.path][route.method.to_lowercase()];
            let id = operation["operationId"].as_str().unwrap();
            assert!(ids.insert(id), "two routes are called {id}");
            for parameter in operation["parameters"].as_array().unwrap() {
                let name = &parameter["name"];
                assert_ne!(parameter["description"], "", "add {name} to parameters.rs");
            }
        }
    }
}
