//! A place in a list as opaque text: a checksum, the time and the id.
//!
//! The checksum covers the list too, so that a cursor that is cut short, or is another list's, is
//! refused and not misread. It is no secret: a made-up cursor only picks a place in the list.

use chrono::{DateTime, Datelike};
use xxhash_rust::xxh3::Xxh3;

use super::{List, ListEntry};

impl List {
    pub fn cursor(&self, place: &ListEntry) -> String {
        let at = place.at.timestamp_micros().to_be_bytes();
        let place = [&at, place.id.as_str().as_bytes()].concat();
        hex::encode([&self.checksum(&place)[..], &place].concat())
    }

    /// The place that a cursor names, if the cursor is this list's.
    pub fn place(&self, cursor: &str) -> Option<ListEntry> {
        let bytes = hex::decode(cursor).ok()?;
        let (checksum, place) = bytes.split_first_chunk()?;
        let (at, id) = place.split_first_chunk()?;
        let at = DateTime::from_timestamp_micros(i64::from_be_bytes(*at))?;
        let id = str::from_utf8(id).ok()?.parse().ok()?;
        // Postgres has no room for chrono's earliest years.
        (*checksum == self.checksum(place) && at.year() >= 0).then_some(ListEntry { id, at })
    }

    fn checksum(&self, place: &[u8]) -> [u8; 4] {
        let mut hash = Xxh3::new();
        for side in [&self.side].into_iter().chain(&self.also_in) {
            let (action, id) = side.key();
            hash.update(format!("{}\n{action}\n{id}\n", side.columns().0).as_bytes());
        }
        hash.update(&[self.oldest_first.into()]);
        hash.update(place);
        (hash.digest() as u32).to_be_bytes()
    }
}

#[cfg(test)]
mod tests {
    use like_core::ActionName;

    use super::{super::Side, *};

    fn list() -> List {
        List {
            side: Side::ItemsOf("7".parse().unwrap(), ActionName::new("tag", "like")),
            also_in: None,
            oldest_first: false,
        }
    }

    fn place(micros: i64) -> ListEntry {
        ListEntry {
            id: "a/赞".parse().unwrap(),
            at: DateTime::from_timestamp_micros(micros).unwrap(),
        }
    }

    #[test]
    fn only_a_whole_cursor_gives_its_place_back() {
        for place in [0, 1_798_859_045_678_901].map(place) {
            let cursor = list().cursor(&place);
            assert_eq!(list().place(&cursor), Some(place));
            for length in 0..cursor.len() {
                assert_eq!(list().place(&cursor[..length]), None);
            }
        }
    }

    #[test]
    fn a_time_that_postgres_cannot_hold_is_no_place() {
        assert_eq!(list().place(&list().cursor(&place(-1 << 60))), None);
    }
}
