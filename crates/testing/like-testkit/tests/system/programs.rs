//! Every program and command says what it is, with no configuration and no store.

use std::collections::BTreeMap;

use like_testkit::built_program;

fn output(call: &str, flag: &str) -> String {
    let mut words = call.split(' ');
    let mut command = built_program(words.next().unwrap()).unwrap();
    let output = command.args(words).arg(flag).output().unwrap();
    assert!(output.status.success(), "{call} {flag}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The help of a program and of each command beneath it, by their names: `likectl status`.
pub fn helps(program: &str) -> BTreeMap<String, String> {
    let (mut helps, mut calls) = (BTreeMap::new(), vec![program.to_owned()]);
    while let Some(call) = calls.pop() {
        let help = output(&call, "--help");
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.split_whitespace().next());
        calls.extend(
            names
                .filter(|name| *name != "help")
                .map(|name| format!("{call} {name}")),
        );
        helps.insert(call, help);
    }
    helps
}

#[test]
fn every_program_and_command_has_help_and_a_version() {
    let number = format!(" {}\n", env!("CARGO_PKG_VERSION"));
    for program in [
        "like-api",
        "counter-consumer",
        "likectl",
        "like-bench",
        "like-chaos",
        "like-testkit",
    ] {
        for (call, help) in helps(program) {
            let version = output(&call, "--version");
            assert!(
                version.starts_with(program) && version.ends_with(&number),
                "{version}"
            );
            let usage = help.find(&format!("Usage: {call}"));
            assert!(usage.is_some_and(|at| at > 0), "no description:\n{help}");
        }
    }
    assert!(helps("likectl").len() > 5, "no commands were found");
}
