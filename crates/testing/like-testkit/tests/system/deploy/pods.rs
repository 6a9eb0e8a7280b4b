//! The chart's pods are run as a kubelet would run them, from what kube-apiserver holds.

use base64::prelude::{BASE64_STANDARD, Engine};
use like_testkit::{Api, Installation, Port, Signal, eventually_eq};
use serde_json::{Value, json};

use super::cluster::Namespace;
use super::container::Container;
use super::{each, text};
use crate::outages::Links;
use crate::toggles::written;

const OPERATOR: &str = "the-operator's-token-0123456789abcdef";

struct Pod {
    container: Container,
    spec: Value,
}

impl Pod {
    fn start(namespace: &Namespace, deployment: &str) -> Self {
        let pod = namespace.make_pod(deployment, |_| {}).unwrap();
        let (spec, mut container) = (pod["spec"]["containers"][0].clone(), Container::new());
        let data = |kind: &str, name: &Value| {
            let object = namespace.get(&format!("{kind}/{}", text(name)));
            object["data"].as_object().unwrap().clone()
        };
        for source in each(&spec["envFrom"]) {
            for (name, value) in data("secret", &source["secretRef"]["name"]) {
                let value = BASE64_STANDARD.decode(text(&value)).unwrap();
                container.set(&name, String::from_utf8(value).unwrap());
            }
        }
        for variable in each(&spec["env"]) {
            container.set(text(&variable["name"]), text(&variable["value"]));
        }
        for mount in each(&spec["volumeMounts"]) {
            let volume = each(&pod["spec"]["volumes"]).find(|one| one["name"] == mount["name"]);
            for (file, content) in data("configmap", &volume.unwrap()["configMap"]["name"]) {
                let path = format!("{}/{file}", text(&mount["mountPath"]));
                container.mount(&path, text(&content));
            }
        }
        let words = each(&spec["command"]).chain(each(&spec["args"]));
        container.start(&words.map(text).collect::<Vec<_>>());
        Self { container, spec }
    }

    fn at(&self, port: &Value, token: Option<&str>) -> Api {
        let port = each(&self.spec["ports"]).find(|one| one["name"] == *port);
        Api::new(
            format!("http://127.0.0.1:{}", port.unwrap()["containerPort"]),
            token,
        )
    }

    /// Whether it is alive, and whether it is ready.
    async fn probes(&self) -> [bool; 2] {
        let probe = async |name: &str| {
            let get = &self.spec[name]["httpGet"];
            self.at(&get["port"], None).is_ok(text(&get["path"])).await
        };
        [probe("livenessProbe").await, probe("readinessProbe").await]
    }
}

struct Release {
    api: Pod,
    consumer: Pod,
    /// Through the Service, with the key `backend`.
    caller: Api,
    links: Links,
    site: Installation,
    _ports: [Port; 2],
}

impl Release {
    /// Follows docs/kubernetes.md. Only addresses and the namespace differ from the defaults.
    async fn install(mut values: Value) -> Self {
        let site = Installation::shared().apis(0).consumers(0).prepare().await;
        let links = Links::to(&site.stores).await;
        let mut stores = links.stores();
        stores.database_url = site.finding_tables(&stores.database_url);
        let namespace = Namespace::new().await;
        let keys = json!({ "LIKES_KEYS__BACKEND__TOKEN": site.token, "LIKES_KEYS__OPERATOR__TOKEN": OPERATOR });
        let stores = Value::from_iter(stores.variables("LIKES_"));
        for (name, data) in [("likes-stores", stores), ("likes-keys", keys)] {
            let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name }, "stringData": data });
            namespace.apply(&secret.to_string()).unwrap();
        }
        let ports = [(); 2].map(|()| Port::reserve().unwrap());
        values["listenHost"] = json!("127.0.0.1");
        values["api"]["port"] = json!(ports[0].number());
        values["consumer"]["port"] = json!(ports[1].number());
        values["env"] = json!([{ "name": "LIKES_NAMESPACE", "value": site.namespace }]);
        namespace.helm("install", &values).unwrap();

        let [api, consumer] =
            ["likes-api", "likes-consumer"].map(|name| Pod::start(&namespace, name));
        for pod in [&consumer, &api] {
            eventually_eq([true, true], || pod.probes()).await;
        }
        let port = namespace.get("service/likes-api")["spec"]["ports"][0].take();
        Self {
            caller: api.at(&port["targetPort"], Some(&site.token)),
            api,
            consumer,
            links,
            site,
            _ports: ports,
        }
    }

    /// Expects every probe to pass, again and again, until like-api sees the stores in these states.
    async fn probe_until(&self, expected: [&str; 3]) {
        let operator = self.caller.with_token(Some(OPERATOR));
        eventually_eq(expected.map(Value::from), || async {
            let stores = operator.status().await["stores"].take();
            for pod in [&self.api, &self.consumer] {
                assert_eq!(pod.probes().await, [true, true], "with {stores}");
            }
            ["redis", "rabbitmq", "postgres"].map(|store| stores[store]["state"].clone())
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "make test-deploy"]
async fn the_charts_pods_keep_a_column_serve_likectl_and_drain() {
    let config = "[keys.backend]\nscopes = ['read', 'write']\n[keys.operator]\nscopes = ['admin']\n\
        [kinds.post.actions.like]\ncolumn = { table = 'posts', key = 'id', count = 'like_count' }";
    let values = json!({ "config": config, "api": { "drainSeconds": 3600 } });
    let mut release = Release::install(values).await;
    let Release {
        api,
        consumer,
        caller,
        site,
        ..
    } = &mut release;

    assert_eq!(caller.like("post", 1, 7).await.ok(), written(true, true, 1));
    for command in [&["likectl", "check"][..], &["likectl", "status", "--wait"]] {
        api.container.exec(command).await.unwrap();
    }
    assert_eq!(site.post_count(1).await, Some(1));
    for pod in [&*api, &*consumer] {
        let metrics = pod.at(&json!("http"), None).get("/metrics").await.text;
        assert!(metrics.contains("likes_build_info"), "{metrics}");
    }
    for page in ["/docs", "/docs/swagger-ui-bundle.js", "/openapi.json"] {
        assert!(caller.is_ok(page).await, "{page}");
    }
    let mut variables = consumer.container.environment.keys();
    assert!(!variables.any(|name| name.contains("KEYS")));

    api.container.process().signal(Signal::SIGTERM);
    eventually_eq([true, false], || api.probes()).await;
    assert_eq!(caller.like("post", 1, 8).await.ok(), written(true, true, 2));
    let stopped = consumer.container.process().stop(Signal::SIGTERM).await;
    assert!(stopped.unwrap().success());
}

#[tokio::test]
#[ignore = "make test-deploy"]
async fn no_outage_of_a_store_fails_a_running_pods_probes() {
    const UP: [&str; 3] = ["up"; 3];
    let mut release = Release::install(json!({})).await;
    release.links.each().iter().for_each(|link| link.silence());
    release.probe_until(["away"; 3]).await;
    // The consumer too must have noticed, of both of its stores.
    eventually_eq([true, true], || async {
        let log = release.consumer.container.log();
        let warns = |subject| {
            log.lines()
                .any(|line| line.contains("WARN") && line.contains(subject))
        };
        ["ledger queue", "tidying"].map(warns)
    })
    .await;
    release.probe_until(["away"; 3]).await;

    for link in release.links.each() {
        link.restore().await.unwrap();
    }
    release.probe_until(UP).await;

    for store in 0..3 {
        let mut states = UP;
        states[store] = "away";
        release.links.each()[store].cut().await;
        release.probe_until(states).await;
        release.links.each()[store].restore().await.unwrap();
        release.probe_until(UP).await;
    }
    crate::crowd::answered(|| release.caller.like("post", 1, 7)).await;
}
