//! A terminal for a program to write on.

use std::process::Stdio;

use like_testkit::PATIENCE;
use tokio::{fs::File, io::AsyncReadExt, time::timeout};

pub struct Screen(File);

impl Screen {
    /// Also gives the program's end.
    pub fn new() -> (Self, Stdio) {
        let terminal = nix::pty::openpty(None, None).unwrap();
        (
            Self(File::from_std(terminal.master.into())),
            terminal.slave.into(),
        )
    }

    /// Waits for these words, and returns all that was shown.
    pub async fn shows(&mut self, words: &str) -> String {
        let mut shown = Vec::new();
        while !String::from_utf8_lossy(&shown).contains(words) {
            let read = timeout(PATIENCE, self.0.read_buf(&mut shown)).await;
            assert_ne!(read.expect(words).unwrap(), 0);
        }
        String::from_utf8_lossy(&shown).into()
    }
}
