//! The alert rules and the dashboard, held against promtool and a real Prometheus.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use like_testkit::{
    Api, Installation, Port, Process, Signal, Stores, encode, eventually, eventually_eq,
    installed_program,
};
use serde_json::{Value, json};

use crate::jobs;
use crate::outages::Links;
use crate::places::{read, repository};
use crate::residency::stock;

const FILES: &str = "deploy/helm/likes/files";
const RULE_TESTS: &str = "crates/testing/like-testkit/tests/system/monitoring/alerts.test.yaml";

fn promtool(args: &[&str], input: &str) {
    let mut command: Command = installed_program(&["promtool"]).unwrap();
    command
        .args(args)
        .current_dir(repository())
        .stdin(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    assert!(child.wait().unwrap().success(), "promtool {args:?}");
}

/// The metrics that a text names.
fn names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with("likes_")).collect()
}

/// Every value with this name, at any depth.
fn all<'a>(json: &'a Value, name: &str) -> Vec<&'a Value> {
    let within: Vec<_> = match json {
        Value::Object(fields) => fields.values().collect(),
        Value::Array(elements) => elements.iter().collect(),
        _ => Vec::new(),
    };
    let deeper = within.into_iter().flat_map(|inner| all(inner, name));
    json.get(name).into_iter().chain(deeper).collect()
}

struct Prometheus {
    api: Api,
    _process: Process,
    _port: Port,
}

impl Prometheus {
    async fn scraping(likes: &Installation) -> Self {
        let services = likes.apis.iter().chain(&likes.consumers);
        let targets: Vec<_> = services.map(|one| one.address().to_string()).collect();
        let config = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [repository().join(FILES).join("alerts.yaml")],
            "scrape_configs": [{
                "job_name": "likes",
                "static_configs": [{ "targets": targets, "labels": { "namespace": "a" } }],
            }],
        });
        let (directory, port) = (likes.directory(), Port::reserve().unwrap());
        fs::write(directory.join("prometheus.yml"), config.to_string()).unwrap();
        let mut command = installed_program(&["prometheus"]).unwrap();
        command
            .current_dir(directory)
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"])
            .arg(format!("--web.listen-address={}", port.address()));
        let log = directory.join("prometheus.log");
        let mut process = Process::logged(&mut command, &log, Signal::SIGKILL).unwrap();
        let api = Api::new(format!("http://{}", port.address()), None);
        let ready = process.wait_until("Prometheus", || api.is_ok("/-/ready"));
        (ready.await).unwrap_or_else(|_| panic!("{:?}", fs::read_to_string(log)));
        Self {
            api,
            _process: process,
            _port: port,
        }
    }

    /// Waits until a query has a number, and returns the names of that series' labels.
    async fn finds(&self, query: &str) -> BTreeSet<String> {
        let path = format!("/api/v1/query?query={}", encode(query));
        eventually(query, || async {
            let reply = self.api.get(&path).await.ok();
            let mut results = reply["data"]["result"].as_array().unwrap().iter();
            let found = results.find(|one| one["value"][1] != "NaN")?;
            Some(found["metric"].as_object()?.keys().cloned().collect())
        })
        .await
    }

    async fn rules(&self) -> Vec<Value> {
        let reply = self.api.get("/api/v1/rules").await.ok();
        let groups = all(&reply, "rules").into_iter();
        groups
            .flat_map(|rules| rules.as_array().unwrap().clone())
            .collect()
    }

    async fn shows_the_dashboard(&self) {
        let dashboard: Value =
            serde_json::from_str(&read(&format!("{FILES}/dashboard.json"))).unwrap();
        let targets = all(&dashboard, "targets").into_iter();
        let targets: Vec<_> = targets.flat_map(|some| some.as_array().unwrap()).collect();
        assert!(!targets.is_empty());
        for target in targets {
            let query = target["expr"].as_str().unwrap();
            let query = query
                .replace("$namespace", "a")
                .replace("$__rate_interval", "5m");
            let labels = self.finds(&query).await;
            for part in target["legendFormat"].as_str().unwrap().split("{{").skip(1) {
                let (label, _) = part.split_once("}}").unwrap();
                assert!(labels.contains(label), "no {label} in {query}");
            }
        }
        for variable in all(&dashboard, "definition") {
            let arguments = variable.as_str().unwrap().strip_prefix("label_values(");
            let arguments = arguments.unwrap().trim_end_matches(')');
            let (metric, label) = arguments.split_once(", ").unwrap();
            assert!(self.finds(metric).await.contains(label));
        }
    }

    /// The rules pass their tests on series that are spelled as the real ones are.
    async fn has_the_series_of_the_rule_tests(&self) {
        let tests = read(RULE_TESTS);
        let lines = tests
            .lines()
            .filter_map(|line| line.split_once("series: '"));
        let mut given = BTreeSet::new();
        for (_, series) in lines {
            let (name, labels) = series.split_once('{').unwrap();
            let labels = labels
                .split("=\"")
                .map(|part| part.rsplit([',', '"']).next().unwrap());
            let labels = labels.filter(|label| label.chars().all(char::is_alphabetic));
            let targets = ["__name__", "job", "instance", "namespace"];
            let labels: BTreeSet<_> = labels.chain(targets).map(str::to_owned).collect();
            assert_eq!(self.finds(name).await, labels, "{series}");
            given.insert(name);
        }
        let (runbook, rules) = (read("docs/operations.md"), self.rules().await);
        assert!(!rules.is_empty());
        for rule in rules {
            let name = rule["name"].as_str().unwrap();
            assert!(
                names(rule["query"].as_str().unwrap()).is_subset(&given),
                "{name}"
            );
            assert!(
                tests.contains(&format!("alertname=\"{name}\"")),
                "{name} has no test"
            );
            let section = format!("docs/operations.md#{}", name.to_lowercase());
            assert_eq!(rule["annotations"]["runbook"], section);
            assert!(
                runbook.contains(&format!("\n### {name}\n")),
                "{name} has no section"
            );
        }
    }
}

#[test]
fn each_alert_fires_when_it_should_and_not_before() {
    promtool(&["check", "rules", &format!("{FILES}/alerts.yaml")], "");
    promtool(&["test", "rules", RULE_TESTS], "");
}

#[tokio::test]
async fn every_query_and_alert_finds_its_series_and_every_metric_is_documented() {
    let mut links = Links::to(&Stores::shared()).await;
    let mut likes = links.install().await;
    let (api, prometheus) = (likes.api(0), Prometheus::scraping(&likes).await);
    // Something of everything, again and again, so that each rate has two samples that differ.
    let traffic = async {
        for post in 2.. {
            stock(&likes, post..=post, 1).await;
            api.state("post", post, 1).await;
            api.like("post", post, 2).await;
            api.like("post", "first", 1).await;
            let erase = json!({ "type": "erase_items", "kind": "post", "items": [0] });
            jobs::run(&api, erase).await;
        }
    };
    links.redis.cut().await;
    api.like("post", 1, 1).await.problem(503);
    links.redis.restore().await.unwrap();
    crate::crowd::answered(|| api.like("post", 1, 1)).await;
    let checks = async {
        prometheus.shows_the_dashboard().await;
        prometheus.has_the_series_of_the_rule_tests().await;
    };
    tokio::select! {
        () = traffic => {}
        () = checks => {}
    }

    let mut served = String::new();
    for service in likes.services() {
        let page = service.api().get("/metrics").await.text;
        promtool(&["check", "metrics"], &page);
        served.extend(
            page.split_inclusive('\n')
                .filter(|line| line.starts_with("# TYPE")),
        );
    }
    assert_eq!(names(&served), names(&read("docs/monitoring.md")));

    links.broker.cut().await;
    api.like("post", 1, 2).await;
    eventually_eq(Ok(()), || async {
        let rules = prometheus.rules().await;
        let is_active =
            |name| (rules.iter()).any(|rule| rule["name"] == name && rule["state"] != "inactive");
        let is_right = ["LikesStoreAway", "LikesDegraded"]
            .into_iter()
            .all(is_active)
            && rules.iter().all(|rule| rule["health"] == "ok");
        is_right.then_some(()).ok_or(rules.clone())
    })
    .await;
}
