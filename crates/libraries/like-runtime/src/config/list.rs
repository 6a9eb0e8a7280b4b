use serde::{Deserialize, Deserializer, de::IntoDeserializer};

/// An array or, as an environment variable gives it, words separated by commas.
#[derive(Clone, Debug)]
pub(super) struct List<T>(pub Vec<T>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "must be a list of words")]
enum Words {
    Line(String),
    Array(Vec<String>),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let words = match Words::deserialize(deserializer)? {
            Words::Array(words) => words,
            Words::Line(line) => (line.split([',', ' ', '[', ']', '"']))
                .filter(|word| !word.is_empty())
                .map(Into::into)
                .collect(),
        };
        let parse = |word: String| T::deserialize(word.into_deserializer());
        words
            .into_iter()
            .map(parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}
