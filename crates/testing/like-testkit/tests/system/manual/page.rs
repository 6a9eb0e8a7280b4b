//! A page of the manual, as far as tests care: its blocks, links, headings, tables and names.

use std::fs;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::places::repository;

#[derive(Default)]
pub struct Page {
    /// From the repository's root.
    pub path: String,
    pub blocks: Vec<Block>,
    pub links: Vec<String>,
    pub headings: Vec<String>,
    /// The code within sentences and cells.
    pub spans: Vec<String>,
    pub rows: Vec<Row>,
}

/// A row of a table.
pub struct Row {
    /// The first cell of the table's head.
    pub table: String,
    /// The code in each cell.
    pub cells: Vec<Vec<String>>,
}

pub struct Block {
    /// The page and the line, for a failure's message.
    pub place: String,
    pub heading: String,
    pub language: String,
    /// What follows the language on the block's first line.
    mark: String,
    pub text: String,
}

/// What the tests do with a block.
#[derive(Debug, PartialEq)]
pub enum Usage<'a> {
    /// The services start with it.
    Configuration,
    /// It runs in the application's database before they do.
    Schema,
    /// It runs, and must succeed.
    Script,
    /// The commands after each `$` run, and must print what follows them.
    Session,
    /// It is saved under this name, for a later command.
    File(&'a str),
    /// It is `example.rs`.
    Rust,
    NotRun,
    /// A drawing or a formula.
    Text,
}

impl Block {
    pub fn usage(&self) -> Result<Usage<'_>, String> {
        let is_drawing = self.text.contains(['│', '─']);
        Ok(match (self.language.as_str(), self.mark.split_once(": ")) {
            (_, Some(("file", name))) => Usage::File(name),
            (_, Some(("not-run", _reason))) => Usage::NotRun,
            _ if !self.mark.is_empty() => return Err(self.fault("has an unknown mark")),
            ("toml", _) => Usage::Configuration,
            ("sql", _) => Usage::Schema,
            ("sh", _) => Usage::Script,
            ("console", _) if self.text.starts_with("$ ") => Usage::Session,
            ("rust", _) => Usage::Rust,
            ("text", _) => Usage::Text,
            ("", _) if is_drawing => Usage::Text,
            _ => return Err(self.fault("would not be run: see docs/developing.md")),
        })
    }

    pub fn fault(&self, what: &str) -> String {
        format!("the block at {} {what}", self.place)
    }

    /// Each command of a session with what it prints. A script is one command.
    pub fn commands(&self) -> Vec<(String, String)> {
        match self.language.as_str() {
            "sh" => return vec![(self.text.clone(), String::new())],
            "console" => {}
            _ => return Vec::new(),
        }
        let mut commands: Vec<(String, String)> = Vec::new();
        for line in self.text.split_inclusive('\n') {
            match (line.strip_prefix("$ "), commands.last_mut()) {
                (Some(command), _) => commands.push((command.into(), String::new())),
                (_, Some((command, _))) if command.ends_with("\\\n") => *command += line,
                (_, Some((_, shown))) => *shown += line,
                (_, None) => {}
            }
        }
        commands
    }
}

impl Page {
    pub fn all() -> Vec<Self> {
        let names = fs::read_dir(repository().join("docs")).unwrap();
        let names = names.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let docs = names.filter(|name| name.ends_with(".md"));
        let paths = docs.map(|name| format!("docs/{name}"));
        let paths = paths.chain(["README.md".into(), "CHANGELOG.md".into()]);
        paths.map(|path| Self::at(&path)).collect()
    }

    pub fn at(path: &str) -> Self {
        Self::parse(path, &fs::read_to_string(repository().join(path)).unwrap())
    }

    pub fn parse(path: &str, markdown: &str) -> Self {
        let mut page = Self {
            path: path.into(),
            ..Self::default()
        };
        // The text since the last heading, block or table began, and the cells of the open row.
        let (mut text, mut cells, mut table) = (String::new(), Vec::<Vec<_>>::new(), None);
        for (event, range) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                Event::Start(Tag::CodeBlock(kind)) => {
                    let info = match &kind {
                        CodeBlockKind::Fenced(info) => info,
                        CodeBlockKind::Indented => "",
                    };
                    let (language, mark) = info.split_once(' ').unwrap_or((info, ""));
                    let line = 1 + markdown[..range.start].matches('\n').count();
                    page.blocks.push(Block {
                        place: format!("{path}:{line}"),
                        heading: page.headings.last().cloned().unwrap_or_default(),
                        language: language.into(),
                        mark: mark.into(),
                        text: String::new(),
                    });
                    text.clear();
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.last_mut().unwrap().text = text.clone()
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Start(Tag::Table(_)) => (text, table) = (String::new(), None),
                Event::Start(Tag::TableRow) => cells.clear(),
                Event::Start(Tag::TableCell) => cells.push(Vec::new()),
                Event::End(TagEnd::TableCell) if table.is_none() => table = Some(text.clone()),
                Event::End(TagEnd::TableRow) => page.rows.push(Row {
                    table: table.clone().unwrap_or_default(),
                    cells: std::mem::take(&mut cells),
                }),
                Event::Text(words) => text += &words,
                Event::Code(code) => {
                    text += &code;
                    page.spans.push(code.to_string());
                    if let Some(cell) = cells.last_mut() {
                        cell.push(code.to_string());
                    }
                }
                _ => {}
            }
        }
        page
    }

    /// The blocks of one usage, joined.
    pub fn joined(&self, usage: &Usage) -> String {
        let chosen = (self.blocks.iter()).filter(|block| block.usage().as_ref() == Ok(usage));
        chosen.map(|block| format!("{}\n", block.text)).collect()
    }

    /// Every span, and every line of a command, whether it is run or not.
    pub fn code(&self) -> Vec<String> {
        let commands = self.blocks.iter().flat_map(Block::commands);
        let commands = String::from_iter(commands.map(|(command, _)| command));
        let commands = commands.replace("\\\n", " ");
        let lines = commands.lines().map(String::from);
        self.spans.iter().cloned().chain(lines).collect()
    }
}
