//! The manual has every setting, route and flag, and names nothing that does not exist. The test
//! of the dashboard does the same for the metrics.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use like_runtime::Config;

use super::page::{Page, Row};
use super::structure::expect_none;
use crate::access::is_path_of;
use crate::openapi::routes::ROUTES;
use crate::places::repository;
use crate::programs::helps;

const TABLES: [&str; 8] = [
    "",
    "keys.<key>",
    "kinds.<kind>",
    "kinds.<kind>.actions.<action>",
    "kinds.<kind>.actions.<action>.column",
    "jwt",
    "cors",
    "remark",
];

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c))
}

fn flags(text: &str) -> impl Iterator<Item = &str> {
    words(text).filter(|word| word.starts_with("--") && word.len() > 2)
}

/// Reports each piece of code in the manual for which `is_wrong` holds.
#[track_caller]
fn expect_no_code(is_wrong: impl Fn(&str) -> bool) {
    expect_none(Page::all().iter().flat_map(|page| {
        let wrong = page.code().into_iter().filter(|code| is_wrong(code));
        wrong.map(|code| format!("{}: `{code}` names what does not exist", page.path))
    }));
}

#[track_caller]
fn expect_same(documented: BTreeSet<String>, real: BTreeSet<String>) {
    let missing = real
        .difference(&documented)
        .map(|name| format!("the manual lacks {name}"));
    let invented = documented
        .difference(&real)
        .map(|name| format!("there is no {name}"));
    expect_none(missing.chain(invented));
}

/// The refusal of an unknown setting lists those that its table has.
fn settings_of(table: &str) -> Vec<String> {
    let name = format!("{table}.0000").replace(['<', '>'], "");
    let toml = format!("{} = 1", name.trim_start_matches('.'));
    let refusal = Config::parse(&toml, Default::default())
        .unwrap_err()
        .to_string();
    let (_, known) = refusal
        .split_once("the settings here are ")
        .expect(&refusal);
    known.split(", ").map(String::from).collect()
}

#[test]
fn the_configuration_page_has_exactly_the_settings() {
    let mut real = BTreeSet::new();
    for table in TABLES {
        let names = settings_of(table);
        // One sentence covers the secrets that come from files.
        let is_twin = |name: &str| names.iter().any(|other| name == format!("{other}_file"));
        for name in names.iter().filter(|name| !is_twin(name)) {
            let name = format!("{table}.{name}").trim_start_matches('.').to_owned();
            let is_table = |other: &&str| *other == name || other.starts_with(&format!("{name}."));
            if !TABLES.iter().any(is_table) {
                real.insert(name);
            }
        }
    }
    let settings = |row: Row| {
        let table = row.table.strip_prefix("Setting")?;
        let table = table.replace(" of [", "").replace(']', ".");
        let names = row.cells[0].iter().map(|name| format!("{table}{name}"));
        Some(Vec::from_iter(names))
    };
    let rows = Page::at("docs/configuration.md").rows.into_iter();
    expect_same(rows.filter_map(settings).flatten().collect(), real);

    let known = BTreeSet::from_iter(TABLES.into_iter().flat_map(settings_of));
    expect_no_code(|code| {
        let mut names = words(code).filter_map(|word| word.strip_prefix("LIKES_"));
        names.any(|name| {
            let setting = name.rsplit("__").next().unwrap().to_lowercase();
            !known.contains(&setting) && !["", "config", "url", "token"].contains(&&*setting)
        })
    });
}

#[test]
fn the_api_page_has_exactly_the_routes_with_their_parameters() {
    let spelled = |route: &str, parameters: BTreeSet<&str>| format!("{route} with {parameters:?}");
    let real = ROUTES.iter().map(|route| {
        let parameters = route.parameters.iter().copied().collect();
        spelled(&format!("{} {}", route.method, route.path), parameters)
    });
    let page = Page::at("docs/api.md");
    let rows = page.rows.iter().filter(|row| row.table == "Route");
    let documented = rows.flat_map(|row| {
        let parameters = || row.cells[1].iter().map(String::as_str).collect();
        (row.cells[0].iter()).map(move |route| spelled(route, parameters()))
    });
    expect_same(documented.collect(), real.collect());

    expect_no_code(|code| {
        let Some(start) = code.find("/v1/") else {
            return false;
        };
        let target = code[start..].split([' ', '\'', '"']).next().unwrap();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let names = || {
            query
                .split_terminator('&')
                .flat_map(|pair| pair.split('=').next())
        };
        let method = code
            .split(' ')
            .next()
            .filter(|word| ROUTES.iter().any(|route| route.method == *word));
        !ROUTES.iter().any(|route| {
            is_path_of(path, route)
                && method.is_none_or(|method| method == route.method)
                && names().all(|name| route.parameters.contains(&name))
        })
    });
}

#[test]
fn the_manual_has_exactly_the_commands_and_flags_of_likectl() {
    let commands = helps("likectl");
    let pages = ["likectl", "files", "jobs"].map(|name| Page::at(&format!("docs/{name}.md")));
    let code = pages
        .each_ref()
        .map(|page| page.code().join("\n"))
        .join("\n");
    let documented = BTreeSet::from_iter(words(&code));
    let real = (commands.iter()).flat_map(|(command, help)| words(command).chain(flags(help)));
    let missing = real.filter(|name| !documented.contains(name));
    expect_none(missing.map(|name| format!("the manual lacks likectl's {name}")));

    let others = ["like-bench", "like-chaos"].into_iter().flat_map(helps);
    let all = String::from_iter(
        commands
            .clone()
            .into_iter()
            .chain(others)
            .map(|(_, help)| help),
    );
    let lacks =
        |help: &str, code: &str| flags(code).any(|flag| !flags(help).any(|known| known == flag));
    expect_no_code(|code| match code.split_once("likectl ") {
        Some((_, call)) => {
            let call = call.split(['|', '>', ';']).next().unwrap();
            let command = call.split(' ').next().filter(|word| !word.starts_with('-'));
            let name = format!("likectl {}", command.unwrap_or_default());
            (commands.get(name.trim_end())).is_none_or(|help| lacks(help, call))
        }
        None => code.starts_with("--") && lacks(&all, code),
    });
}

#[test]
fn every_make_target_and_path_in_the_manual_exists() {
    let makefile = fs::read_to_string(repository().join("Makefile")).unwrap();
    expect_no_code(|code| {
        let mut after_make = code.split(' ').skip_while(|word| *word != "make").skip(1);
        let is_ours = |word: &&str| {
            [
                "deploy/",
                "examples/",
                "scripts/",
                "crates/",
                "docs/",
                ".ci/",
            ]
            .iter()
            .any(|top| word.starts_with(top))
        };
        let mut paths = code.split(' ').filter(is_ours);
        after_make
            .next()
            .is_some_and(|target| !makefile.contains(&format!("\n{target}:")))
            || paths.any(|path| !repository().join(path).exists())
    });
}

/// The text of every file under a directory, but for tests.
fn sources(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(_) if path.ends_with("tests") => String::new(),
        Ok(entries) => entries
            .map(|entry| sources(&entry.unwrap().path()))
            .collect(),
        Err(_) => fs::read_to_string(path).unwrap_or_default(),
    }
}

/// This finds a setting, a field or a metric that is misspelt or gone, wherever a page names it.
#[test]
fn every_name_with_an_underscore_is_one_that_the_code_has() {
    const OTHERS: [&str; 3] = [
        "max_connections",
        "parentbased_traceidratio",
        "parentbased_always_on",
    ];
    let tops = ["crates", "migrations", "deploy", "examples"];
    let sources = tops.map(|top| sources(&repository().join(top))).concat();
    let known = BTreeSet::from_iter(words(&sources).chain(OTHERS));
    // That page lists what people call their own columns.
    let theirs = Page::at("docs/files.md").spans;
    expect_no_code(|code| {
        let is_name = code.chars().all(|c| c.is_ascii_lowercase() || c == '_');
        is_name
            && code.trim_matches('_').contains('_')
            && !known.contains(code)
            && !theirs.iter().any(|name| name == code)
    });
}
