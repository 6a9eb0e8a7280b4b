use std::fmt;

use compact_str::{CompactString, ToCompactString};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The length of the longest id, in bytes of UTF-8.
pub const MAX_TEXT_BYTES: usize = 512;

/// An item's or a user's id in its one canonical spelling.
///
/// It is never empty and holds no control character, so a line break can separate ids.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "CompactString")]
pub struct Id(CompactString);

/// How the ids of a kind, or of users, are spelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase", variant_identifier)]
pub enum IdType {
    /// A signed 64-bit integer, in decimal with no plus sign or leading zeros.
    #[default]
    Int,
    /// A UUID, in lower case with hyphens.
    Uuid,
    /// Any text without control characters, compared exactly.
    Text,
}

/// Why a text is not an id. Its message goes on from the name of what was given: "user must be…".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IdError {
    /// It is empty.
    Empty,
    /// It does not spell an [`IdType::Int`].
    NotInt,
    /// It does not spell an [`IdType::Uuid`].
    NotUuid,
    /// It is longer than [`MAX_TEXT_BYTES`].
    TooLong,
    /// It holds a control character.
    Control,
}

impl fmt::Display for IdError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => write!(f, "must not be empty"),
            Self::NotInt => write!(f, "must be a signed 64-bit integer"),
            Self::NotUuid => write!(f, "must be a UUID"),
            Self::TooLong => write!(f, "must be at most {MAX_TEXT_BYTES} bytes long"),
            Self::Control => write!(f, "must not contain a control character"),
        }
    }
}

impl std::error::Error for IdError {}

impl IdType {
    /// Reads any usual spelling, and gives the id as events spell it.
    ///
    /// ```
    /// # use like_events::IdType;
    /// assert_eq!(IdType::Int.parse("007")?.as_str(), "7");
    /// # Ok::<(), like_events::IdError>(())
    /// ```
    pub fn parse(self, text: &str) -> Result<Id, IdError> {
        if text.is_empty() {
            return Err(IdError::Empty);
        }
        let canonical = match self {
            Self::Int if is_plain_int(text.as_bytes()) => text.into(),
            Self::Int => {
                let number: i64 = text.parse().map_err(|_| IdError::NotInt)?;
                number.to_compact_string()
            }
            Self::Uuid => {
                let uuid = Uuid::try_parse(text).map_err(|_| IdError::NotUuid)?;
                CompactString::new(uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
            }
            Self::Text => return Id::try_from(CompactString::new(text)),
        };
        Ok(Id(canonical))
    }

    /// Its spelling in the service's configuration.
    pub fn name(self) -> &'static str {
        match self {
            Self::Int => "int",
            Self::Uuid => "uuid",
            Self::Text => "text",
        }
    }
}

/// The usual spelling, which is canonical as it stands and too short to overflow.
fn is_plain_int(text: &[u8]) -> bool {
    text.len() < 19 && !text.starts_with(b"0") && text.iter().all(u8::is_ascii_digit)
}

impl Id {
    /// The id as text, which is how JSON has it too.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<CompactString> for Id {
    type Error = IdError;

    fn try_from(text: CompactString) -> Result<Self, IdError> {
        if text.is_empty() {
            Err(IdError::Empty)
        } else if text.len() > MAX_TEXT_BYTES {
            Err(IdError::TooLong)
        } else if text.chars().any(char::is_control) {
            Err(IdError::Control)
        } else {
            Ok(Self(text))
        }
    }
}

/// Takes the text as it is. Use [`IdType::parse`] for a spelling that may not be canonical.
impl std::str::FromStr for Id {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        IdType::Text.parse(text)
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Id {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Id".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "minLength": 1, "maxLength": MAX_TEXT_BYTES })
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_id_are_one_id() {
        let uuid = "67e55044-10b1-426f-9247-bb680e5fe0c8";
        for (ids, spelling, canonical) in [
            (IdType::Int, "+007", "7"),
            (IdType::Int, "007", "7"),
            (IdType::Int, "-0", "0"),
            (IdType::Int, "9007199254740993", "9007199254740993"),
            (IdType::Uuid, "67E5504410B1426F9247BB680E5FE0C8", uuid),
            (IdType::Uuid, &format!("{{{uuid}}}"), uuid),
            (IdType::Uuid, &format!("urn:uuid:{uuid}"), uuid),
            (IdType::Text, " 007 赞", " 007 赞"),
        ] {
            assert_eq!(ids.parse(spelling).unwrap().as_str(), canonical);
        }
    }

    #[test]
    fn a_bad_id_names_its_fault() {
        for (ids, spelling, error) in [
            (IdType::Int, "", IdError::Empty),
            (IdType::Int, "9223372036854775808", IdError::NotInt),
            (IdType::Int, "1.0", IdError::NotInt),
            (IdType::Uuid, "42", IdError::NotUuid),
            (IdType::Text, "a\0b", IdError::Control),
            (IdType::Text, "a\u{85}b", IdError::Control),
            (IdType::Text, &"é".repeat(257), IdError::TooLong),
        ] {
            assert_eq!(ids.parse(spelling), Err(error));
        }
    }
}
