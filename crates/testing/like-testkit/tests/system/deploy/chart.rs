//! What kube-apiserver makes of the chart and the plain manifests.

use std::fs;

use serde_json::{Value, json};

use super::cluster::Namespace;
use super::{each, repository, text};

const SERVICES: [(&str, &str); 2] = [
    ("likes-api", "like-api"),
    ("likes-consumer", "counter-consumer"),
];

#[tokio::test]
#[ignore = "make test-deploy"]
async fn the_plain_manifests_pass_the_restricted_level_and_each_selects_its_own_pods() {
    let namespace = Namespace::new().await;
    let manifests = fs::read_to_string(repository().join("deploy/kubernetes/likes.yaml"));
    namespace.apply(&manifests.unwrap()).unwrap();
    for (name, _) in SERVICES {
        let pod = namespace.make_pod(name, |_| {}).unwrap();
        let image = format!("likes:{}", env!("CARGO_PKG_VERSION"));
        assert_eq!(pod["spec"]["containers"][0]["image"], image);
    }
    let lax = |pod: &mut Value| pod["spec"]["securityContext"] = json!({});
    let refusal = namespace.make_pod("likes-api", lax).unwrap_err();
    assert!(refusal.contains("violates PodSecurity"), "{refusal}");

    for (name, program) in SERVICES {
        for (kind, selector) in [
            ("service", "/spec/selector"),
            ("poddisruptionbudget", "/spec/selector/matchLabels"),
            ("networkpolicy", "/spec/podSelector/matchLabels"),
            (
                "deployment",
                "/spec/template/spec/topologySpreadConstraints/0/labelSelector/matchLabels",
            ),
        ] {
            let object = namespace.get(&format!("{kind}/{name}"));
            let selected = namespace.select("pods", object.pointer(selector).unwrap());
            assert_eq!(selected, [program], "{kind}/{name}");
        }
    }
    let scaled = namespace.get("hpa/likes-api")["spec"]["scaleTargetRef"].take();
    let scaled = namespace.get(&format!(
        "{}/{}",
        text(&scaled["kind"]),
        text(&scaled["name"])
    ));
    assert_eq!(
        scaled["spec"]["template"]["spec"]["containers"][0]["name"],
        "like-api"
    );
}

#[tokio::test]
#[ignore = "make test-deploy"]
async fn every_option_of_the_chart_reaches_the_cluster() {
    let namespace = Namespace::new().await;
    let placement = json!({
        "nodeSelector": { "pool": "services" },
        "tolerations": [{ "key": "pool", "operator": "Exists" }],
        "affinity": { "podAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": [{ "topologyKey": "zone", "labelSelector": { "matchLabels": { "app": "shop" } } }] } },
        "priorityClassName": "system-cluster-critical",
    });
    let mut api = placement.clone();
    api["replicas"] = json!(7);
    api["autoscaling"] = json!({ "enabled": false });
    api["podLabels"] = json!({ "team": "feed" });
    api["podAnnotations"] = json!({ "team": "feed" });
    api["service"] = json!({ "type": "NodePort", "annotations": { "team": "feed" } });
    let stores = json!({ "ports": [{ "port": 5432, "protocol": "TCP" }] });
    let ca = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    let values = json!({
        "image": { "repository": "team/likes", "tag": "7", "pullSecrets": ["pull"] },
        "runAsUser": 1_000_680_000,
        "runAsGroup": null,
        "privateCa": ca,
        "env": [{ "name": "LIKES_JWT__PUBLIC_KEY_FILE", "value": "/etc/authority/key.pem" }],
        "volumes": [{ "name": "authority", "secret": { "secretName": "authority" } }],
        "volumeMounts": [{ "name": "authority", "mountPath": "/etc/authority" }],
        "api": api,
        "disruptionBudget": { "maxUnavailable": "25%" },
        "networkPolicy": { "scrapers": [], "egress": [stores] },
    });
    namespace
        .apply(&namespace.helm("template", &values).unwrap())
        .unwrap();

    let pod = namespace.make_pod("likes-api", |_| {}).unwrap();
    let deployment = namespace.get("deployment/likes-api");
    for (field, value) in placement.as_object().unwrap() {
        assert_eq!(&deployment["spec"]["template"]["spec"][field], value);
    }
    assert_eq!(deployment["spec"]["replicas"], 7);
    assert_eq!(namespace.get("hpa")["items"], json!([]));
    for (at, expected) in [
        ("/metadata/labels/team", json!("feed")),
        ("/metadata/annotations/team", json!("feed")),
        ("/spec/imagePullSecrets/0/name", json!("pull")),
        ("/spec/securityContext/runAsUser", json!(1_000_680_000)),
        ("/spec/containers/0/image", json!("team/likes:7")),
        ("/spec/containers/0/volumeMounts/1/name", json!("authority")),
    ] {
        assert_eq!(pod.pointer(at), Some(&expected), "{at}");
    }
    assert_eq!(pod.pointer("/spec/securityContext/runAsGroup"), None);

    assert_eq!(namespace.get("configmap/likes")["data"]["ca.pem"], ca);
    let ca_file = json!({ "name": "LIKES_CA_FILE", "value": "/etc/likes/ca.pem" });
    assert!(each(&pod["spec"]["containers"][0]["env"]).any(|variable| *variable == ca_file));

    // With nobody to admit there must be no rule, since one without a `from` admits everyone.
    let policy = namespace.get("networkpolicy/likes-consumer")["spec"].take();
    assert_eq!(policy["ingress"], Value::Null);
    assert_eq!(policy["policyTypes"], json!(["Ingress", "Egress"]));
    assert_eq!(policy["egress"][1], stores);
}

#[tokio::test]
#[ignore = "make test-deploy"]
async fn monitoring_finds_both_services_and_carries_the_rules_and_the_dashboard() {
    let namespace = Namespace::new().await;
    let on = json!({ "enabled": true });
    let monitoring = json!({ "serviceMonitor": on, "rules": on, "dashboard": on, "labels": { "release": "stack" } });
    let manifests = namespace.helm("template", &json!({ "monitoring": monitoring }));
    namespace.apply(&manifests.unwrap()).unwrap();

    let monitor = namespace.get("servicemonitors/likes");
    assert_eq!(monitor["metadata"]["labels"]["release"], "stack");
    let scraped = namespace.select("services", &monitor["spec"]["selector"]["matchLabels"]);
    assert_eq!(scraped, SERVICES.map(|(_, program)| program));
    for (name, _) in SERVICES {
        let port = namespace.get(&format!("service/{name}"))["spec"]["ports"][0].take();
        assert_eq!(port["name"], monitor["spec"]["endpoints"][0]["port"]);
    }

    let file =
        |name| fs::read_to_string(repository().join("deploy/helm/likes/files").join(name)).unwrap();
    let rules = namespace.get("prometheusrules/likes");
    let rules = each(&rules["spec"]["groups"]).flat_map(|group| each(&group["rules"]));
    assert_eq!(rules.count(), file("alerts.yaml").matches(" expr:").count());
    let dashboard = namespace.get("configmap/likes-dashboard");
    assert_eq!(dashboard["data"]["likes.json"], file("dashboard.json"));
}

#[tokio::test]
#[ignore = "make test-deploy"]
async fn an_upgrade_restarts_the_pods_only_if_the_configuration_changed() {
    let namespace = Namespace::new().await;
    let upgrade = |config: &str| {
        namespace
            .helm("upgrade --install", &json!({ "config": config }))
            .unwrap();
        assert_eq!(
            namespace.get("configmap/likes")["data"]["likes.toml"],
            config
        );
        SERVICES.map(|(name, _)| {
            namespace.get(&format!("deployment/{name}"))["spec"]["template"].take()
        })
    };
    let first = upgrade("[kinds.post.actions.like]\n");
    assert_eq!(upgrade("[kinds.post.actions.like]\n"), first);
    let changed = upgrade("  # {{ .Values }} é\r\n[kinds.post.actions.favourite]\r\n");
    assert!(changed[0] != first[0] && changed[1] != first[1]);
}

#[tokio::test]
#[ignore = "make test-deploy"]
async fn a_wrong_value_is_refused_by_its_name() {
    let namespace = Namespace::new().await;
    for (values, name) in [
        (json!({ "api": { "replica": 3 } }), "replica"),
        (json!({ "api": { "port": 80 } }), "/api/port"),
        (
            json!({ "api": { "replicas": 9 } }),
            "api.autoscaling.maxReplicas",
        ),
        (json!({ "config": { "partitions": 2 } }), "/config"),
        (json!({ "runAsUser": 0 }), "/runAsUser"),
    ] {
        let refusal = namespace.helm("template", &values).unwrap_err();
        assert!(refusal.contains(name), "{refusal}");
    }
}
