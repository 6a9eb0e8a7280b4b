//! The kinds and tables that a run has beside its posts.

use crate::history::stories::{Action, CAP, STORIES};

pub const NOTE_KIND: &str = "[kinds.note.actions.keep]\n";

pub fn story_kind() -> String {
    let table = |action: Action| {
        let settings = match action {
            Action::Up | Action::Down => "group = 'vote'".into(),
            Action::Yes | Action::No => "group = 'answer'".into(),
            Action::Pin => String::new(),
            Action::Save => format!("max_per_user = {CAP}"),
            Action::View => "type = 'tally'\nonce_per = '24h'".into(),
            Action::Share => "type = 'tally'\nidempotent_for = '24h'".into(),
            Action::Open => "type = 'tally'".into(),
        };
        format!(
            "[kinds.story.actions.{action}]\n{settings}\nrankings = true\n\
             column = {{ table = '$APP.stories', key = 'id', count = '{action}_count' }}\n"
        )
    };
    Action::ALL.map(table).concat()
}

pub fn story_table() -> String {
    let columns = Action::ALL.map(|action| format!(", {action}_count bigint NOT NULL DEFAULT 0"));
    format!(
        "CREATE TABLE stories (id bigint PRIMARY KEY{});
         INSERT INTO stories (id) SELECT generate_series(0, {STORIES} - 1);",
        columns.concat()
    )
}
