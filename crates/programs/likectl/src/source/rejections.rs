use std::io::{Write, stderr};

use like_files::Rejected;
use serde::Serialize;

const LISTED: usize = 100;

/// Every rejected row is printed to standard error, and the first few are kept for the report.
#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Rejections {
    first: Vec<Rejected>,
    #[serde(skip)]
    pub count: i64,
}

impl Rejections {
    pub fn add(&mut self, row: Rejected) {
        let line = format!("line {}: {}\n", row.line, row.cause);
        let _ = stderr().write_all(line.as_bytes());
        self.count += 1;
        if self.first.len() < LISTED {
            self.first.push(row);
        }
    }

    pub fn add_staged(&mut self, line: i64, cause: &str) {
        self.add(Rejected {
            line: line.unsigned_abs(),
            cause: cause.into(),
        });
    }
}
