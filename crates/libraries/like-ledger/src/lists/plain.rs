//! Reads pages of lists that have no second side. One query answers many requests.

use chrono::DateTime;

use super::{List, ListEntry, ListReader, Row, Side};
use crate::{
    Result,
    values::{MICROS_TO_2000, array, lines},
};

/// Before and after every time that an edge can have.
const EARLIEST: i64 = -1;
const LATEST: i64 = 1 << 53;

pub(super) struct PageRequest {
    side: Side,
    /// A time in microseconds since 1970, and an id.
    after: (i64, String),
    rows: usize,
}

impl ListReader {
    pub(super) async fn plain_rows(
        &self,
        list: &List,
        after: Option<&ListEntry>,
        rows: usize,
    ) -> Result<Vec<Row>> {
        let (function, beginning) = match (&list.side, list.oldest_first) {
            (Side::UsersOf(_), false) => ("users_newest", LATEST),
            (Side::UsersOf(_), true) => ("users_oldest", EARLIEST),
            (Side::ItemsOf(..), false) => ("items_newest", LATEST),
            (Side::ItemsOf(..), true) => ("items_oldest", EARLIEST),
        };
        // A cursor may be made up, and must not fail the others in its batch.
        let place = |place: &ListEntry| {
            let at = place.at.timestamp_micros().clamp(EARLIEST, LATEST);
            (at, place.id.to_string())
        };
        let request = PageRequest {
            side: list.side.clone(),
            after: after.map_or((beginning, String::new()), place),
            rows,
        };
        let reader = self.clone();
        let query = move |requests| reader.clone().pages(function, requests);
        self.shared.pages.ask(function, request, query).await
    }

    async fn pages(
        self,
        function: &'static str,
        requests: Vec<PageRequest>,
    ) -> Result<Vec<Vec<Row>>> {
        let call = format!(
            "{function}({}, {}, {}, {}, {})",
            array(requests.iter().map(|one| one.side.key().0.number())),
            lines(requests.iter().map(|one| one.side.key().1.as_str())),
            lines(requests.iter().map(|one| one.after.1.as_str())),
            array(requests.iter().map(|one| one.after.0)),
            array(requests.iter().map(|one| one.rows)),
        );
        let mut pages: Vec<(i64, String, Vec<u8>)> = self.call(&call).await?;
        pages.sort_unstable_by_key(|page| page.0);
        let row = |(id, time): (&str, &[u8; 8])| {
            let micros = i64::from_be_bytes(*time).saturating_add(MICROS_TO_2000);
            let at = DateTime::from_timestamp_micros(micros).unwrap_or_default();
            (id.into(), at, true, false)
        };
        let rows = |(_, ids, times): &(_, String, Vec<u8>)| {
            ids.split('\n').zip(times.as_chunks().0).map(row).collect()
        };
        Ok(pages.iter().map(rows).collect())
    }
}
