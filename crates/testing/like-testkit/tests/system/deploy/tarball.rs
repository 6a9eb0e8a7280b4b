//! What `make dist` packs.

use std::process::Command;

use like_testkit::built_directory;
use tempfile::TempDir;

use super::{repository, run};

#[test]
#[ignore = "make test-deploy"]
fn the_tarball_unpacks_to_one_directory_with_the_programs_and_a_sample_configuration() {
    let directory = TempDir::new().unwrap();
    let mut pack = Command::new(repository().join("scripts/dist.sh"));
    pack.current_dir(repository())
        .arg(built_directory().unwrap())
        .arg(directory.path());
    let tarball = run(&mut pack, "").unwrap();
    let mut unpack = Command::new("tar");
    run(
        unpack.current_dir(&directory).args(["-xf", tarball.trim()]),
        "",
    )
    .unwrap();

    let root = std::path::Path::new(tarball.trim().strip_suffix(".tar.gz").unwrap());
    let version = env!("CARGO_PKG_VERSION");
    for program in ["like-api", "counter-consumer", "likectl"] {
        let said = run(
            Command::new(root.join("bin").join(program)).arg("--version"),
            "",
        );
        assert_eq!(said, Ok(format!("{program} {version}\n")));
    }
    assert!(root.join("deploy/likes.toml").is_file());
    let changelog = std::fs::read_to_string(root.join("CHANGELOG.md")).unwrap();
    assert!(changelog.contains(&format!("\n## {version}")));

    let pages = std::fs::read_dir(root.join("docs")).unwrap();
    let pages = pages.map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|end| end == "md"));
    for page in pages.chain([root.join("README.md")]) {
        let text = std::fs::read_to_string(&page).unwrap();
        for link in text.split("](").skip(1) {
            let file = link.split([')', '#']).next().unwrap();
            let is_there = file.contains("://") || page.with_file_name(file).exists();
            assert!(is_there, "{page:?} links to {file}");
        }
    }
}
