//! The OpenAPI document. utoipa collects it from the handlers, and this module adds what all routes
//! have in common.

mod errors;

use actix_web::{App, HttpRequest};
use like_events::MAX_TEXT_BYTES;
use like_wire::Problem;
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_actix_web::{AppExt, service_config::ServiceConfig};

use crate::route::{Access, Route};

const ABOUT: &str = "Likes, favourites, follows and view counts.\n\n\
    A **kind** is a type of item, such as `post`. An **action** is a **toggle**, on or off for \
    each user, or a **tally**, which only adds. The service's configuration names them, and says \
    whether ids are 64-bit integers, UUIDs or text. Replies give ids as strings.\n\n\
    After a 503 or a timeout, a write may or may not have happened. Expect new fields in replies. \
    A reply's `X-Request-Id` is the request's own, if it gave one. \
    A request that is not well-formed HTTP, or whose URL or headers are too long or too slow, gets \
    a 400, 408 or 431 with no body.";

#[derive(OpenApi)]
#[openapi(
    info(title = "Likes", description = ABOUT),
    components(schemas(Problem)),
    tags(
        (name = "items", description = "Toggles, tallies and counts"),
        (name = "lists", description = "Who did it, what a user did, and rankings"),
        (name = "jobs", description = "Work that goes on in the background"),
        (name = "admin", description = "The state of the installation, and repairing it"),
        (name = "remark", description = "For callers of the Spring \"remark service\" interface; only with `[remark]`"),
        (name = "service", description = "Probes, metrics and documentation"),
    ),
)]
struct ApiDoc;

/// The document, and the routes that it declares.
pub struct ApiSpec {
    pub document: String,
    pub routes: Vec<Route>,
}

impl ApiSpec {
    pub fn new(register: impl FnOnce(&mut ServiceConfig)) -> Self {
        let app = App::new().into_utoipa_app().openapi(ApiDoc::openapi());
        let mut document = json!(app.configure(register).split_for_parts().1);
        let mut routes = Vec::new();
        for (path, operations) in members(&mut document["paths"]) {
            for (method, operation) in members(operations) {
                let route = Route::new(method, path, operation);
                complete_operation(operation, &route);
                routes.push(route);
            }
        }
        let components = &mut document["components"];
        suit_generators(&mut components["schemas"]);
        components["responses"] = errors::responses();
        components["securitySchemes"]["token"] = json!({
            "type": "http",
            "scheme": "bearer",
            "description": "A key's token, or an end user's JWT.",
        });
        let document = format!("{document:#}\n");
        Self { document, routes }
    }

    /// The route whose handler takes this request.
    pub fn route_of(&self, request: &HttpRequest) -> Option<&Route> {
        let name = request.match_name()?;
        // Where no handler takes the method, actix gives the name of one that has the path.
        (self.routes.iter()).find(|route| route.name == name && *request.method() == *route.method)
    }
}

fn members(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flatten()
}

fn complete_operation(operation: &mut Value, route: &Route) {
    let notes = operation["description"].as_str().unwrap_or_default();
    let description = format!("{notes}\n\n{}", describe_callers(route.access));
    operation["description"] = description.trim_start().into();
    if route.access == Access::Open {
        operation["security"] = json!([]);
    }
    // Generated clients take their arguments in this order, with the path's variables first.
    let declared = operation["parameters"].as_array().cloned();
    let (mut parameters, others): (Vec<_>, Vec<_>) =
        (declared.into_iter().flatten()).partition(|parameter| parameter["in"] == "path");
    parameters.iter_mut().for_each(describe_path_variable);
    parameters.extend(others);
    operation["parameters"] = parameters.into();
    // utoipa describes an `Option` as a body that may be null, but here it may only be left out.
    if let Some(schema) = operation.pointer_mut("/requestBody/content/application~1json/schema")
        && let Some(body) = schema.pointer("/oneOf/0")
    {
        *schema = body.clone();
    }
    errors::add_to(operation, route);
}

fn describe_callers(access: Access) -> String {
    let scopes = access.scopes().iter().map(|scope| format!("`{scope}`"));
    let scopes = scopes.collect::<Vec<_>>().join(" or ");
    let key = format!("Needs a key with the scope {scopes}");
    let user = format!("{key}, or an end user's token where the action's `end_users` allows it.");
    match access {
        Access::Open => "Needs no token.".into(),
        Access::Counts => format!("{user} The counts of a public action need no token."),
        Access::Edges | Access::Write => user,
        Access::Keys(_) => format!("{key}."),
    }
}

/// A variable means the same in every path. The `/docs` page fills its forms with the examples.
fn describe_path_variable(parameter: &mut Value) {
    let (description, example) = match parameter["name"].as_str() {
        Some("kind") => ("A configured kind.", "post"),
        Some("action") => ("One of that kind's actions.", "like"),
        Some("item") => ("The item's id.", "42"),
        Some("user") => ("The user's id. An end user may say `me`.", "7"),
        _ => return,
    };
    parameter["description"] = description.into();
    parameter["example"] = example.into();
    parameter["schema"]["minLength"] = 1.into();
    parameter["schema"]["maxLength"] = MAX_TEXT_BYTES.into();
}

/// Corrects two things in derived schemas that would give users the wrong generated client.
fn suit_generators(schema: &mut Value) {
    if let Some(fields) = schema.as_object_mut() {
        // openapi-typescript treats a field with a default as one that every request must give.
        fields.remove("default");
        // A value may fit several variants of an untagged enum, which `oneOf` forbids.
        if let Some(variants) = fields.remove("oneOf") {
            fields.insert("anyOf".into(), variants);
        }
        fields.values_mut().for_each(suit_generators);
    }
}
