//! A real kube-apiserver on loopback. It has no nodes and no controllers: it only judges and stores.

use std::fs;
use std::path::Path;
use std::process::Command;

use like_testkit::{Port, Process, Signal, installed_program};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::{each, run, text, tool};
use crate::manual::Shell;

pub const CHART: &str = "deploy/helm/likes";

struct Cluster {
    _processes: [Process; 2],
    _ports: [Port; 3],
    home: TempDir,
}

impl Cluster {
    async fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let home = directory.path();
        let ports = [(); 3].map(|()| Port::reserve().unwrap());
        let [port, client, peer] = &ports;
        let [client, peer] = [client, peer].map(|port| format!("http://{}", port.address()));
        let start = |name: &str, flags: String| {
            let mut command = tool(name, home);
            command.current_dir(home).args(flags.split_whitespace());
            let log = home.join(format!("{name}.log"));
            Process::logged(&mut command, &log, Signal::SIGKILL).unwrap()
        };

        let token = uuid::Uuid::new_v4().simple().to_string();
        fs::write(
            home.join("tokens"),
            format!("{token},test,1,system:masters"),
        )
        .unwrap();
        let mut openssl = installed_program(&["openssl"]).unwrap();
        fs::write(
            home.join("key"),
            run(openssl.args(["genrsa", "2048"]), "").unwrap(),
        )
        .unwrap();
        let server = format!("https://{}", port.address());
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": "test", "cluster": { "server": server, "certificate-authority": "apiserver.crt" } }],
            "users": [{ "name": "test", "user": { "token": token } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
            "current-context": "test",
        });
        fs::write(home.join("kubeconfig"), kubeconfig.to_string()).unwrap();

        let etcd = start(
            "etcd",
            format!(
                "--listen-client-urls={client} --advertise-client-urls={client} \
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} \
             --initial-cluster=default={peer}"
            ),
        );
        let mut apiserver = start(
            "kube-apiserver",
            format!(
                "--etcd-servers={client} --bind-address=127.0.0.1 --secure-port={port} --cert-dir=. \
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
             --service-cluster-ip-range=10.0.0.0/24 --token-auth-file=tokens \
             --authorization-mode=RBAC --service-account-issuer={server} \
             --service-account-key-file=key --service-account-signing-key-file=key"
            ),
        );
        let kubectl = |args: &str, input| run(tool("kubectl", home).args(args.split(' ')), input);
        let is_ready = || async { kubectl("get --raw /readyz", "").is_ok() };
        if let Err(error) = apiserver.wait_until("kube-apiserver", is_ready).await {
            let log = fs::read_to_string(home.join("kube-apiserver.log")).unwrap();
            panic!("{error}\n{log}");
        }
        kubectl("apply -f -", include_str!("crds.yaml")).unwrap();
        // `kubectl wait` fails on a definition that has no conditions yet.
        let is_served = || async { kubectl("get servicemonitors,prometheusrules", "").is_ok() };
        apiserver.wait_until("the CRDs", is_served).await.unwrap();
        Self {
            _processes: [apiserver, etcd],
            _ports: ports,
            home: directory,
        }
    }
}

/// A test's own namespace, at the restricted Pod Security level.
pub struct Namespace {
    name: String,
    home: &'static Path,
}

impl Namespace {
    pub async fn new() -> Self {
        static CLUSTER: OnceCell<Cluster> = OnceCell::const_new();
        let this = Self {
            name: format!("test-{:x}", rand::random::<u64>()),
            home: CLUSTER.get_or_init(Cluster::start).await.home.path(),
        };
        let labels = json!({
            "pod-security.kubernetes.io/enforce": "restricted",
            "pod-security.kubernetes.io/warn": "restricted",
        });
        let metadata = json!({ "name": this.name, "labels": labels });
        let namespace = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata });
        this.apply(&namespace.to_string()).unwrap();
        this
    }

    fn command(&self, program: &str, args: &str) -> Command {
        let mut command = tool(program, self.home);
        command
            .args(["--namespace", &self.name])
            .args(args.split(' '));
        command
    }

    /// A terminal whose kubectl and helm reach this cluster and no other.
    pub fn shell(&self, directory: &Path) -> Shell {
        let mut template = tool("kubectl", self.home);
        let tools = Path::new(template.get_program()).with_file_name("");
        template.env("PATH", format!("{}:/usr/bin:/bin", tools.display()));
        Shell::start(&template, true, directory)
    }

    /// Fails on an unknown field, and on any warning, such as of Pod Security or a deprecated API.
    pub fn apply(&self, manifests: &str) -> Result<String, String> {
        let args = "apply --validate=strict --warnings-as-errors --filename -";
        run(&mut self.command("kubectl", args), manifests)
    }

    /// `verb` is such as `template` or `upgrade --install`. The release is named `likes`.
    pub fn helm(&self, verb: &str, values: &Value) -> Result<String, String> {
        let args = format!("{verb} likes {CHART} --values -");
        run(&mut self.command("helm", &args), &values.to_string())
    }

    /// As the server holds it, with its defaults. `what` is such as `service/likes-api`.
    pub fn get(&self, what: &str) -> Value {
        let args = format!("get {what} --output json");
        serde_json::from_str(&run(&mut self.command("kubectl", &args), "").unwrap()).unwrap()
    }

    /// Makes a Deployment's pod as its controller would, so that admission judges it.
    pub fn make_pod(&self, deployment: &str, edit: impl Fn(&mut Value)) -> Result<Value, String> {
        let mut pod = self.get(&format!("deployment/{deployment}"))["spec"]["template"].take();
        (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
        pod["metadata"]["generateName"] = json!(format!("{deployment}-"));
        edit(&mut pod);
        let mut create = self.command("kubectl", "create --output json --filename -");
        Ok(serde_json::from_str(&run(&mut create, &pod.to_string())?).unwrap())
    }

    /// The component of each object of a kind that a selector picks.
    pub fn select(&self, kind: &str, labels: &Value) -> Vec<String> {
        let labels = labels.as_object().unwrap().iter();
        let labels: Vec<_> = labels
            .map(|(name, value)| format!("{name}={}", text(value)))
            .collect();
        let found = self.get(&format!("{kind} --selector {}", labels.join(",")));
        let component = |object: &Value| {
            text(&object["metadata"]["labels"]["app.kubernetes.io/component"]).to_owned()
        };
        each(&found["items"]).map(component).collect()
    }
}
