//! A file as UTF-8 with one kind of line ending, so that lines are numbered as in an editor.

use std::io::{self, Cursor, Read};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::SQL_DUMP;
use crate::FileError;

const SAMPLE_BYTES: u64 = 64 << 10;

pub struct Text {
    decoded: Box<dyn Read>,
    after_return: bool,
}

impl Text {
    /// Also returns how the text starts.
    pub fn open(
        source: Box<dyn Read>,
        encoding: Option<&'static Encoding>,
    ) -> Result<(Box<dyn Read>, String), FileError> {
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .strip_bom(true)
            .build(source);
        let mut text = Self {
            decoded: Box::new(decoded),
            after_return: false,
        };
        let mut start = Vec::new();
        text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut start)?;
        if start.starts_with(b"PGDMP") {
            return Err(FileError::Unclear(SQL_DUMP.into()));
        }
        if start.iter().take(16).any(|&byte| byte == 0) {
            return Err(FileError::Unclear(
                "this is not text. Save a workbook as CSV, and unpack a compressed file; UTF-16 \
                 without a BOM needs --encoding utf-16le or utf-16be"
                    .into(),
            ));
        }
        let whole_lines = match start.iter().rposition(|&byte| byte == b'\n') {
            Some(end) if start.len() as u64 == SAMPLE_BYTES => &start[..end],
            _ => &start,
        };
        let sample = String::from_utf8_lossy(whole_lines).into_owned();
        Ok((Box::new(Cursor::new(start).chain(text)), sample))
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.decoded.read(buffer)?;
            let mut kept = 0;
            for place in 0..read {
                let byte = buffer[place];
                if !(self.after_return && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
                self.after_return = byte == b'\r';
            }
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}
