//! docs/recipes.md, followed to the letter: its configuration, its SQL and its commands.

use std::{env, path::Path, process::Command};

use like_testkit::{Installation, Stores, installed_program};
use url::Url;

const RECIPES: &str = include_str!("../../../../docs/recipes.md");

/// The contents of the code blocks in one language, in order.
fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    let blocks = RECIPES.split("```").skip(1).step_by(2);
    blocks.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Runs commands as a reader would, and returns what they print.
fn shell(likes: &Installation, commands: &str) -> String {
    let (likectl, psql) = (likes.likectl(&[]), installed_program(&["psql"]).unwrap());
    let programs = [likectl.get_program(), psql.get_program()];
    let directories = programs.map(|program| Path::new(program).parent().unwrap().to_owned());
    let path = env::var_os("PATH").unwrap();
    let path = env::join_paths(directories.into_iter().chain(env::split_paths(&path)));
    let variables = likectl
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    let output = Command::new("sh")
        .args(["-ec", &(String::from_iter(blocks("sh")) + commands)])
        .envs(variables)
        .env("PATH", path.unwrap())
        .env("no_proxy", "*")
        .output()
        .unwrap();
    assert!(output.status.success(), "{commands}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Puts `…` in the place of each time.
fn without_times(reply: &str) -> String {
    let is_time = |text| chrono::DateTime::parse_from_rfc3339(text).is_ok();
    let parts = reply
        .split('"')
        .map(|text| if is_time(text) { "…" } else { text });
    Vec::from_iter(parts).join("\"")
}

#[tokio::test]
async fn every_recipe_gives_the_replies_that_it_shows() {
    // The recipes' tables have no schema, so they get a database.
    let host = Installation::shared().tables("").prepare().await;
    host.sql(&format!("CREATE DATABASE {}", host.namespace))
        .await;
    let mut url = Url::parse(&host.stores.database_url).unwrap();
    url.set_path(&host.namespace);
    let stores = Stores {
        database_url: url.into(),
        ..Stores::shared()
    };
    let setup = Installation::on(stores).kinds(&String::from_iter(blocks("toml")));
    let mut likes = setup.tables("").prepare().await;
    let tables = String::from_iter(blocks("sql"));
    likes
        .sql(&format!("SET LOCAL search_path = public; {tables}"))
        .await;
    likes.start().await;

    assert_eq!(blocks("console").count(), RECIPES.matches("\n## ").count());
    for example in blocks("console").flat_map(|block| block.split("$ ").skip(1)) {
        let (command, shown) = example.split_once('\n').unwrap();
        let printed = without_times(&shell(&likes, command));
        assert_eq!(printed.trim_end(), shown.trim_end(), "{command}");
    }
}
