//! Many writes in one request. Each succeeds or fails by itself.

use std::borrow::Cow;

use actix_web::HttpResponse;
use like_core::Write;
use like_engine::Engine;
use like_wire::{BatchReply, BatchResult};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Names, Refusal, Want,
    body::{self, JsonId, List},
    json,
    tallies::{self, Addition},
    toggles,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `writes`")]
pub struct Batch<'a> {
    /// Each is parsed by itself, so that a bad one fails alone.
    #[serde(borrow)]
    #[schemars(with = "List<BatchWrite>")]
    writes: List<&'a RawValue>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "an object with `kind`, `item`, `action`, `user` and `active`"
)]
struct BatchWrite<'a> {
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    item: JsonId<'a>,
    #[serde(borrow)]
    action: Cow<'a, str>,
    /// Required for a toggle, and for a tally with `once_per`.
    #[serde(borrow)]
    user: Option<JsonId<'a>>,
    /// Required for a toggle.
    active: Option<bool>,
    /// For a toggle: when the user did it. An older write never undoes a newer one.
    #[schemars(extend("format" = "date-time"))]
    at: Option<String>,
    /// For a tally: writes with the same key count once.
    #[schemars(length(min = 1, max = tallies::MAX_KEY_BYTES))]
    idempotency_key: Option<String>,
}

impl BatchWrite<'_> {
    fn checked(&self, names: &Names<'_>) -> Result<Write, Refusal> {
        match names
            .action(&self.kind, &self.action, Want::Count)?
            .is_tally()
        {
            true => self.addition(names),
            false => self.toggle(names),
        }
    }

    fn toggle(&self, names: &Names<'_>) -> Result<Write, Refusal> {
        if self.idempotency_key.is_some() {
            let cause = "is for tallies; a toggle is always safe to send again";
            return Err(Refusal::bad("idempotency_key", cause));
        }
        let required = |field| Refusal::bad(field, "is required");
        let user = self.user.as_ref().ok_or_else(|| required("user"))?;
        let active = self.active.ok_or_else(|| required("active"))?;
        let user = names.user("user", &user.0)?;
        let action = names.action(&self.kind, &self.action, Want::Write(&user))?;
        let at = self.at.as_ref().map(|at| toggles::own_time(names, at));
        Ok(Write {
            at: at.transpose()?,
            ..toggles::checked(
                names,
                action,
                names.item(action, &self.item.0)?,
                user,
                active,
            )?
        })
    }

    fn addition(&self, names: &Names<'_>) -> Result<Write, Refusal> {
        if self.active == Some(false) {
            return Err(Refusal::bad("active", "cannot be false: a tally only adds"));
        }
        if self.at.is_some() {
            return Err(Refusal::bad("at", "is for toggles, and this is a tally"));
        }
        let addition = Addition {
            kind: &self.kind,
            item: &self.item.0,
            action: &self.action,
            user: self.user.as_ref().map(|user| &*user.0),
            key: (self.idempotency_key.as_ref()).map(|key| ("idempotency_key", key.as_bytes())),
        };
        addition.checked(names)
    }
}

pub async fn batch(
    likes: &Engine,
    names: &Names<'_>,
    body: Vec<u8>,
) -> Result<HttpResponse, Refusal> {
    let batch: Batch = body::parse(&body)?;
    names.spend(batch.writes.0.len())?;
    let mut writes = Vec::with_capacity(batch.writes.0.len());
    let mut parsed = Vec::with_capacity(batch.writes.0.len());
    for (index, json) in batch.writes.0.into_iter().enumerate() {
        let write = body::parse::<BatchWrite>(json.get().as_bytes());
        let write = write.and_then(|write| write.checked(names));
        let write = write.map_err(|refusal| refusal.within("writes", index));
        parsed.push(write.map(|write| {
            let place = (writes.len(), write.is_toggle());
            writes.push(write);
            place
        }));
    }
    let outcomes = likes.write(writes).await;
    let result = |(index, parsed): (usize, Result<(usize, bool), Refusal>)| {
        let result = parsed.and_then(|(place, is_toggle)| {
            let outcome = outcomes[place]?;
            let result = match is_toggle {
                true => toggles::written(outcome).map(BatchResult::Written),
                false => tallies::tallied(outcome).map(BatchResult::Tallied),
            };
            result.map_err(|refusal| refusal.within("writes", index))
        });
        result.unwrap_or_else(|refusal| BatchResult::Failed {
            error: refusal.problem(),
        })
    };
    Ok(json(&BatchReply {
        results: parsed.into_iter().enumerate().map(result).collect(),
    }))
}
