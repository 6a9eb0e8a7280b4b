//! Every page's examples, run against an installation of its own.

use std::fs;

use futures_util::{StreamExt, stream};
use like_testkit::{Port, Process, Signal, built_program, eventually_eq};
use tempfile::TempDir;

use super::page::{Page, Usage};
use super::reader::Reader;
use super::{example, site};
use crate::likectl::Run;
use crate::places::repository;

/// These have tests of their own, which follow them to the end too.
const APART: [&str; 3] = ["README.md", "docs/clients.md", "docs/migrating.md"];

#[tokio::test]
async fn every_page_gives_what_it_shows() {
    let follow = async |page: Page| {
        let starts_them_itself = page.joined(&Usage::Script).contains("like-api &");
        let (mut likes, mut reader) = site::prepare(page).await;
        if !starts_them_itself {
            likes.start().await;
        }
        reader.follow_to_the_end().await.err()
    };
    let needs_a_site = |page: &Page| {
        let usages = [
            Usage::Configuration,
            Usage::Schema,
            Usage::Script,
            Usage::Session,
        ];
        usages.iter().any(|usage| !page.joined(usage).is_empty()) && !APART.contains(&&*page.path)
    };
    let pages = stream::iter(Page::all().into_iter().filter(needs_a_site));
    let faults: Vec<_> = pages.map(follow).buffer_unordered(3).collect().await;
    assert!(faults.len() > 5, "the pages were not found");
    let faults = Vec::from_iter(faults.into_iter().flatten());
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[tokio::test]
async fn the_readme_works_beside_make_dev_which_stops_on_ctrl_c() {
    let mut make = std::process::Command::new("make");
    make.args(["--dry-run", "--silent", "dev", "SERVERS=debian"]);
    make.current_dir(repository());
    let recipe = Run::of(make).await.exits(0).stdout;
    let (_, args) = recipe.trim().rsplit_once("/like-testkit ").unwrap();

    let (checkout, ports) = (
        TempDir::new().unwrap(),
        [(); 2].map(|()| Port::reserve().unwrap()),
    );
    std::os::unix::fs::symlink(repository().join("deploy"), checkout.path().join("deploy"))
        .unwrap();
    let mut dev = built_program("like-testkit").unwrap();
    dev.args(args.split(' ')).current_dir(&checkout);
    dev.envs(std::env::vars().filter(|(name, _)| name == "LIKES_SERVERS_PREFIX"));
    dev.env("LIKES_LISTEN", ports[0].address().to_string());
    dev.env("LIKES_CONSUMER_LISTEN", ports[1].address().to_string());
    let log = checkout.path().join("dev.log");
    let mut dev = Process::logged(&mut dev, &log, Signal::SIGTERM).unwrap();
    let said = || fs::read_to_string(&log).unwrap();
    let ready = dev.wait_until("make dev", || async { said().contains("Ready.") });
    ready.await.unwrap_or_else(|_| panic!("{}", said()));

    let mut terminal = built_program("likectl").unwrap();
    terminal.envs([("no_proxy", "*"), ("PSQLRC", "/dev/null")]);
    let mut reader = Reader::new(Page::at("README.md"), &terminal, checkout.path());
    let followed = reader.follow_to_the_end().await;
    followed.unwrap_or_else(|fault| panic!("{fault}"));
    assert!(
        dev.stop(Signal::SIGINT).await.unwrap().success(),
        "{}",
        said()
    );
}

#[tokio::test]
async fn each_client_is_made_as_the_manual_says_and_works() {
    let more =
        "[kinds.post.actions.view]\ntype = 'tally'\n[kinds.tag]\nids = 'text'\nactions.like = {}";
    let (mut likes, mut reader) = site::prepare(Page::at("docs/clients.md")).await;
    // What the longer tests below need.
    likes.edit_config("[kinds.post.actions.favourite]", more);
    likes.edit_config("column =", "rankings = true\ncolumn =");
    likes.start().await;
    let client = likes.api(0).client();
    // On a busy machine the example's own time limit may pass.
    eventually_eq(vec![Some(1), Some(0)], || async {
        example::like_and_show(&client).await.unwrap()
    })
    .await;
    let followed = reader.follow_to_the_end().await;
    followed.unwrap_or_else(|fault| panic!("{fault}"));

    let scripts = repository().join("crates/testing/like-testkit/tests/generated");
    let longer_tests = format!(
        "cp {scripts:?}/*_client.* .
         python python_client.py
         npx tsc --strict --skipLibCheck --module nodenext --target es2022 typescript_client.mts
         node typescript_client.mjs"
    );
    let printed = reader.shell.run(&longer_tests).await;
    assert_eq!(printed, Ok("passed\npassed\n".into()));
}
