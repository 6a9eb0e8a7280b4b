mod forms;
mod round_trip;
mod rows;
mod times;

use std::io::Cursor;

use clap::Parser;
use like_core::ActionName;
use like_events::IdType;

use crate::{Fact, Found, Options, Reader, Schema, Subject, format_time};

/// 2026-01-01.
const NOW: i64 = 1_767_225_600_000_000;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    options: Options,
}

/// `tag.like` has text ids, for its users too.
fn schema(action: &str) -> Schema {
    let subject = |name: &str, ids| Subject {
        action: ActionName::parse(name).unwrap(),
        ids,
        tally: name.ends_with("view"),
        refuses_self: name == "user.follow",
    };
    let ints = ["post.like", "post.view", "answer.like", "user.follow"];
    let mut subjects = Vec::from(ints.map(|name| subject(name, IdType::Int)));
    subjects.push(subject("tag.like", IdType::Text));
    Schema {
        only: subjects.iter().position(|s| s.action.as_str() == action),
        users: match action {
            "tag.like" | "" => IdType::Text,
            _ => IdType::Int,
        },
        subjects,
        now: NOW,
    }
}

/// `call` is an action and flags.
fn found(call: &str, file: impl AsRef<[u8]>) -> Result<Vec<Found>, String> {
    let options = Flags::try_parse_from(call.split(' ')).unwrap().options;
    let schema = schema(call.split(' ').next().unwrap());
    let source = Box::new(Cursor::new(file.as_ref().to_vec()));
    let mut reader = Reader::open(source, options, schema).map_err(|error| error.to_string())?;
    let all: Result<_, _> = std::iter::from_fn(|| reader.read().transpose()).collect();
    all.map_err(|error| error.to_string())
}

/// Each row as "item user time" or "item total", and each rejected one as "line: cause".
#[track_caller]
fn read(call: &str, file: impl AsRef<[u8]>) -> Vec<String> {
    let line = |found| match found {
        Found::Skipped => None,
        Found::Rejected(row) => Some(format!("{}: {}", row.line, row.cause)),
        Found::Row(row) => Some(match row.fact {
            Fact::Edge { user, at: 0 } => format!("{} {user}", row.item),
            Fact::Edge { user, at } => format!("{} {user} {}", row.item, format_time(at)),
            Fact::Total(total) => format!("{} {total}", row.item),
        }),
    };
    let text = String::from_utf8_lossy(file.as_ref()).into_owned();
    let found = found(call, file).unwrap_or_else(|error| panic!("{error}\nin:\n{text}"));
    found.into_iter().filter_map(line).collect()
}

#[track_caller]
fn stops(call: &str, file: impl AsRef<[u8]>, words: &[&str]) {
    let error = found(call, file).unwrap_err();
    for word in words {
        assert!(error.contains(word), "no {word:?} in: {error}");
    }
}
