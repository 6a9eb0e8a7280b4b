//! An event as text. Ids are users' text, so whatever could steer a terminal is escaped.

use like_events::{Change, Changed, Count, Counts, SCHEMA};
use serde::Deserialize;
use serde_json::Value;

/// For programs, the event on one line. For people, a line for each of its entries.
pub fn of(routing_key: &str, body: &[u8], json: bool) -> serde_json::Result<String> {
    let event: Value = serde_json::from_slice(body)?;
    if json {
        return Ok(ascii_json(&event));
    }
    // An event of a newer service is still worth seeing.
    let entries = entries(&event).unwrap_or_else(|| vec![ascii_json(&event)]);
    let line = |entry| format!("{} {entry}", routing_key.escape_debug());
    Ok(entries.into_iter().map(line).collect::<Vec<_>>().join("\n"))
}

fn entries(event: &Value) -> Option<Vec<String>> {
    if event["schema"] != SCHEMA {
        return None;
    }
    Some(match Changed::deserialize(event) {
        Ok(event) => event.changes.iter().map(change).collect(),
        Err(_) => (Counts::deserialize(event).ok()?.counts.iter().map(count)).collect(),
    })
}

fn change(change: &Change) -> String {
    let user = (change.user.as_ref()).map(|user| format!(" user={:?}", user.as_str()));
    format!(
        "item={:?}{} {} count={} version={} origin={} at={}",
        change.item.as_str(),
        user.unwrap_or_default(),
        if change.active { "on" } else { "off" },
        change.count,
        change.version,
        change.origin.name(),
        change.at.format("%FT%T%.3fZ"),
    )
}

fn count(entry: &Count) -> String {
    let item = entry.item.as_str();
    format!(
        "item={item:?} count={} version={}",
        entry.count, entry.version
    )
}

/// JSON lets C1 controls and changes of writing direction stand as they are. They occur only in
/// its strings, where an escape means the same.
fn ascii_json(event: &Value) -> String {
    let mut text = String::new();
    for unit in event.to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => text.push(byte.into()),
            _ => text += &format!("\\u{unit:04x}"),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_part_of_a_message_can_steer_the_terminal() {
        let text = "\u{1b}[2J\u{9b}\u{7f}\r\n\u{202e}\u{2028}👍";
        let event = json!({"schema": 1, "kind": "a", "action": "b", "counts": [{"item": text}]});
        let body = event.to_string();
        for json in [false, true] {
            let line = of(text, body.as_bytes(), json).unwrap();
            let harmless = |c| matches!(c, ' '..='~' | '👍');
            assert!(line.chars().all(harmless), "{line:?}");
            let shown = &line[line.find("{\"").unwrap()..];
            assert_eq!(serde_json::from_str::<Value>(shown).unwrap(), event);
        }
    }

    #[test]
    fn a_tally_may_name_no_user() {
        let body = br#"{"schema":1,"kind":"post","action":"view","changes":[{"item":"1",
            "user":null,"active":true,"count":9,"version":5,"at":"2027-01-02T03:04:05Z","origin":"user"}]}"#;
        assert_eq!(
            of("post.view.changed", body, false).unwrap(),
            "post.view.changed item=\"1\" on count=9 version=5 origin=user at=2027-01-02T03:04:05.000Z"
        );
    }
}
