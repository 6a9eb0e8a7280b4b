//! Tries every route with every sort of caller, against [`RULES`].

use like_testkit::issuer::{SECRET, Signer, changed, claims, now};
use like_testkit::{Api, Installation, Reply};
use serde_json::json;

use super::keys::token as key;
use super::rules::{Least, RULES, Rule};
use super::with_secret;
use crate::jobs;
use crate::openapi::routes::{ROUTES, Route};

const LEVELS: [&str; 3] = ["private", "own", "public"];

#[derive(Clone, Copy, Debug)]
enum Caller {
    NoToken,
    Scope(&'static str),
    /// It has every scope.
    KeyForAnotherKind,
    Owner,
    AnotherUser,
    UnknownKey,
    Expired,
    Unsigned,
    WronglySigned,
}

const CALLERS: [Caller; 11] = [
    Caller::NoToken,
    Caller::Scope("read"),
    Caller::Scope("write"),
    Caller::Scope("admin"),
    Caller::KeyForAnotherKind,
    Caller::Owner,
    Caller::AnotherUser,
    Caller::UnknownKey,
    Caller::Expired,
    Caller::Unsigned,
    Caller::WronglySigned,
];

impl Caller {
    fn token(self) -> Option<String> {
        let signer = Signer::secret(SECRET);
        Some(match self {
            Self::NoToken => return None,
            Self::Scope(scope) => key(scope),
            Self::KeyForAnotherKind => key("other"),
            Self::Owner => signer.sign(&claims(7)),
            Self::AnotherUser => signer.sign(&claims(8)),
            Self::UnknownKey => key("unknown"),
            Self::Expired => signer.sign(&changed(claims(7), json!({ "exp": now() - 1 }))),
            Self::Unsigned => signer.with(json!({ "alg": "none" })).sign(&claims(7)),
            Self::WronglySigned => Signer::secret(key("guess")).sign(&claims(7)),
        })
    }

    /// The status that refuses this caller, if any.
    fn refusal(self, rule: &Rule, least: Least) -> Option<u16> {
        let (passes, status) = match self {
            _ if least == Least::Anything => return None,
            Self::NoToken => (least >= Least::NoToken, 401),
            Self::Scope(scope) => (rule.scopes.contains(scope), 403),
            Self::KeyForAnotherKind => (rule.for_any_kind, 403),
            Self::Owner => (least >= Least::Owner, 403),
            Self::AnotherUser => (least >= Least::AnyUser, 403),
            Self::UnknownKey | Self::Expired | Self::Unsigned | Self::WronglySigned => (false, 401),
        };
        (!passes).then_some(status)
    }
}

/// The method, the path with its query, and the body.
fn parts(request: &str) -> [&str; 3] {
    let mut parts = request.splitn(3, ' ');
    [(); 3].map(|()| parts.next().unwrap_or_default())
}

/// The query of a rule that is one of this route's.
fn query_of(rule: &Rule, route: &Route) -> Option<&'static str> {
    let [method, target, _] = parts(rule.request);
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    (is_path_of(path, route) && method == route.method).then_some(query)
}

pub fn is_path_of(path: &str, route: &Route) -> bool {
    let (ours, theirs) = (path.split('/'), route.path.split('/'));
    ours.clone().count() == theirs.clone().count()
        && (ours.zip(theirs)).all(|(ours, theirs)| ours == theirs || theirs.starts_with('{'))
}

#[test]
fn every_route_and_each_of_its_parameters_has_a_rule() {
    for route in ROUTES.iter() {
        let name = format!("{} {}", route.method, route.path);
        let queries: Vec<_> = RULES.iter().filter_map(|r| query_of(r, route)).collect();
        assert!(!queries.is_empty(), "add a rule for {name} to rules.rs");
        for parameter in &route.parameters {
            let mut pairs = queries.iter().flat_map(|query| query.split('&'));
            assert!(
                pairs.any(|pair| pair.split('=').next() == Some(parameter)),
                "add a rule for {name} with `{parameter}` to rules.rs"
            );
        }
    }
}

fn configuration() -> String {
    let mut config = with_secret(&format!(
        "writes_per_minute = 0\n[remark]\nkinds = {LEVELS:?}\n[kinds.other.actions.like]\n\
         [kinds.user.actions.follow]\nend_users = 'public'\n\
         [keys.other]\ntoken = {:?}\nscopes = ['read', 'write', 'admin']\nkinds = ['other']\n",
        key("other")
    ));
    for scope in ["read", "write", "admin"] {
        let token = key(scope);
        config += &format!("[keys.{scope}]\ntoken = {token:?}\nscopes = [{scope:?}]\n");
    }
    for level in LEVELS {
        let end_users = match level {
            "private" => String::new(),
            _ => format!("end_users = {level:?}"),
        };
        config += &format!(
            "[kinds.user.actions.{level}]\n{end_users}\n\
             [kinds.{level}.actions.like]\n{end_users}\nrankings = true\n\
             [kinds.{level}.actions.share]\n{end_users}\ntype = 'tally'\n\
             [kinds.{level}.actions.view]\n{end_users}\ntype = 'tally'\nonce_per = '1h'\n"
        );
    }
    config
}

/// The status that refuses the request or its one write, if any.
async fn refusal(api: &Api, request: &str) -> Option<u16> {
    let [method, target, body] = parts(request);
    let request = api.request(method.parse().unwrap(), target);
    let request = request.header("user-info", "7").body(body.to_owned());
    let reply = Reply::to(request).await.unwrap();
    let status = reply.status;
    if status == 401 {
        assert_eq!(reply.header("www-authenticate"), Some("Bearer"));
    }
    if status >= 300 {
        reply.problem(status);
        return Some(status);
    }
    let of_write = reply.body["results"][0]["error"]["status"].as_u64();
    of_write.map(|status| status as u16)
}

#[tokio::test]
async fn every_route_admits_exactly_the_callers_of_its_rule_and_a_refusal_writes_nothing() {
    let config = configuration();
    let likes = Installation::shared().kinds(&config).start().await;
    let admin = likes.api(0);
    let items = json!({ "type": "erase_items", "kind": "public", "items": [98] });
    let items_job = jobs::start(&admin, items).await;
    let users_job = jobs::start(&admin, json!({ "type": "restore_users", "users": [98] })).await;
    for job in [&items_job, &users_job] {
        jobs::done(&admin, job).await;
    }
    let accepted = admin.status().await["accepted"].clone();
    let mut trials = Vec::new();
    for caller in CALLERS {
        let api = likes.api(0).with_token(caller.token().as_deref());
        for rule in RULES {
            for (level, least) in LEVELS.into_iter().zip(rule.least) {
                let request = (rule.request.replace("$L", level))
                    .replace("$ITEMS_JOB", &items_job)
                    .replace("$USERS_JOB", &users_job);
                // A cursor is looked at only once the caller is admitted.
                let bad_cursor = request.contains("cursor=bad").then_some(400);
                let expected = caller.refusal(rule, least).or(bad_cursor);
                trials.push((caller, api.clone(), request, expected));
            }
        }
    }

    for are_refused in [true, false] {
        assert_eq!(admin.status().await["accepted"], accepted);
        let mut faults = Vec::new();
        for (caller, api, request, expected) in &trials {
            if expected.is_some() == are_refused {
                let found = refusal(api, request).await;
                if found != *expected {
                    faults.push(format!(
                        "{caller:?}, {request}: {found:?}, not {expected:?}"
                    ));
                }
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
    assert_ne!(admin.status().await["accepted"], accepted);
}
