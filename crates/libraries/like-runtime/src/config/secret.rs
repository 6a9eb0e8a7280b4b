use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};

use super::ConfigError;

pub(super) fn read_text(path: &Path) -> Result<String, String> {
    let bytes = std::fs::read(path).map_err(|error| format!("cannot be read: {error}"))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => Err("is not UTF-8 text; save it as UTF-8".into()),
    }
}

/// The text of the file that a setting names.
pub(super) fn named_file(setting: &str, path: &Path) -> Result<String, ConfigError> {
    let refuse = |problem| ConfigError::new(setting, format!("{} {problem}", path.display()));
    read_text(path).map_err(refuse)
}

/// A secret given as `<setting>` or in the file that `<setting>_file` names.
pub(super) fn optional(
    setting: &str,
    value: &Option<SecretString>,
    file: &Option<PathBuf>,
) -> Result<Option<SecretString>, ConfigError> {
    match (value, file) {
        (Some(_), Some(_)) => Err(ConfigError::new(
            setting,
            format!("is set together with {setting}_file; keep one"),
        )),
        (None, Some(path)) => {
            let text = named_file(&format!("{setting}_file"), path)?;
            Ok(Some(text.trim().into()))
        }
        (value, None) => Ok(value
            .as_ref()
            .map(|text| text.expose_secret().trim().into())),
    }
}

pub(super) fn required(
    setting: &str,
    value: &Option<SecretString>,
    file: &Option<PathBuf>,
) -> Result<SecretString, ConfigError> {
    optional(setting, value, file)?.ok_or_else(|| {
        let variable = setting.replace('.', "__").to_uppercase();
        ConfigError::new(
            setting,
            format!("is not set; set it, {setting}_file or the variable LIKES_{variable}"),
        )
    })
}
