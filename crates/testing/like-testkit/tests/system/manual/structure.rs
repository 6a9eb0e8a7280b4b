//! Links lead somewhere, and a block that is not run is checked as far as it can be.

use std::fs;
use std::process::Command;

use like_runtime::Config;
use tempfile::TempDir;

use super::page::{Block, Page, Usage};
use crate::places::repository;

#[track_caller]
pub fn expect_none(faults: impl IntoIterator<Item = String>) {
    let faults = Vec::from_iter(faults);
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let kept = heading.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
    kept.to_lowercase().replace(' ', "-")
}

fn leads_somewhere(page: &Page, link: &str) -> bool {
    let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
    let own = repository().join(&page.path);
    let target = if file.is_empty() {
        own
    } else {
        own.with_file_name(file)
    };
    let has_anchor = || {
        let headings = Page::at(target.to_str().unwrap()).headings;
        headings.iter().any(|heading| anchor(heading) == wanted)
    };
    target.exists() && (wanted.is_empty() || has_anchor())
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_and_the_readme_leads_to_every_page() {
    let (readme, mut faults) = (Page::at("README.md"), Vec::new());
    for page in Page::all() {
        let links = page.links.iter().filter(|link| !link.contains("://"));
        let broken = links.filter(|link| !leads_somewhere(&page, link));
        faults.extend(broken.map(|link| format!("{}: {link} leads nowhere", page.path)));
        if page.path != readme.path && !readme.links.contains(&page.path) {
            faults.push(format!("README.md has no link to {}", page.path));
        }
    }
    expect_none(faults);
}

/// Has a program check a block's syntax, without running it.
fn parses(block: &Block, file: &str, [program, flag]: [&str; 2]) -> Result<(), String> {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join(file);
    fs::write(&file, &block.text).unwrap();
    let output = Command::new(program).arg(flag).arg(file).output().unwrap();
    let error = String::from_utf8_lossy(&output.stderr).into();
    output.status.success().then_some(()).ok_or(error)
}

fn loads(toml: &str) -> Result<(), String> {
    let config = Config::parse(toml, Default::default());
    let config = config.and_then(|config| config.jwt().map(drop));
    config.map_err(|error| error.to_string())
}

/// `make test` has these packages, and runs the commands that follow with them.
fn installs_what_the_tests_have(block: &Block) -> Result<(), String> {
    let generated = repository().join("crates/testing/like-testkit/tests/generated");
    let pinned = ["requirements.txt", "package.json"]
        .map(|name| fs::read_to_string(generated.join(name)).unwrap());
    let installs = block
        .text
        .lines()
        .filter(|line| line.starts_with("pip install") || line.starts_with("npm install"));
    let words = installs.flat_map(|line| line.split(' ').skip(2));
    let packages = words.filter(|word| !word.starts_with('-') && !word.ends_with(".txt"));
    for package in packages.map(|word| word.trim_end_matches("@5")) {
        if !pinned[0].contains(&format!("\n{package}=="))
            && !pinned[1].contains(&format!("{package:?}:"))
        {
            return Err(format!("the tests do not have {package}"));
        }
    }
    Ok(())
}

fn check(page: &Page, block: &Block) -> Result<(), String> {
    let is_used = |name| {
        let mut commands = page.blocks.iter().flat_map(Block::commands);
        commands.any(|(command, _)| command.contains(name))
    };
    let checked = match (block.usage()?, block.language.as_str()) {
        (Usage::File(name), _) if !is_used(name) => Err("no command uses the file".into()),
        (Usage::Rust, _) if block.text != include_str!("example.rs") => {
            Err("it differs from example.rs".into())
        }
        (Usage::File(_) | Usage::NotRun, "toml") => loads(&block.text),
        (Usage::NotRun, "sh") => {
            parses(block, "block.sh", ["bash", "-n"]).and(installs_what_the_tests_have(block))
        }
        (Usage::NotRun, "js") => parses(block, "block.mjs", ["node", "--check"]),
        (Usage::NotRun, _) => Err("nothing checks this language".into()),
        _ => Ok(()),
    };
    checked.map_err(|why| block.fault(&format!("is wrong: {why}")))
}

#[test]
fn every_block_is_run_or_says_why_not_and_is_checked_in_another_way() {
    for page in Page::all() {
        expect_none((page.blocks.iter()).filter_map(|block| check(&page, block).err()));
    }
}
