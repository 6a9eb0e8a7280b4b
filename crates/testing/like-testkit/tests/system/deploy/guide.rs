//! The commands of docs/kubernetes.md, as far as a cluster without nodes can take them.

use std::{fs, os::unix::fs::symlink};

use tempfile::TempDir;

use super::{cluster::Namespace, repository};
use crate::manual::{Page, Usage};

#[tokio::test]
#[ignore = "make test-deploy"]
async fn the_guides_commands_install_the_chart_with_its_files() {
    let directory = TempDir::new().unwrap();
    symlink(repository().join("deploy"), directory.path().join("deploy")).unwrap();
    let mut shell = Namespace::new().await.shell(directory.path());
    let given = "REGISTRY=team LIKES_REDIS_URL=r LIKES_AMQP_URL=a LIKES_DATABASE_URL=d";
    shell.run(given).await.unwrap();

    for block in Page::at("docs/kubernetes.md").blocks {
        if let Ok(Usage::File(name)) = block.usage() {
            fs::write(directory.path().join(name), &block.text).unwrap();
        } else if !block.text.starts_with("docker") && !block.text.contains(" exec ") {
            // No pod ever gets ready here.
            shell.run(&block.text.replace(" --wait", "")).await.unwrap();
        }
    }
    let get = "kubectl -n likes get deployments,configmaps,secrets,servicemonitors -o yaml";
    let installed = shell.run(get).await.unwrap();
    for part in [
        "image: team/likes:",
        "like_count",
        "LIKES_KEYS__OPERATOR__TOKEN",
        "release: kube-prometheus-stack",
    ] {
        assert!(installed.contains(part), "no {part} in:\n{installed}");
    }
}
