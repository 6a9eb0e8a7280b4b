//! Pages of lists that have no second side, many to a query.

use chrono::DateTime;

use super::{List, Listed, Row, Side};
use crate::{
    LedgerError, Reader,
    apply::time_of,
    calls::{array, lines},
};

/// Before and after every time that an edge can have.
const EARLIEST: i64 = -1;
const LATEST: i64 = 1 << 53;

pub(crate) struct Asked {
    side: Side,
    /// A time in microseconds since 1970, and an id.
    after: (i64, String),
    rows: usize,
}

impl Reader {
    pub(super) async fn plain_rows(
        &self,
        list: &List,
        after: Option<&Listed>,
        rows: usize,
    ) -> Result<Vec<Row>, LedgerError> {
        let (function, beginning) = match (&list.side, list.oldest_first) {
            (Side::UsersOf(_), false) => ("users_newest", LATEST),
            (Side::UsersOf(_), true) => ("users_oldest", EARLIEST),
            (Side::ItemsOf(..), false) => ("items_newest", LATEST),
            (Side::ItemsOf(..), true) => ("items_oldest", EARLIEST),
        };
        // A cursor may be made up, and must not fail the others in its batch.
        let place = |place: &Listed| {
            let at = place.at.timestamp_micros().clamp(EARLIEST, LATEST);
            (at, place.id.to_string())
        };
        let asked = Asked {
            side: list.side.clone(),
            after: after.map_or((beginning, String::new()), place),
            rows,
        };
        let reader = self.clone();
        let query = move |asked| reader.clone().pages(function, asked);
        self.shared.pages.ask(function, asked, query).await
    }

    async fn pages(
        self,
        function: &'static str,
        asked: Vec<Asked>,
    ) -> Result<Vec<Vec<Row>>, LedgerError> {
        let call = format!(
            "{function}({}, {}, {}, {}, {})",
            array(asked.iter().map(|one| one.side.key().0.number())),
            lines(asked.iter().map(|one| one.side.key().1.as_str())),
            lines(asked.iter().map(|one| one.after.1.as_str())),
            array(asked.iter().map(|one| one.after.0)),
            array(asked.iter().map(|one| one.rows)),
        );
        let mut pages: Vec<(i64, String, Vec<u8>)> = self.call(&call).await?;
        pages.sort_unstable_by_key(|page| page.0);
        let row = |(id, time): (&str, &[u8; 8])| {
            let at = DateTime::from_timestamp_micros(time_of(*time)).unwrap_or_default();
            (id.into(), at, true, false)
        };
        let rows = |(_, ids, times): &(_, String, Vec<u8>)| {
            ids.split('\n').zip(times.as_chunks().0).map(row).collect()
        };
        Ok(pages.iter().map(rows).collect())
    }
}
