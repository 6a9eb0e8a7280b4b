//! `POST /v1/verify` and `POST /v1/repair`.

use actix_web::{HttpResponse, http::StatusCode};
use like_admin::{Admin, VerifyError, VerifyOptions};
use like_runtime::config::Action;
use like_wire::{Repair, Scope, Verify};

use super::{Names, Refusal, Want, body, json};

pub async fn handle(
    likes: &Admin,
    names: &Names<'_>,
    repair: bool,
    body: Vec<u8>,
) -> Result<HttpResponse, Refusal> {
    let body: &[u8] = if body.is_empty() { b"{}" } else { &body };
    let request: Repair = if repair {
        body::parse(body)?
    } else {
        let verify: Verify = body::parse(body)?;
        Repair {
            action: verify.action,
            take_over: verify.take_over,
            allow_zeroing: false,
            accept_loss: false,
            cursor: verify.cursor,
        }
    };
    let named = request.action.as_deref();
    let named = named.map(|name| named_action(names, name)).transpose()?;
    if request.take_over && named.is_none_or(|action| action.column.is_none()) {
        let cause = "needs an `action` that has a column";
        return Err(Refusal::bad("take_over", cause));
    }
    if request.allow_zeroing && !request.take_over {
        return Err(Refusal::bad("allow_zeroing", "needs `take_over`"));
    }
    if request.accept_loss {
        // A partition holds items of them all.
        names.every_kind("accept_loss")?;
    }
    let actions = match named {
        Some(action) if !request.accept_loss => vec![action],
        _ => names.actions(Want::Backend).collect(),
    };
    if repair && request.cursor.is_none() {
        let key = &names.key("Authorization", Scope::Admin)?.name;
        let Repair {
            action,
            take_over,
            allow_zeroing,
            accept_loss,
            ..
        } = &request;
        tracing::info!(
            key,
            action,
            take_over,
            allow_zeroing,
            accept_loss,
            "started a repair"
        );
    }
    let name = |action: &Action| action.name.clone();
    let options = VerifyOptions {
        actions: actions.into_iter().map(name).collect(),
        repair,
        take_over: named.filter(|_| request.take_over).map(name),
        allow_zeroing: request.allow_zeroing,
        accept_loss: request.accept_loss,
    };
    match likes.verify_page(&options, request.cursor.as_deref()).await {
        Ok(page) => Ok(json(&page)),
        Err(VerifyError::Cursor) => Err(Refusal::bad("cursor", VerifyError::Cursor)),
        Err(error) => Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error)),
    }
}

fn named_action<'a>(names: &'a Names<'_>, name: &str) -> Result<&'a Action, Refusal> {
    let shape = || {
        Refusal::bad(
            "action",
            format!("must look like post.like, but is {name:?}"),
        )
    };
    let (kind, name) = name.split_once('.').ok_or_else(shape)?;
    names.action(kind, name, Want::Backend)
}
