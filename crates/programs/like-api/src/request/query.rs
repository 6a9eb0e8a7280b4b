//! Query strings. `web::Query` is not used, because it decodes a value before a list can be split:
//! `,` separates ids, while `%2C` may be part of one.

use std::{
    borrow::Cow,
    future::{Ready, ready},
};

use actix_web::{FromRequest, HttpRequest, dev::Payload, http::Uri};
use percent_encoding::percent_decode_str;

use crate::{
    error::{ApiError, ApiResult},
    route::Route,
};

/// Rejects a query parameter that the route does not declare, and a path that is not UTF-8.
pub fn check_url(route: &Route, uri: &Uri) -> ApiResult<()> {
    let known = &route.query_parameters;
    if let Some((name, _)) = pairs(uri).find(|(name, _)| known.iter().all(|known| known != name)) {
        return Err(match known.is_empty() {
            true => ApiError::bad_request(name, "this route takes no parameters"),
            false => ApiError::bad_request(name, format!("is not one of {}", known.join(", "))),
        });
    }
    // `web::Path` turns every invalid byte into U+FFFD, which would make different ids the same.
    if uri.path().contains('%') {
        for (name, raw) in route.variables(uri.path()) {
            decode(name, raw)?;
        }
    }
    Ok(())
}

/// Each parameter's name, and its value still encoded.
fn pairs(uri: &Uri) -> impl Iterator<Item = (&str, &str)> {
    let pairs = uri.query().unwrap_or_default().split('&');
    (pairs.filter(|pair| !pair.is_empty())).map(|pair| pair.split_once('=').unwrap_or((pair, "")))
}

fn decode<'a>(field: &str, raw: &'a str) -> ApiResult<Cow<'a, str>> {
    let decoded = percent_decode_str(raw).decode_utf8();
    decoded.map_err(|_| ApiError::bad_request(field, "must be UTF-8 once it is percent-decoded"))
}

/// In a query, as forms and most HTTP clients write it, `+` is a space.
fn decode_value<'a>(field: &str, raw: &'a str) -> ApiResult<Cow<'a, str>> {
    if !raw.contains('+') && !raw.contains('%') {
        return Ok(raw.into());
    }
    Ok(decode(field, &raw.replace('+', " "))?.into_owned().into())
}

pub struct QueryString(HttpRequest);

impl FromRequest for QueryString {
    type Error = ApiError;
    type Future = Ready<ApiResult<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Ok(Self(request.clone())))
    }
}

impl QueryString {
    fn values(&self, name: &'static str) -> impl Iterator<Item = &str> {
        pairs(self.0.uri()).filter_map(move |(key, value)| (key == name).then_some(value))
    }

    pub fn has(&self, name: &'static str) -> bool {
        self.values(name).next().is_some()
    }

    pub fn one(&self, name: &'static str) -> ApiResult<Option<Cow<'_, str>>> {
        let mut values = self.values(name);
        match (values.next(), values.next()) {
            (_, Some(_)) => Err(ApiError::bad_request(name, "is given more than once")),
            (value, None) => value.map(|value| decode_value(name, value)).transpose(),
        }
    }

    /// Calls `each` with the members of a list, which may also be given by repeating the parameter.
    /// Where a member cannot hold a comma, an encoded one separates too.
    pub fn list(
        &self,
        name: &'static str,
        may_hold_comma: bool,
        mut each: impl FnMut(&str) -> ApiResult<()>,
    ) -> ApiResult<()> {
        // For members this short, a test of each character is faster than a search.
        let comma = |c: char| c == ',';
        for list in self.values(name).filter(|list| !list.is_empty()) {
            if may_hold_comma {
                list.split(comma)
                    .try_for_each(|raw| each(&decode_value(name, raw)?))?;
            } else {
                decode_value(name, list)?
                    .split(comma)
                    .try_for_each(&mut each)?;
            }
        }
        Ok(())
    }
}
