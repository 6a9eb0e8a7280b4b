//! The Compose file as Compose reads it, with the test's servers in place of its three stores.

use std::fs;

use like_testkit::{Api, Installation, Port, eventually_eq};
use serde_json::{Value, json};
use tempfile::TempDir;
use url::Url;

use super::container::{Container, instructions};
use super::{each, run, text, tool};
use crate::toggles::written;

const TOKEN: &str = "0123456789abcdef0123456789abcdef";

fn services(token: &str) -> Result<Value, String> {
    let home = TempDir::new().unwrap();
    let mut compose = tool("docker-compose", home.path());
    let nowhere = format!("unix://{}/no-engine", home.path().display());
    compose
        .env("DOCKER_HOST", nowhere)
        .env("LIKES_TOKEN", token);
    compose.args([
        "--file",
        "deploy/compose.yaml",
        "config",
        "--format",
        "json",
    ]);
    let mut project: Value = serde_json::from_str(&run(&mut compose, "")?).unwrap();
    Ok(project["services"].take())
}

/// The place and the text of each of the repository's files that a service mounts.
fn files(service: &Value) -> impl Iterator<Item = (&str, String)> {
    let binds = each(&service["volumes"]).filter(|volume| volume["type"] == "bind");
    binds.map(|bind| {
        (
            text(&bind["target"]),
            fs::read_to_string(text(&bind["source"])).unwrap(),
        )
    })
}

#[test]
#[ignore = "make test-deploy"]
fn the_compose_file_wants_a_token_and_its_addresses_agree() {
    assert!(services("").unwrap_err().contains("openssl rand"));
    let services = services(TOKEN).unwrap();
    let api = &services["like-api"];
    let store = |variable: &str| {
        let url: Url = text(&api["environment"][variable]).parse().unwrap();
        (&services[url.host_str().unwrap()], url)
    };
    let (redis, url) = store("LIKES_REDIS_URL");
    let password = each(&redis["command"])
        .skip_while(|word| *word != "--requirepass")
        .nth(1);
    assert_eq!(password.map(text), url.password());
    let (rabbitmq, url) = store("LIKES_AMQP_URL");
    let login =
        json!({ "RABBITMQ_DEFAULT_USER": url.username(), "RABBITMQ_DEFAULT_PASS": url.password() });
    assert_eq!(rabbitmq["environment"], login);
    let (postgres, url) = store("LIKES_DATABASE_URL");
    let login = json!({ "POSTGRES_USER": url.username(), "POSTGRES_PASSWORD": url.password(), "POSTGRES_DB": url.path()[1..] });
    assert_eq!(postgres["environment"], login);

    let listen = format!("LIKES_LISTEN=0.0.0.0:{}", api["ports"][0]["target"]);
    assert!(instructions("ENV").any(|variable| variable == listen));
    let rust = format!("rust:{}-", env!("CARGO_PKG_RUST_VERSION"));
    assert!(instructions("FROM").any(|base| base.starts_with(&rust)));
}

#[tokio::test]
#[ignore = "make test-deploy"]
async fn the_compose_files_services_become_healthy_and_keep_its_table() {
    let services = services(TOKEN).unwrap();
    let (_, tables) = files(&services["postgres"]).next().unwrap();
    let site = Installation::shared()
        .tables(&tables)
        .apis(0)
        .consumers(0)
        .prepare()
        .await;
    let mut stores = site.stores.clone();
    stores.database_url = site.finding_tables(&stores.database_url);
    let ports = [(); 2].map(|()| Port::reserve().unwrap());

    let [api, _consumer] = ["like-api", "counter-consumer"].map(|name| {
        let (service, mut container) = (&services[name], Container::new());
        for (name, value) in service["environment"].as_object().unwrap() {
            container.set(name, text(value));
        }
        for (name, url) in stores.variables("LIKES_") {
            container
                .environment
                .entry(name)
                .and_modify(|given| *given = url);
        }
        container.set("LIKES_NAMESPACE", &site.namespace);
        container.set("LIKES_LISTEN", ports[0].address());
        container.set("LIKES_CONSUMER_LISTEN", ports[1].address());
        files(service).for_each(|(path, content)| container.mount(path, &content));
        container.start(&each(&service["command"]).map(text).collect::<Vec<_>>());
        container
    });
    let check = each(&services["like-api"]["healthcheck"]["test"]);
    let check: Vec<_> = check.skip(1).map(text).collect();
    eventually_eq(Ok(()), || async { api.exec(&check).await.map(drop) }).await;

    let caller = Api::new(format!("http://{}", ports[0].address()), Some(TOKEN));
    assert_eq!(caller.like("post", 2, 7).await.ok(), written(true, true, 1));
    eventually_eq(Some(1), || site.post_count(2)).await;
}
