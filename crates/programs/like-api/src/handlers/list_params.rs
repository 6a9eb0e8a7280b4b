//! The query parameters of lists. A field's doc comment describes it in the OpenAPI document.

use utoipa::{IntoParams, ToSchema};

use crate::{
    error::{ApiError, ApiResult},
    request::QueryString,
};

const DEFAULT_ENTRIES: usize = 50;
const MAX_ENTRIES: usize = 1000;

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Limit {
    /// At most this many entries.
    #[param(required = false, minimum = 1, maximum = 1000, default = json!(DEFAULT_ENTRIES))]
    pub limit: usize,
}

impl Limit {
    pub fn parse(query: &QueryString) -> ApiResult<Self> {
        let Some(text) = query.one("limit")? else {
            return Ok(Self {
                limit: DEFAULT_ENTRIES,
            });
        };
        match text.parse() {
            Ok(limit @ 1..=MAX_ENTRIES) => Ok(Self { limit }),
            _ => {
                let cause = format!("must be a number from 1 to {MAX_ENTRIES}, but is {text:?}");
                Err(ApiError::bad_request("limit", cause))
            }
        }
    }
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next` of the page before, which had the same order and filter.
    #[param(min_length = 1)]
    pub cursor: Option<String>,
    /// Which come first.
    #[param(inline, required = false)]
    pub order: Order,
}

impl Paging {
    pub fn parse(query: &QueryString) -> ApiResult<Self> {
        let is_oldest = is_not_default(query, "order", ["newest", "oldest"])?;
        Ok(Self {
            order: if is_oldest {
                Order::Oldest
            } else {
                Order::Newest
            },
            cursor: query.one("cursor")?.map(Into::into),
        })
    }
}

#[derive(PartialEq, ToSchema)]
#[schema(title = "Order", rename_all = "lowercase", default = "newest")]
pub enum Order {
    Newest,
    Oldest,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Mutual {
    /// On the kind `user`, keeps those who did the same back.
    #[param(required = false, default = false)]
    pub mutual: bool,
}

impl Mutual {
    pub fn parse(query: &QueryString) -> ApiResult<Self> {
        let mutual = is_not_default(query, "mutual", ["false", "true"])?;
        Ok(Self { mutual })
    }
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Freshness {
    /// Whether to wait until the ledger has every write so far.
    #[param(required = false, default = true)]
    pub fresh: bool,
}

impl Freshness {
    pub fn parse(query: &QueryString) -> ApiResult<Self> {
        let fresh = !is_not_default(query, "fresh", ["true", "false"])?;
        Ok(Self { fresh })
    }
}

/// Reads a parameter that has two values, of which the first is the default.
fn is_not_default(query: &QueryString, name: &'static str, values: [&str; 2]) -> ApiResult<bool> {
    let [default, other] = values;
    match query.one(name)? {
        Some(text) if text != default && text != other => {
            let cause = format!("must be {default} or {other}, but is {text:?}");
            Err(ApiError::bad_request(name, cause))
        }
        text => Ok(text.is_some_and(|text| text == other)),
    }
}
