//! Lists, totals and rankings.

use std::{collections::BTreeMap, fmt::Display, time::Duration};

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use like_wire::{ItemEntry, ListPage, Ranking, Totals, UserEntry};
use reqwest::Method;
use serde::de::DeserializeOwned;

use crate::{
    Client, Error,
    call::{Resend, path},
};

/// The options of a list, a user's totals or a ranking. A call fails if it is given an option that
/// it does not take.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing(BTreeMap<&'static str, String>);

impl Listing {
    pub fn new() -> Self {
        Self::default()
    }

    fn with(mut self, name: &'static str, value: impl Display) -> Self {
        self.0.insert(name, value.to_string());
        self
    }

    /// At most this many entries, up to 1,000. The default is 50.
    pub fn limit(self, limit: usize) -> Self {
        self.with("limit", limit)
    }

    /// Continues from a page's `next`.
    pub fn cursor(self, next: &str) -> Self {
        self.with("cursor", next)
    }

    pub fn oldest_first(self) -> Self {
        self.with("order", "oldest")
    }

    /// Of an item's users, keeps those whom this user follows.
    pub fn followed_by(self, user: impl Display) -> Self {
        self.with("followed_by", user)
    }

    /// Of the users in a user's list, keeps those who did the same back.
    pub fn mutual(self) -> Self {
        self.with("mutual", true)
    }

    /// Ranks by this much of the past, from a minute to 30 days. The default is all time.
    pub fn window(self, window: Duration) -> Self {
        self.with("window", format_args!("{}s", window.as_secs()))
    }

    /// Answers without waiting for the latest writes to reach the ledger.
    pub fn allow_stale(self) -> Self {
        self.with("fresh", false)
    }
}

impl Client {
    /// A page of the users who have this toggle on for an item.
    pub async fn users_of(
        &self,
        kind: &str,
        item: impl Display,
        action: &str,
        listing: &Listing,
    ) -> Result<ListPage<UserEntry>, Error> {
        let path = ["items", kind, &item.to_string(), action];
        self.list(&path, listing).await
    }

    /// A page of the items for which a user has this toggle on.
    pub async fn items_of(
        &self,
        user: impl Display,
        kind: &str,
        action: &str,
        listing: &Listing,
    ) -> Result<ListPage<ItemEntry>, Error> {
        let path = ["users", &user.to_string(), kind, action];
        self.list(&path, listing).await
    }

    /// Every entry of [`Self::users_of`]. A page is fetched when it is needed, and an error ends it.
    pub fn all_users_of<I: Display>(
        &self,
        kind: &str,
        item: I,
        action: &str,
        listing: &Listing,
    ) -> impl Stream<Item = Result<UserEntry, Error>> + use<I> {
        self.entries(["items", kind, &item.to_string(), action], listing)
    }

    /// Every entry of [`Self::items_of`], in the same way.
    pub fn all_items_of<U: Display>(
        &self,
        user: U,
        kind: &str,
        action: &str,
        listing: &Listing,
    ) -> impl Stream<Item = Result<ItemEntry, Error>> + use<U> {
        self.entries(["users", &user.to_string(), kind, action], listing)
    }

    /// How many toggles a user has on.
    pub async fn totals(&self, user: impl Display, listing: &Listing) -> Result<Totals, Error> {
        self.list(&["users", &user.to_string()], listing).await
    }

    /// The items with the highest counts.
    pub async fn ranking(
        &self,
        kind: &str,
        action: &str,
        listing: &Listing,
    ) -> Result<Ranking, Error> {
        self.list(&["rankings", kind, action], listing).await
    }

    async fn list<T: DeserializeOwned>(
        &self,
        segments: &[&str],
        listing: &Listing,
    ) -> Result<T, Error> {
        let request = self.request(Method::GET, &path(segments)?);
        self.send(request.query(&listing.0), Resend::Safe).await
    }

    fn entries<T: DeserializeOwned>(
        &self,
        segments: [&str; 4],
        listing: &Listing,
    ) -> impl Stream<Item = Result<T, Error>> + use<T> {
        let first = (self.clone(), segments.map(String::from), listing.clone());
        let pages = stream::try_unfold(Some(first), |state| async move {
            let Some((client, segments, listing)) = state else {
                return Ok::<_, Error>(None);
            };
            let texts = segments.each_ref().map(String::as_str);
            let page: ListPage<T> = client.list(&texts, &listing).await?;
            let next = (page.next).map(|next| (client, segments, listing.cursor(&next)));
            Ok(Some((stream::iter(page.entries).map(Ok), next)))
        });
        pages.try_flatten()
    }
}
