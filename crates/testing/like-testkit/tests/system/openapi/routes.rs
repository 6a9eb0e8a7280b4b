//! The service's routes, from the committed OpenAPI document. Another test shows that it is current.

use std::sync::LazyLock;

use serde_json::Value;

pub const COMMITTED: &str = include_str!("../../../../../../docs/openapi.json");

#[derive(Debug)]
pub struct Route {
    pub method: String,
    pub path: &'static str,
    /// Those of the query.
    pub parameters: Vec<&'static str>,
}

static DOCUMENT: LazyLock<Value> = LazyLock::new(|| serde_json::from_str(COMMITTED).unwrap());

pub static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| {
    let mut routes = Vec::new();
    for (path, operations) in DOCUMENT["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let parameters = operation["parameters"].as_array().unwrap().iter();
            let in_query = parameters.filter(|parameter| parameter["in"] == "query");
            routes.push(Route {
                method: method.to_uppercase(),
                path,
                parameters: in_query.map(|p| p["name"].as_str().unwrap()).collect(),
            });
        }
    }
    routes
});
