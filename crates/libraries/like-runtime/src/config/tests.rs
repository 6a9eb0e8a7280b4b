use secrecy::ExposeSecret;

use super::*;

const LIKE: &str = "[kinds.post.actions.like]\n";
const TOKEN: &str = "0123456789abcdef0123456789abcdef";

fn parse(toml: &str, variables: &[(&str, &str)]) -> Result<Config, ConfigError> {
    let variables = variables
        .iter()
        .map(|(name, value)| (name.to_string(), value.to_string()));
    Config::parse(toml, variables.collect())
}

fn error(toml: &str) -> String {
    let config = parse(toml, &[]);
    config
        .and_then(|c| c.jwt().and(c.keys()))
        .unwrap_err()
        .to_string()
}

#[test]
fn the_environment_overrides_the_file_and_may_hold_strangers() {
    let config = parse(
        &format!("partitions = 2\n{LIKE}"),
        &[
            ("LIKES_PARTITIONS", "4"),
            ("LIKES_PORT", "tcp://10.0.0.1:80"),
            ("LIKES_API_PORT_80_TCP", "tcp://10.0.0.1:80"),
            ("LIKES_KEYS__OTHER__COLOUR", "blue"),
            ("LIKES_KEYS__BACKEND__TOKEN", TOKEN),
            ("LIKES_KEYS__BACKEND__SCOPES", "read, write"),
        ],
    )
    .unwrap();
    assert_eq!(config.partitions, 4);
    let keys = config.keys().unwrap();
    assert_eq!(keys.len(), 1);
    assert_eq!(keys[0].scopes, [Scope::Read, Scope::Write]);
}

#[test]
fn a_secret_comes_from_a_file_without_its_line_break() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "\u{feff}redis://cache\r\n").unwrap();
    let config = parse(
        LIKE,
        &[("LIKES_REDIS_URL_FILE", file.path().to_str().unwrap())],
    )
    .unwrap();
    assert_eq!(config.redis_url().unwrap().expose_secret(), "redis://cache");
}

#[test]
fn an_error_names_the_setting_and_the_cause() {
    let column = "column = { table = 'posts', key = 'id', count = 'n' }\n";
    for (toml, expected) in [
        (
            format!("partitons = 2\n{LIKE}"),
            "partitons: unknown setting; did you mean `partitions`?",
        ),
        (
            format!("{LIKE}colum = 1"),
            "kinds.post.actions.like.colum: unknown setting; did you mean `column`?",
        ),
        (
            format!("partitions = 0\n{LIKE}"),
            "partitions: must be from 1 to 256",
        ),
        (
            format!("workers = 0\n{LIKE}"),
            "workers: must be from 1 to 512",
        ),
        (
            format!("partitions = 'many'\n{LIKE}"),
            "partitions: must be an integer",
        ),
        (
            format!("user_ids = 'long'\n{LIKE}"),
            "user_ids: unknown variant `long`, expected one of `int`, `uuid`, `text`",
        ),
        (
            format!("{LIKE}column = {{ table = 'posts' }}"),
            "kinds.post.actions.like.column: missing",
        ),
        (
            format!("{LIKE}{column}[kinds.post.actions.save]\n{column}"),
            "is the same column as",
        ),
        (
            "[kinds.Post.actions.like]".into(),
            "kinds.Post: \"Post\" is not a valid name",
        ),
        (
            format!("{LIKE}[keys.a]\ntoken = 'short'"),
            "keys.a.token: must be at least 32",
        ),
        (
            format!("{LIKE}[keys.a]\ntoken = '{TOKEN}'"),
            "keys.a.scopes: is required",
        ),
        (
            format!("{LIKE}[keys.a]\nscopes = 7"),
            "keys.a.scopes: must be a list of words",
        ),
        (
            format!("{LIKE}[keys.a]\nscopes = ['root']"),
            "keys.a.scopes: unknown variant `root`",
        ),
        (
            format!("{LIKE}once_per = '30m'"),
            "like.once_per: is for tallies",
        ),
        (
            format!("{LIKE}type = 'tally'\nonce_per = '0s'"),
            "like.once_per: must be from 1s",
        ),
        (
            format!("{LIKE}type = 'tally'\ngroup = 'vote'"),
            "like.group: is for toggles",
        ),
        (
            format!("{LIKE}max_per_user = 0"),
            "like.max_per_user: must be from 1",
        ),
        (
            format!("{LIKE}allow_self = false"),
            "like.allow_self: is only for the kind `user`",
        ),
        (
            "[kinds.user]\nids = 'uuid'\n[kinds.user.actions.follow]".into(),
            "kinds.user.ids: must be \"int\"",
        ),
        (
            format!("{LIKE}end_users = 'all'"),
            "like.end_users: unknown variant",
        ),
        (format!("{LIKE}[jwt]"), "jwt: needs exactly one of"),
        (
            format!("{LIKE}[jwt]\nsecret = '{TOKEN}'\njwks_url = 'https://login'"),
            "jwt: needs exactly one of",
        ),
        (
            format!("{LIKE}[jwt]\njwks_url = 'login/keys'"),
            "jwt.jwks_url: must be an https",
        ),
        (
            format!("{LIKE}[jwt]\njwks_url = 'https://login'\naudience = 'a'"),
            "jwt.issuer: is required",
        ),
        (
            format!("{LIKE}[jwt]\njwks_url = 'https://login'\nissuer = 'a'"),
            "jwt.audience: is required",
        ),
        (
            format!("{LIKE}[jwt]\npublic_key_file = '/none'"),
            "jwt.public_key_file: /none cannot be read",
        ),
        (
            format!("{LIKE}[cors]\norigins = ['*']"),
            "cors.origins: \"*\" is not",
        ),
        (
            format!("{LIKE}[cors]\norigins = ['localhost:3000']"),
            "cors.origins",
        ),
        (
            format!("{LIKE}[cors]\norigins = ['https://*.example']"),
            "cors.origins",
        ),
        (
            format!("{LIKE}[cors]\norigins = ['https://a.example/app']"),
            "cors.origins",
        ),
        (
            format!("{LIKE}[remark]\nkinds = ['note']"),
            "remark.kinds: \"note\" is not",
        ),
        (
            format!("{LIKE}type = 'tally'\n[remark]\nkinds = ['post']"),
            "remark.kinds: needs the toggle",
        ),
        (LIKE.into(), "openssl rand -hex 32"),
    ] {
        let error = error(&toml);
        assert!(error.contains(expected), "{error:?} lacks {expected:?}");
    }
}

#[test]
fn an_error_never_quotes_a_secret() {
    for toml in [
        format!("{LIKE}[keys.a]\ntoken = x{TOKEN}"),
        format!("{LIKE}[keys.a]\ntoken = \"{TOKEN}"),
        format!("{LIKE}[keys]\na = '{TOKEN}'"),
        format!("keys = '{TOKEN}'\n{LIKE}"),
    ] {
        let error = error(&toml);
        assert!(!error.contains(TOKEN), "{error}");
    }
}
