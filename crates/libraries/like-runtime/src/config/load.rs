//! Layers the environment over the file, and explains what is wrong with either.

use std::path::PathBuf;

use config::{Environment, File, FileFormat, Map};

use super::{Config, ConfigError, secret::read_text};

const PREFIX: &str = "LIKES";

#[derive(Clone, Debug)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct ConfigArgs {
    /// The TOML configuration file. LIKES_* variables override it.
    #[cfg_attr(
        feature = "cli",
        arg(long, env = "LIKES_CONFIG", value_name = "FILE", global = true)
    )]
    pub config: Option<PathBuf>,
}

impl ConfigArgs {
    pub fn load(&self) -> Result<Config, ConfigError> {
        let text = match &self.config {
            Some(path) => read_text(path).map_err(|e| ConfigError::new(path.display(), e))?,
            None => String::new(),
        };
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Config::parse(&text, variables.collect())
    }
}

impl Config {
    pub fn parse(toml: &str, mut variables: Map<String, String>) -> Result<Self, ConfigError> {
        loop {
            let environment = Environment::with_prefix(PREFIX)
                .prefix_separator("_")
                .separator("__")
                .ignore_empty(true)
                .source(Some(variables.clone()));
            let layers = config::Config::builder()
                .add_source(File::from_str(toml, FileFormat::Toml))
                .add_source(environment)
                .build()
                .map_err(syntax_error)?;
            let error = match serde_path_to_error::deserialize::<_, Self>(layers) {
                Ok(config) => return config.finish(),
                Err(error) => error,
            };
            let (setting, cause) = (error.path().to_string(), cause(error.into_inner()));
            let Some(known) = cause.strip_prefix("unknown field") else {
                return Err(ConfigError::new(setting, cause));
            };
            // Kubernetes injects LIKES_* variables of its own, so only the file must be exact.
            let before = variables.len();
            variables.retain(|name, _| !sets(name, &setting));
            if variables.len() == before {
                return Err(ConfigError::new(setting, suggestion(known)));
            }
        }
    }
}

/// Whether a variable sets this setting or something inside it.
fn sets(variable: &str, setting: &str) -> bool {
    let name = format!("{PREFIX}_{}", setting.replace('.', "__")).to_uppercase();
    let variable = variable.to_uppercase();
    variable
        .strip_prefix(&name)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
}

/// The parser's message without its excerpt of the file, which may hold a secret.
fn syntax_error(error: config::ConfigError) -> ConfigError {
    let message = error.to_string();
    let is_excerpt = |line: &&str| {
        line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit())
            .starts_with('|')
    };
    let lines: Vec<_> = message.lines().filter(|line| !is_excerpt(line)).collect();
    ConfigError::new("configuration", lines.join(": "))
}

/// What is wrong with a value, without the value if it may be a secret in the wrong place.
fn cause(error: config::ConfigError) -> String {
    match error {
        config::ConfigError::At { error, .. } => cause(*error),
        config::ConfigError::Type { expected, .. } => format!("must be {expected}"),
        other => {
            let message = other.to_string();
            match message.rsplit_once(", expected ") {
                Some((_, table)) if table == "a map" || table.starts_with("struct ") => {
                    "must be a table".into()
                }
                Some((_, expected)) if message.starts_with("invalid type") => {
                    format!("must be {expected}")
                }
                _ => message,
            }
        }
    }
}

/// Serde names the unknown key and then the known ones, each between backticks.
fn suggestion(message: &str) -> String {
    let mut names = message.split('`').skip(1).step_by(2);
    let unknown = names.next().unwrap_or_default().to_lowercase();
    let known: Vec<_> = names.collect();
    let closeness = |name: &&str| strsim::jaro_winkler(&unknown, name);
    match known
        .iter()
        .copied()
        .max_by(|a, b| closeness(a).total_cmp(&closeness(b)))
    {
        Some(name) if closeness(&name) > 0.75 => format!("unknown setting; did you mean `{name}`?"),
        _ => format!(
            "unknown setting; the settings here are {}",
            known.join(", ")
        ),
    }
}
