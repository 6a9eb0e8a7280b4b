//! `[cors]`: the web pages that may call the API from a browser.

use serde::Deserialize;
use url::{Position, Url};

use super::{ConfigError, list::List};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cors {
    origins: List<String>,
}

impl Cors {
    /// Each as a browser spells it in `Origin`.
    pub fn origins(&self) -> &[String] {
        &self.origins.0
    }

    pub(super) fn finish(&mut self) -> Result<(), ConfigError> {
        for text in &mut self.origins.0 {
            *text = origin(text).ok_or_else(|| {
                let problem = format!(
                    "{text:?} is not an origin such as \"https://example.com\": give a scheme, a \
                     whole host and perhaps a port"
                );
                ConfigError::new("cors.origins", problem)
            })?;
        }
        Ok(())
    }
}

/// Apps in a web view have schemes of their own, for which `Url::origin` gives only "null".
fn origin(text: &str) -> Option<String> {
    let url = Url::parse(text).ok()?;
    let is_bare = !url.host_str()?.contains('*')
        && url[Position::BeforeUsername..Position::BeforeHost].is_empty()
        && matches!(&url[Position::BeforePath..], "" | "/");
    is_bare.then(|| url[..Position::BeforePath].into())
}
