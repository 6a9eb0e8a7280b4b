//! How a system under test spells the number of an item or a user.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub enum Ids {
    Int,
    Uuid,
    /// `id_` and 24 hexadecimal digits.
    Text,
}

/// Each makes 32 bits of an id. They are odd, so no two numbers share an id, and large, so that
/// neighbours lie as far apart in an index as random ids do.
const FACTORS: [u32; 4] = [1_327_217_885, 2_024_337_845, 1_664_525_013, 1_103_515_245];

impl Ids {
    /// The name of this type in the configuration.
    pub fn setting(self) -> &'static str {
        ["int", "uuid", "text"][self as usize]
    }

    pub fn sql_type(self) -> &'static str {
        ["bigint", "uuid", "text"][self as usize]
    }

    pub fn spell(self, number: u32) -> impl Display {
        let append = move |bits: u128, by| bits << 32 | u128::from(number.wrapping_mul(by));
        let bits = move || FACTORS.into_iter().fold(0, append);
        fmt::from_fn(move |out| match self {
            Self::Int => out.write_str(itoa::Buffer::new().format(number)),
            Self::Uuid => Uuid::from_u128(bits()).fmt(out),
            Self::Text => write!(out, "id_{:024x}", bits() >> 32),
        })
    }

    /// Creates the SQL function `id_of(number)`, which agrees with [`Self::spell`].
    pub fn sql_function(self) -> String {
        let words = FACTORS.map(|by| format!("lpad(to_hex(number * {by} % 4294967296), 8, '0')"));
        let id = match self {
            Self::Int => "number".into(),
            Self::Uuid => format!("({})::uuid", words.join(" || ")),
            Self::Text => format!("'id_' || {}", words[..3].join(" || ")),
        };
        let id_type = self.sql_type();
        format!("CREATE FUNCTION id_of(number bigint) RETURNS {id_type} IMMUTABLE RETURN {id}")
    }
}
