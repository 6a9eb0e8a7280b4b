//! Adding to a tally.

use actix_web::{HttpResponse, dev::RequestHead};
use like_core::{Op, Request, Write};
use like_engine::Engine;
use like_redis::Outcome;
use like_wire::Tallied;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Names, Path, Refusal, Want,
    body::{self, JsonId},
    json, toggles,
};

pub const KEY_HEADER: &str = "Idempotency-Key";
pub const MAX_KEY_BYTES: usize = 255;

/// An addition as a request names it.
pub struct Addition<'a> {
    pub kind: &'a str,
    pub item: &'a str,
    pub action: &'a str,
    pub user: Option<&'a str>,
    /// With the name of the field that it came in.
    pub key: Option<(&'static str, &'a [u8])>,
}

impl Addition<'_> {
    pub fn checked(&self, names: &Names<'_>) -> Result<Write, Refusal> {
        let user = self.user.map(|user| names.user("user", user)).transpose()?;
        let user = user.or_else(|| names.own_user().cloned());
        let want = user.as_ref().map_or(Want::Backend, Want::Write);
        let action = names.action(self.kind, self.action, want)?;
        if !action.is_tally() {
            let cause = format!(
                "{} is a toggle; PUT or DELETE it with the user in the path",
                action.name
            );
            return Err(Refusal::bad("action", cause));
        }
        let item = names.item(action, self.item)?;
        match &user {
            Some(user) => toggles::refuse_self(action, &item, user)?,
            None if action.once_per.is_none() => {}
            None => {
                let cause = format!("is required, since {} has `once_per`", action.name);
                return Err(Refusal::bad("user", cause));
            }
        }
        let request = |(field, key): (&str, &[u8])| match key.len() {
            1..=MAX_KEY_BYTES => {
                let lasts = action.idempotent_for().as_millis() as u64;
                Ok(Request::new(key, user.as_ref(), lasts))
            }
            _ => Err(Refusal::bad(
                field,
                format!("must be 1 to {MAX_KEY_BYTES} bytes long"),
            )),
        };
        let op = Op::Add {
            once_per: action.once_per.unwrap_or_default().as_millis() as u64,
            request: self.key.map(request).transpose()?,
        };
        Ok(Write::new(item, user, op))
    }
}

pub fn tallied(outcome: Outcome) -> Result<Tallied, Refusal> {
    let written = toggles::written(outcome)?;
    Ok(Tallied {
        changed: written.changed,
        count: written.count,
    })
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with an optional `user`")]
#[schemars(rename = "Addition")]
pub struct Body<'a> {
    /// Required if the action has `once_per`, except with an end user's token.
    #[serde(borrow)]
    user: Option<JsonId<'a>>,
}

pub async fn add(
    likes: &Engine,
    names: &Names<'_>,
    path: &Path<'_>,
    request: &RequestHead,
    body: Vec<u8>,
) -> Result<HttpResponse, Refusal> {
    let body: Body = match body.trim_ascii() {
        [] => Body::default(),
        json => body::parse(json)?,
    };
    let mut keys = request.headers().get_all(KEY_HEADER);
    let key = keys.next().map(|key| (KEY_HEADER, key.as_bytes()));
    if keys.next().is_some() {
        return Err(Refusal::bad(KEY_HEADER, "is given more than once"));
    }
    let addition = Addition {
        kind: &path.kind()?,
        item: &path.item()?,
        action: &path.action()?,
        user: body.user.as_ref().map(|user| &*user.0),
        key,
    };
    let write = addition.checked(names)?;
    Ok(json(&tallied(likes.write(vec![write]).await[0]?)?))
}
