//! Percent-decoding, and query strings.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use smallvec::SmallVec;

use super::Refusal;

pub fn decode<'a>(field: &str, raw: &'a str) -> Result<Cow<'a, str>, Refusal> {
    if !raw.contains('%') {
        return Ok(raw.into());
    }
    let decoded = percent_decode_str(raw).decode_utf8();
    decoded.map_err(|_| Refusal::bad(field, "must be UTF-8 once it is percent-decoded"))
}

/// In a query, as forms and most HTTP clients write it, `+` is a space.
fn decode_value<'a>(field: &str, raw: &'a str) -> Result<Cow<'a, str>, Refusal> {
    if !raw.contains('+') && !raw.contains('%') {
        return Ok(raw.into());
    }
    Ok(decode(field, &raw.replace('+', " "))?.into_owned().into())
}

/// Parameters with their values still encoded: `,` separates, while `%2C` may be part of an id.
pub struct Query<'a>(SmallVec<[(&'a str, &'a str); 4]>);

impl<'a> Query<'a> {
    pub fn parse(query: Option<&'a str>, known: &[&str]) -> Result<Self, Refusal> {
        let pairs = query
            .into_iter()
            .flat_map(|query| query.split('&'))
            .filter(|pair| !pair.is_empty());
        let pair = |pair: &'a str| match pair.split_once('=').unwrap_or((pair, "")) {
            (name, value) if known.contains(&name) => Ok((name, value)),
            (name, _) if known.is_empty() => {
                Err(Refusal::bad(name, "this route takes no parameters"))
            }
            (name, _) => Err(Refusal::bad(
                name,
                format!("is not one of {}", known.join(", ")),
            )),
        };
        pairs.map(pair).collect::<Result<_, _>>().map(Self)
    }

    fn values(&self, name: &'static str) -> impl Iterator<Item = &'a str> {
        self.0
            .iter()
            .filter(move |pair| pair.0 == name)
            .map(|pair| pair.1)
    }

    pub fn has(&self, name: &'static str) -> bool {
        self.values(name).next().is_some()
    }

    pub fn one(&self, name: &'static str) -> Result<Option<Cow<'a, str>>, Refusal> {
        let mut values = self.values(name);
        match (values.next(), values.next()) {
            (_, Some(_)) => Err(Refusal::bad(name, "is given more than once")),
            (value, None) => value.map(|value| decode_value(name, value)).transpose(),
        }
    }

    /// Calls `each` with the members of a list, which may also be given by repeating the parameter.
    /// Where a member cannot hold a comma, an encoded one separates too.
    pub fn list(
        &self,
        name: &'static str,
        may_hold_comma: bool,
        mut each: impl FnMut(&str) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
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
