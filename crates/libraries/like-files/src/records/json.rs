//! JSON Lines. Each key is a column, numbered as it first appears.

use std::{
    fmt,
    io::{BufRead, BufReader, Read},
};

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{MAX_RECORD_BYTES, Record, UNDECODED};
use crate::FileError;

const MAX_KEYS: usize = 1000;

pub struct JsonLines {
    reader: BufReader<Box<dyn Read>>,
    bytes: Vec<u8>,
    line: u64,
    pub keys: Vec<String>,
}

impl JsonLines {
    pub fn new(text: Box<dyn Read>) -> Self {
        Self {
            reader: BufReader::new(text),
            bytes: Vec::new(),
            line: 0,
            keys: Vec::new(),
        }
    }

    pub fn read(&mut self, record: &mut Record) -> Result<bool, FileError> {
        loop {
            self.bytes.clear();
            self.line += 1;
            let mut limited = self.reader.by_ref().take(MAX_RECORD_BYTES);
            if limited.read_until(b'\n', &mut self.bytes)? == 0 {
                return Ok(false);
            }
            if limited.limit() == 0 {
                let problem = format!("it is over {} MiB long", MAX_RECORD_BYTES >> 20);
                return Err(FileError::at(self.line, problem));
            }
            if !matches!(self.bytes.trim_ascii(), [] | [b'#', ..]) {
                break;
            }
        }
        record.line = self.line;
        record.cells.clear();
        let text = String::from_utf8_lossy(self.bytes.trim_ascii());
        let members = match serde_json::from_str(&text) {
            Ok(Members(members)) => members,
            Err(error) => {
                let cause = error.to_string().replace("line 1 ", "");
                record.broken = Some(format!("the line is not one JSON object: {cause}"));
                return Ok(true);
            }
        };
        for (key, _) in &members {
            if !self.keys.contains(key) {
                self.keys.push(key.clone());
            }
            if self.keys.len() > MAX_KEYS {
                let problem = format!("the file has over {MAX_KEYS} different keys");
                return Err(FileError::at(self.line, problem));
            }
        }
        for (column, key) in self.keys.iter().enumerate() {
            let value = members.iter().rfind(|(name, _)| name == key);
            push(record, column, value.map_or("null", |(_, raw)| raw.get()));
        }
        Ok(true)
    }
}

/// A number keeps its digits, which a float would not.
fn push(record: &mut Record, column: usize, json: &str) {
    let mut flaw = |flaw| record.flaws.push((column, flaw));
    if json.contains(char::REPLACEMENT_CHARACTER) {
        flaw(UNDECODED);
    }
    match json.as_bytes().first() {
        Some(b'n') => return record.cells.push_field(""),
        Some(b'"') => match serde_json::from_str::<String>(json) {
            Ok(text) => return record.cells.push_field(&text),
            Err(_) => flaw("holds half of a surrogate pair"),
        },
        Some(b'{' | b'[') => flaw("must be a string or a number"),
        _ => {}
    }
    record.cells.push_field(json);
}

/// An object's members in the file's order.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
