//! The installation that a page takes for granted: that of `make dev`, with the page's own
//! configuration and tables if it has any.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::{env, fs};

use like_testkit::{Installation, built_directory, installed_program};

use super::page::{Page, Usage};
use super::reader::Reader;
use crate::places::{installed, read, repository};

/// What the services and the shell have beside a test's usual variables.
fn variables(likes: &Installation, config: &str) -> Vec<(String, String)> {
    let keys = config.split("[keys.").skip(1);
    let keys = keys.map(|rest| rest.split(']').next().unwrap().to_uppercase());
    let token = |key| (format!("LIKES_KEYS__{key}__TOKEN"), format!("{key:0<32}"));
    let ours = [
        ("LIKES_NAMESPACE", likes.namespace.clone()),
        (
            "LIKES_DATABASE_URL",
            likes.finding_tables(&likes.stores.database_url),
        ),
        ("LIKES_KEYS__DEV__TOKEN", likes.token.clone()),
        ("LIKES_KEYS__DEV__SCOPES", "read,write,admin".into()),
    ];
    let ours = ours.map(|(name, value)| (name.into(), value));
    keys.map(token).chain(ours).collect()
}

/// `.env.example` as its reader fills it in, so that it names no server but the test's own.
fn filled_in(template: &Command) -> String {
    let fill = |line: &str| {
        let name = line.split('=').next().unwrap();
        let value = template.get_envs().find(|(known, _)| *known == name);
        match value.and_then(|(_, value)| value) {
            Some(value) if line.contains("127.0.0.1") || line.ends_with('=') => {
                format!("{name}={value:?}\n")
            }
            _ if line.contains("127.0.0.1") => panic!("{line} would stay as it is"),
            _ => format!("{line}\n"),
        }
    };
    read(".env.example").lines().map(fill).collect()
}

/// A command whose environment is that of the reader's shell.
fn template(likes: &Installation, variables: &[(String, String)]) -> Command {
    let psql = installed_program(&["psql"]).unwrap();
    let (_, path) = psql.get_envs().find(|(name, _)| *name == "PATH").unwrap();
    let python = installed("LIKES_TEST_PYTHON").parent().unwrap().into();
    let path =
        ([built_directory().unwrap(), python].into_iter()).chain(env::split_paths(path.unwrap()));
    let mut template = likes.likectl(&[]);
    template
        .envs(variables.iter().cloned())
        .env("LIKES_LISTEN", likes.apis[0].address().to_string())
        .env(
            "LIKES_CONSUMER_LISTEN",
            likes.consumers[0].address().to_string(),
        )
        .env(
            "APP_DATABASE_URL",
            likes.finding_tables(&likes.stores.database_url),
        )
        .env("PATH", env::join_paths(path).unwrap())
        .envs([("no_proxy", "*"), ("NO_PROXY", "*")])
        .envs([("npm_config_offline", "true"), ("PSQLRC", "/dev/null")])
        .envs([("PYTHONDONTWRITEBYTECODE", "1")]);
    template
}

/// Makes the page's installation, which is not started yet, and its reader.
pub async fn prepare(page: Page) -> (Installation, Reader) {
    let tables = read("deploy/posts.sql") + &page.joined(&Usage::Schema);
    let mut likes = Installation::shared().tables(&tables).prepare().await;
    let mut config = page.joined(&Usage::Configuration);
    if config.is_empty() {
        config = read("deploy/likes.toml");
    }
    fs::write(likes.config_path(), &config).unwrap();
    let variables = variables(&likes, &config);
    for service in likes.services() {
        for (name, value) in &variables {
            service.env(name, value);
        }
    }

    let (template, directory) = (template(&likes, &variables), likes.directory());
    fs::write(directory.join(".env.example"), filled_in(&template)).unwrap();
    for name in ["deploy", "examples"] {
        symlink(repository().join(name), directory.join(name)).unwrap();
    }
    let modules = installed("LIKES_TEST_NODE_MODULES");
    symlink(modules, directory.join("node_modules")).unwrap();
    let mut reader = Reader::new(page, &template, directory);
    let shorthand = &Page::at("docs/api.md").blocks[0].text;
    reader.shell.run(shorthand).await.unwrap();
    (likes, reader)
}
