//! The manual is true: its examples are followed as a reader would, and it names all that the
//! product has and nothing else. docs/developing.md says how a block is marked.

mod example;
mod following;
mod migrating;
mod names;
mod page;
mod permissions;
mod reader;
mod shell;
mod site;
mod structure;

pub use page::{Page, Usage};
pub use shell::Shell;
