//! schemathesis against the served document. `FUZZ_SEED` and `FUZZ_EXAMPLES` make other runs.

use std::{env, fs};

use like_testkit::Installation;
use serde_json::{Value, json};

use super::{python_tool, routes::ROUTES};
use crate::likectl::Run;

/// Most random ids are valid only as text.
const KINDS: &str = "
    [remark]
    kinds = ['post', 'tag']
    [kinds.post]
    actions = { like = { rankings = true }, view = { type = 'tally' } }
    [kinds.tag]
    ids = 'text'
    actions = { like = { rankings = true }, view = { type = 'tally', once_per = '1m' } }
    [kinds.user]
    ids = 'text'
    actions = { like = { max_per_user = 3 }, view = { type = 'tally' }, follow = {} }
";

const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,\
    response_headers_conformance,response_schema_conformance,unsupported_method";

/// The document cannot know the configuration, without which nearly every request is a 404.
fn name_what_is_configured(name: &str, schema: &mut Value) {
    schema["enum"] = match name {
        "kind" | "bizType" => json!(["tag", "post", "user"]),
        "action" if schema["type"] == "string" => json!(["like", "view"]),
        _ => return,
    };
}

/// The document lets replies grow. Here a field that it lacks is a fault.
fn tighten(document: &mut Value) {
    for path in document["paths"].as_object_mut().unwrap().values_mut() {
        for operation in path.as_object_mut().unwrap().values_mut() {
            for parameter in operation["parameters"].as_array_mut().unwrap() {
                let name = parameter["name"].as_str().unwrap().to_owned();
                name_what_is_configured(&name, &mut parameter["schema"]);
                // The caller has a key.
                if name == "user-info" {
                    parameter["required"] = true.into();
                }
            }
        }
    }
    let schemas = document["components"]["schemas"].as_object_mut().unwrap();
    for schema in schemas.values_mut() {
        let is_request = schema["additionalProperties"] == false;
        let Some(Value::Object(fields)) = schema.get_mut("properties") else {
            continue;
        };
        for (name, field) in fields.iter_mut().filter(|_| is_request) {
            name_what_is_configured(name, field);
        }
        schema["additionalProperties"] = false.into();
    }
}

#[tokio::test]
async fn schemathesis_finds_no_server_error_and_no_reply_outside_the_document() {
    let setup = Installation::shared().setting("user_ids = 'text'");
    let likes = setup.kinds(KINDS).start().await;
    let mut document = likes.api(0).get("/openapi.json").await.ok();
    tighten(&mut document);
    fs::write(likes.directory().join("openapi.json"), document.to_string()).unwrap();

    let setting = |name, default: &str| env::var(name).unwrap_or(default.into());
    let mut command = python_tool(&likes, "schemathesis");
    command
        .args(["run", "openapi.json", "--url", likes.apis[0].url()])
        .args([
            "--header",
            &format!("Authorization: Bearer {}", likes.token),
        ])
        .args(["--seed", &setting("FUZZ_SEED", "1")])
        .args(["--max-examples", &setting("FUZZ_EXAMPLES", "20")])
        .args(["--checks", CHECKS, "--suppress-health-check", "all"])
        .args(["--generation-database", "none", "--max-redirects", "0"])
        .args(["--report", "har", "--report-har-path", "calls.har"]);
    let output = tokio::process::Command::from(command)
        .kill_on_drop(true)
        .output()
        .await;
    println!("{}", Run::from(output.unwrap()).exits(0).stdout);

    // Refusals alone would show nothing about a route's reply.
    let calls = fs::read(likes.directory().join("calls.har")).unwrap();
    let calls: Value = serde_json::from_slice(&calls).unwrap();
    let calls = calls["log"]["entries"].as_array().unwrap();
    for route in ROUTES.iter() {
        let succeeded = |call: &Value| {
            let url: url::Url = call["request"]["url"].as_str().unwrap().parse().unwrap();
            call["response"]["status"].as_u64() < Some(300)
                && call["request"]["method"] == route.method
                && crate::access::is_path_of(url.path(), route)
        };
        assert!(calls.iter().any(succeeded), "no call succeeded: {route:?}");
    }
}
