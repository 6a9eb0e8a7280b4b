//! Every program and command says what it is, with no configuration and no store.

use like_testkit::built_program;

fn output(program: &str, args: &[&str]) -> String {
    let output = built_program(program).unwrap().args(args).output().unwrap();
    assert!(output.status.success(), "{program} {args:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Checks a command and those beneath it, and returns how many that were.
fn check(program: &str, command: &[&str]) -> usize {
    let with = |flag| output(program, &[command, &[flag]].concat());
    let version = with("--version");
    let number = format!(" {}\n", env!("CARGO_PKG_VERSION"));
    assert!(
        version.starts_with(program) && version.ends_with(&number),
        "{version}"
    );
    let usage = format!("Usage: {}", [&[program], command].concat().join(" "));
    let help = with("--help");
    assert!(
        help.find(&usage).is_some_and(|at| at > 0),
        "no description:\n{help}"
    );

    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let beneath = names.filter(|name| *name != "help");
    1 + beneath
        .map(|name| check(program, &[command, &[name]].concat()))
        .sum::<usize>()
}

#[test]
fn every_program_and_command_has_help_and_a_version() {
    for program in [
        "like-api",
        "counter-consumer",
        "like-bench",
        "like-chaos",
        "like-testkit",
    ] {
        check(program, &[]);
    }
    assert!(
        check("likectl", &[]) > 5,
        "likectl's commands were not found"
    );
}
