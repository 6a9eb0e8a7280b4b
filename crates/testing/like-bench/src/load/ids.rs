//! Items and users are numbers to the benchmark. This is how a system under test spells them.

use clap::ValueEnum;
use uuid::Uuid;

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Ids {
    #[default]
    Int,
    Uuid,
    /// `id_` and 24 hexadecimal digits.
    Text,
}

/// Each makes 32 bits of an id. They are odd, so no two numbers share an id, and large, so that
/// neighbours lie as far apart in an index as random ids do.
const FACTORS: [u32; 4] = [1_327_217_885, 2_024_337_845, 1_664_525_013, 1_103_515_245];

impl Ids {
    /// As the configuration and the command line have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Int => "int",
            Self::Uuid => "uuid",
            Self::Text => "text",
        }
    }

    pub fn write(self, number: u32, out: &mut Vec<u8>) {
        let scattered = || {
            let append = |bits: u128, factor| bits << 32 | u128::from(number.wrapping_mul(factor));
            Uuid::from_u128(FACTORS.into_iter().fold(0, append))
        };
        let mut put = |text: &str| out.extend_from_slice(text.as_bytes());
        match self {
            Self::Int => put(itoa::Buffer::new().format(number)),
            Self::Uuid => put(scattered().hyphenated().encode_lower(&mut [0; 36])),
            Self::Text => {
                put("id_");
                put(&scattered().simple().encode_lower(&mut [0; 32])[..24]);
            }
        }
    }

    pub fn spell(self, number: u32) -> String {
        let mut id = Vec::new();
        self.write(number, &mut id);
        String::from_utf8_lossy(&id).into_owned()
    }

    pub fn sql_type(self) -> &'static str {
        match self {
            Self::Int => "bigint",
            other => other.name(),
        }
    }

    /// Creates `id_of(number)`, which spells an id as [`Self::write`] does.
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
