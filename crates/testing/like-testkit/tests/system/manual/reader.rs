//! Follows a page from top to bottom, and holds what is printed against what it shows.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use like_testkit::wait_for;

use super::page::{Block, Page, Usage};
use super::shell::Shell;

pub struct Reader {
    pub shell: Shell,
    directory: PathBuf,
    /// Those that are still to come.
    blocks: std::vec::IntoIter<Block>,
}

/// Whether the lines are the same, where `…` stands for any text within one.
fn is_shown(printed: &str, shown: &str) -> bool {
    fn fits(line: &str, pattern: &str) -> bool {
        let Some((start, pattern)) = pattern.split_once('…') else {
            return line == pattern;
        };
        let Some(rest) = line.strip_prefix(start) else {
            return false;
        };
        (0..=rest.len()).any(|at| rest.get(at..).is_some_and(|rest| fits(rest, pattern)))
    }
    let [printed, shown] = [printed, shown].map(|text| Vec::from_iter(text.trim_end().lines()));
    printed.len() == shown.len()
        && (printed.iter().zip(shown)).all(|(line, pattern)| fits(line.trim_end(), pattern))
}

impl Reader {
    /// Works in `directory`, with the environment of `template`.
    pub fn new(page: Page, template: &Command, directory: &Path) -> Self {
        Self {
            shell: Shell::start(template, false, directory),
            directory: directory.into(),
            blocks: page.blocks.into_iter(),
        }
    }

    /// Goes on to the end of the section whose heading starts so. Returns what was printed.
    pub async fn follow_through(&mut self, heading: &str) -> Result<String, String> {
        let mut blocks = self.blocks.as_slice().iter();
        let last = blocks.rposition(|block| block.heading.starts_with(heading));
        self.follow(1 + last.expect(heading)).await
    }

    pub async fn follow_to_the_end(&mut self) -> Result<String, String> {
        self.follow(self.blocks.len()).await
    }

    async fn follow(&mut self, blocks: usize) -> Result<String, String> {
        let mut printed = String::new();
        for block in Vec::from_iter(self.blocks.by_ref().take(blocks)) {
            match block.usage()? {
                Usage::File(name) => fs::write(self.directory.join(name), &block.text).unwrap(),
                Usage::Script | Usage::Session => {
                    printed += &self.run(&block).await.map_err(|why| block.fault(&why))?;
                }
                _ => {}
            }
        }
        Ok(printed)
    }

    async fn run(&mut self, block: &Block) -> Result<String, String> {
        let (mut all, has_jobs) = (String::new(), block.text.contains(" &\n"));
        for (command, shown) in block.commands() {
            all += &self.shell.run(&command).await?;
            let is_right = || block.language == "sh" || is_shown(&self.shell.printed(), &shown);
            if has_jobs {
                // A job prints in its own time.
                let _ = wait_for("its output", || async { is_right().then_some(()) }).await;
            }
            if !is_right() {
                let printed = self.shell.printed();
                return Err(format!(
                    "shows\n{shown}for\n{command}which prints\n{printed}"
                ));
            }
        }
        if has_jobs {
            self.shell.end_jobs().await?;
        }
        Ok(all)
    }
}

#[tokio::test]
async fn a_wrong_command_a_wrong_output_and_a_block_that_would_not_run_each_fail() {
    for (block, fault) in [
        ("console\n$ echo a-b; echo c\na…b\nc", None),
        ("console\n$ echo a-b\na…c", Some("which prints\na-b")),
        ("console\n$ echo a; echo b\n…", Some("which prints")),
        ("console\n$ echo a; false\na", Some("fails")),
        ("console\necho a", Some("would not be run")),
        ("sh\nfalse | cat\ntrue", Some("fails")),
        ("sh not-run: it fails\nfalse", None),
        ("sh not-run\nfalse", Some("unknown mark")),
        ("bash\ntrue", Some("would not be run")),
        ("\ntrue", Some("would not be run")),
    ] {
        let page = Page::parse("page.md", &format!("```{block}\n```"));
        let mut reader = Reader::new(page, &Command::new("none"), &std::env::temp_dir());
        match (reader.follow_to_the_end().await, fault) {
            (Ok(_), None) => {}
            (Err(found), Some(fault)) if found.contains(fault) => {}
            (outcome, _) => panic!("{block}: {outcome:?}"),
        }
    }
}
