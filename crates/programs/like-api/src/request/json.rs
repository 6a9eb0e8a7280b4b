//! Parses JSON bodies, with errors that name the field at fault.

use std::{borrow::Cow, fmt, marker::PhantomData};

use like_events::MAX_TEXT_BYTES;
use serde::{Deserialize, Deserializer, de};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{RefOr, Schema},
};

use crate::error::{ApiError, ApiResult};

/// The most ids in a lookup, and the most writes in a batch.
pub const MAX_LIST: usize = 1000;

pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> ApiResult<T> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    // serde would take an array for a struct's fields in order, and `[]` for a whole repair.
    if json.trim_ascii_start().starts_with(b"[") {
        return Err(ApiError::bad_request(
            "body",
            "must be an object, but is an array",
        ));
    }
    serde_json::from_slice(json).map_err(|error| {
        // Tracking the path costs time, so it is done only to word an error.
        let again = serde_path_to_error::deserialize::<_, T>(
            &mut serde_json::Deserializer::from_slice(json),
        );
        let path = again.err().map(|error| error.path().to_string());
        let field = path.filter(|path| path != "." && path != "?" && error.is_data());
        ApiError::bad_request(field.as_deref().unwrap_or("body"), error)
    })
}

/// An id as JSON gives it: a string or an integer.
pub struct JsonId<'a>(pub Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for JsonId<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Cow<'de, str>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a 64-bit integer")
            }

            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(text.into())
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(text.to_owned().into())
            }

            fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
                Ok(number.to_string().into())
            }

            fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
                Ok(number.to_string().into())
            }
        }

        deserializer.deserialize_any(Visitor).map(Self)
    }
}

impl ToSchema for JsonId<'_> {
    fn name() -> Cow<'static, str> {
        "GivenId".into()
    }
}

impl PartialSchema for JsonId<'_> {
    fn schema() -> RefOr<Schema> {
        let schema = serde_json::json!({
            "description": "An id. JavaScript rounds an integer past 2^53, so prefer a string.",
            "anyOf": [
                { "type": "string", "minLength": 1, "maxLength": MAX_TEXT_BYTES },
                { "type": "integer", "format": "int64" },
            ],
        });
        serde_json::from_value(schema).expect("it is a valid schema")
    }
}

/// A list that is rejected as soon as it passes [`MAX_LIST`].
pub struct List<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an array")
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, mut elements: A) -> Result<Vec<T>, A::Error> {
                let mut list = Vec::new();
                while let Some(element) = elements.next_element()? {
                    if list.len() == MAX_LIST {
                        return Err(de::Error::custom(too_long()));
                    }
                    list.push(element);
                }
                Ok(list)
            }
        }

        deserializer.deserialize_seq(Visitor(PhantomData)).map(Self)
    }
}

pub fn too_long() -> String {
    format!("must have at most {MAX_LIST} elements")
}
