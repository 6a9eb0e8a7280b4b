//! Clients generated from the served document, by the commands in docs/clients.md.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use like_testkit::Installation;

use super::{installed, python_tool, tool};
use crate::likectl::Run;

const KINDS: &str = "
    [kinds.post.actions]
    like = { rankings = true }
    view = { type = 'tally' }
    [kinds.tag]
    ids = 'text'
    actions.like = {}
";

/// An installation whose directory has the document and this script.
async fn with_script(name: &str, script: &str) -> Installation {
    let likes = Installation::shared().kinds(KINDS).start().await;
    let document = likes.api(0).get("/openapi.json").await.text;
    fs::write(likes.directory().join("openapi.json"), document).unwrap();
    fs::write(likes.directory().join(name), script).unwrap();
    likes
}

async fn run(mut command: Command, args: &str) -> Run {
    command.args(args.split(' '));
    Run::of(command).await.exits(0)
}

#[tokio::test]
async fn a_generated_python_client_works() {
    let likes = with_script("test.py", include_str!("../../generated/python_client.py")).await;
    let mut generator = python_tool(&likes, "openapi-python-client");
    // It formats its output with the ruff that is installed beside it.
    generator.env("PATH", installed("LIKES_TEST_PYTHON").parent().unwrap());
    let args =
        "generate --path openapi.json --meta none --output-path likes_client --fail-on-warning";
    run(generator, args).await;
    run(python_tool(&likes, "python"), "test.py")
        .await
        .says("passed");
}

#[tokio::test]
async fn a_generated_typescript_client_works() {
    let likes = with_script(
        "test.mts",
        include_str!("../../generated/typescript_client.mts"),
    )
    .await;
    let modules = installed("LIKES_TEST_NODE_MODULES");
    symlink(&modules, likes.directory().join("node_modules")).unwrap();
    let node_tool = |name| tool(&likes, modules.join(".bin").join(name));
    run(
        node_tool("openapi-typescript"),
        "openapi.json -o likes.d.ts",
    )
    .await;
    let args = "--strict --skipLibCheck --module nodenext --target es2022 test.mts";
    run(node_tool("tsc"), args).await;
    run(tool(&likes, "node".into()), "test.mjs")
        .await
        .says("passed");
}
