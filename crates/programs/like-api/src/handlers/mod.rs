//! The routes. A handler parses its request, calls one function and shapes the reply.
//!
//! A handler's `#[utoipa::path]` attribute declares which callers are admitted and which query
//! parameters it takes. Extracting an `Authorizer` enforces that, and the handler then asks the
//! `Authorizer` for each action and user that it needs. Its doc comment is its documentation.
//! docs/architecture.md has the steps for adding a route.

mod admin;
mod batch;
mod jobs;
mod list_params;
mod lists;
mod lookup;
mod remark;
mod service;
mod tallies;
mod toggles;

use std::sync::LazyLock;

use actix_web::{
    HttpRequest, HttpResponse,
    http::{Method, StatusCode, header::ACCESS_CONTROL_REQUEST_METHOD},
    web::Data,
};
use utoipa_actix_web::service_config::ServiceConfig;

use crate::{
    error::{ApiError, ApiResult},
    openapi::ApiSpec,
    route::Route,
    state::AppState,
};

/// The document always has every route, whatever the configuration.
pub static SPEC: LazyLock<ApiSpec> = LazyLock::new(|| ApiSpec::new(|app| register(app, true)));

/// actix tries routes in order, so the busiest come first.
pub fn register(app: &mut ServiceConfig, has_remark: bool) {
    app.service(lookup::get_feed)
        .service(toggles::turn_on)
        .service(toggles::turn_off)
        .service(toggles::get_state)
        .service(tallies::add_to_tally)
        .service(lookup::lookup)
        .service(batch::write_batch);
    if has_remark {
        app.service(remark::remark_like)
            .service(remark::remark_likes)
            .service(remark::remark_is_liked)
            .service(remark::remark_list);
    }
    app.service(lists::list_users)
        .service(lists::list_items)
        .service(lists::get_totals)
        .service(lists::get_ranking)
        .service(jobs::start_job)
        .service(jobs::get_job)
        .service(admin::get_status)
        .service(admin::verify)
        .service(admin::repair)
        .service(service::get_health)
        .service(service::get_readiness)
        .service(service::get_metrics)
        .service(service::get_openapi)
        .service(service::get_docs)
        .service(service::get_docs_style)
        .service(service::get_docs_script);
}

/// Tells a request that no handler takes why that is.
pub async fn no_route(state: Data<AppState>, request: HttpRequest) -> ApiResult<HttpResponse> {
    let (method, path) = (request.method(), request.uri().path());
    // A preflight gets here only if CORS is off.
    if method == Method::OPTIONS && (request.headers()).contains_key(ACCESS_CONTROL_REQUEST_METHOD)
    {
        return Err(ApiError::unlisted_origin());
    }
    // The document also has the routes that the configuration turns off.
    let is_registered = |route: &Route| request.resource_map().has_resource(&route.path);
    let mut allowed = Vec::new();
    for route in &state.spec.routes {
        if !route.fits(path) || !is_registered(route) {
            continue;
        }
        let empty = route.variables(path).find(|(_, text)| text.is_empty());
        if let Some((name, _)) = empty.filter(|_| *method == *route.method) {
            return Err(ApiError::bad_request(name, "must not be empty"));
        }
        allowed.push(route.method.as_str());
    }
    if allowed.is_empty() {
        let cause = "there is no such route; a slash in an id must be written %2F";
        return Err(ApiError::new(StatusCode::NOT_FOUND, cause));
    }
    Err(ApiError::method_not_allowed(&allowed.join(", ")))
}

#[cfg(test)]
mod tests {
    use std::{collections::HashSet, env, fs, path::Path};

    use serde_json::Value;

    use super::SPEC;

    #[test]
    fn the_committed_specifications_are_current() {
        let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../docs");
        for (name, current) in [
            ("openapi.json", SPEC.document.clone()),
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
        let document: Value = serde_json::from_str(&SPEC.document).unwrap();
        let mut names = HashSet::new();
        for route in &SPEC.routes {
            assert!(names.insert(&route.name), "two routes are {}", route.name);
            let operation = &document["paths"][&route.path][route.method.to_lowercase()];
            for parameter in operation["parameters"].as_array().unwrap() {
                let (route, name) = (&route.name, &parameter["name"]);
                let description = parameter["description"].as_str().unwrap_or_default();
                assert_ne!(description, "", "describe {name} in the params of {route}");
            }
        }
    }
}
