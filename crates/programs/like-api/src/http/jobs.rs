//! Starting a job, and following it.

use actix_web::{HttpResponse, http::StatusCode};
use like_admin::Admin;
use like_events::Id;
use like_ledger::NewJob;
use like_runtime::config::Key;
use like_wire::{Job, JobState, JobType, Scope, word};
use schemars::JsonSchema;
use serde::Deserialize;
use uuid::Uuid;

use super::{
    Names, Path, Refusal,
    body::{self, JsonId, List},
    json,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `type`")]
#[schemars(rename = "JobRequest")]
pub struct Request<'a> {
    #[serde(rename = "type")]
    job_type: JobType,
    /// Required for `erase_items`, and only for it.
    kind: Option<String>,
    /// Required for the types that end in `_users`, and only for them.
    #[serde(borrow)]
    users: Option<List<JsonId<'a>>>,
    /// Required for `erase_items`, and only for it.
    #[serde(borrow)]
    items: Option<List<JsonId<'a>>>,
    /// Required for `import`, and only for it: the rows that likectl has staged.
    #[schemars(with = "Option<String>", extend("format" = "uuid"))]
    import: Option<Uuid>,
}

/// The caller's key, if it may start and follow such a job.
fn permit<'a>(
    names: &Names<'a>,
    job_type: JobType,
    kind: Option<&str>,
) -> Result<&'a Key, Refusal> {
    let admin = names.key("type", Scope::Admin);
    match (job_type, kind) {
        (JobType::EraseItems, Some(kind)) => {
            names.kind(kind)?;
            admin.or_else(|_| names.key("type", Scope::Write))
        }
        _ => admin.and_then(|key| names.every_kind("type").map(|()| key)),
    }
}

fn ids(
    field: &str,
    list: Option<&List<JsonId<'_>>>,
    parse: impl Fn(&str, &str) -> Result<Id, Refusal>,
) -> Result<Vec<Id>, Refusal> {
    let list = list.filter(|list| !list.0.is_empty());
    let list = list.ok_or_else(|| Refusal::bad(field, "must list at least one id"))?;
    let parse = |(index, id): (usize, &JsonId)| parse(&format!("{field}[{index}]"), &id.0);
    let mut ids: Vec<Id> = list
        .0
        .iter()
        .enumerate()
        .map(parse)
        .collect::<Result<_, _>>()?;
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

impl Request<'_> {
    fn check_fields(&self) -> Result<(), Refusal> {
        let of_items = self.job_type == JobType::EraseItems;
        let is_import = self.job_type == JobType::Import;
        for (field, is_given, is_taken) in [
            ("kind", self.kind.is_some(), of_items),
            ("items", self.items.is_some(), of_items),
            ("users", self.users.is_some(), !of_items && !is_import),
            ("import", self.import.is_some(), is_import),
        ] {
            if is_given != is_taken {
                let cause = if is_taken {
                    "is required for"
                } else {
                    "is not a field of"
                };
                return Err(Refusal::bad(
                    field,
                    format!("{cause} {}", word(self.job_type)),
                ));
            }
        }
        Ok(())
    }
}

pub async fn start(
    likes: &Admin,
    names: &Names<'_>,
    body: Vec<u8>,
) -> Result<HttpResponse, Refusal> {
    let request: Request = body::parse(&body)?;
    request.check_fields()?;
    let kind = request.kind.as_deref();
    let key = permit(names, request.job_type, kind)?;
    let ids = match kind.map(|kind| names.kind(kind)).transpose()? {
        Some(kind) => ids("items", request.items.as_ref(), |field, id| {
            kind.id(field, id)
        })?,
        None if request.import.is_some() => Vec::new(),
        None => ids("users", request.users.as_ref(), |field, id| {
            names.user(field, id)
        })?,
    };
    let job = NewJob {
        id: request.import.unwrap_or_else(Uuid::new_v4),
        job_type: request.job_type,
        key_name: &key.name,
        kind,
        ids: &ids,
    };
    likes.start_job(&job).await?;
    let mut response = json(&Job {
        id: job.id.to_string(),
        job_type: request.job_type,
        state: JobState::Running,
        changed: 0,
        problem: None,
    });
    *response.status_mut() = StatusCode::ACCEPTED;
    Ok(response)
}

pub async fn show(
    likes: &Admin,
    names: &Names<'_>,
    path: &Path<'_>,
) -> Result<HttpResponse, Refusal> {
    let unknown = || {
        let cause = "is not that of a job; one that has ended is kept for 30 days";
        Refusal::field(StatusCode::NOT_FOUND, "id", cause)
    };
    let id = path.id()?.parse().map_err(|_| unknown())?;
    let job = likes.find_job(id).await?.ok_or_else(unknown)?;
    permit(names, job.job_type, job.kind.as_deref())?;
    Ok(json(&Job {
        id: job.id.to_string(),
        job_type: job.job_type,
        state: job.state,
        changed: job.changed,
        problem: job.problem,
    }))
}
