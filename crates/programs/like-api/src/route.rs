//! What a handler's `#[utoipa::path]` attribute declares about its route. The service enforces it,
//! so the OpenAPI document cannot differ from what the service does.

use like_runtime::config::Scope;
use serde_json::{Value, json};

/// Which callers reach a route's handler. The handler then checks each action and user that the
/// request names. Each variant shows the `security(…)` that declares it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// No `security`: anyone. Credentials are not looked at.
    Open,
    /// `("token" = ["read"]), ()`: a key with that scope, an end user, or a caller with no token.
    Counts,
    /// `("token" = ["read"])`: a key with that scope, or an end user.
    Edges,
    /// `("token" = ["write"])`: a key with that scope, or an end user.
    Write,
    /// `("token" = ["admin"])`, perhaps with `("token" = ["write"])`: only a key with such a scope.
    Keys(&'static [Scope]),
}

impl Access {
    pub fn declared_by(operation: &Value) -> Self {
        let Some(security) = operation["security"].as_array() else {
            return Self::Open;
        };
        let has = |scope: &str| security.contains(&json!({ "token": [scope] }));
        match (has("admin"), has("write"), has("read")) {
            (true, true, false) => Self::Keys(&[Scope::Admin, Scope::Write]),
            (true, false, false) => Self::Keys(&[Scope::Admin]),
            (false, true, false) => Self::Write,
            (false, false, true) if security.contains(&json!({})) => Self::Counts,
            (false, false, true) => Self::Edges,
            _ => panic!("{} has an unsupported `security`", operation["operationId"]),
        }
    }

    /// A key needs one of these.
    pub fn scopes(self) -> &'static [Scope] {
        match self {
            Self::Open => &[],
            Self::Counts | Self::Edges => &[Scope::Read],
            Self::Write => &[Scope::Write],
            Self::Keys(scopes) => scopes,
        }
    }
}

#[derive(Debug)]
pub struct Route {
    /// The handler's name, which is also the operation's id and the name of its actix resource.
    pub name: String,
    pub method: String,
    /// The template, such as `/v1/items/{kind}`.
    pub path: String,
    pub access: Access,
    /// Any other parameter is rejected rather than ignored.
    pub query_parameters: Vec<String>,
}

impl Route {
    pub fn new(method: &str, path: &str, operation: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let parameters = operation["parameters"].as_array().into_iter().flatten();
        let in_query = parameters.filter(|parameter| parameter["in"] == "query");
        Self {
            name: text(&operation["operationId"]),
            method: method.to_uppercase(),
            path: path.into(),
            access: Access::declared_by(operation),
            query_parameters: in_query.map(|parameter| text(&parameter["name"])).collect(),
        }
    }

    /// Whether the path fits the template, if a variable may be empty.
    pub fn fits(&self, path: &str) -> bool {
        let (template, given) = (self.path.split('/'), path.split('/'));
        template.clone().count() == given.clone().count()
            && (template.zip(given)).all(|(part, given)| part == given || part.starts_with('{'))
    }

    /// The name of each variable in the template, and its text in a path that fits.
    pub fn variables<'a>(&'a self, path: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let pairs = self.path.split('/').zip(path.split('/'));
        pairs.filter_map(|(part, given)| Some((part.strip_prefix('{')?.strip_suffix('}')?, given)))
    }
}
