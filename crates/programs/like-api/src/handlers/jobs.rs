//! Starting a job, and following it.

use actix_web::{
    HttpResponse, get,
    middleware::from_fn,
    post,
    web::{Data, Json, Path},
};
use like_events::Id;
use like_ledger::NewJob;
use like_runtime::config::{Key, Scope};
use like_wire::{Job, JobState, JobType, word};
use serde::Deserialize;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    auth::Authorizer,
    error::{ApiError, ApiResult},
    middleware::request_log::in_own_task,
    request::{
        Body,
        json::{self, JsonId, List},
    },
    state::AppState,
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `type`")]
struct JobRequest<'a> {
    #[serde(rename = "type")]
    job_type: JobType,
    /// Required for `erase_items`, and only for it.
    kind: Option<String>,
    /// Required for the types that end in `_users`, and only for them.
    #[serde(borrow)]
    #[schema(value_type = Option<Vec<JsonId>>, max_items = 1000)]
    users: Option<List<JsonId<'a>>>,
    /// Required for `erase_items`, and only for it.
    #[serde(borrow)]
    #[schema(value_type = Option<Vec<JsonId>>, max_items = 1000)]
    items: Option<List<JsonId<'a>>>,
    /// Required for `import`, and only for it: the rows that likectl has staged.
    import: Option<Uuid>,
}

/// The caller's key, if it may start and follow such a job.
fn authorized_key<'a>(
    auth: &'a Authorizer,
    job_type: JobType,
    kind: Option<&str>,
) -> ApiResult<&'a Key> {
    let admin = auth.key("type", Scope::Admin);
    match (job_type, kind) {
        (JobType::EraseItems, Some(kind)) => {
            auth.kind(kind)?;
            admin.or_else(|_| auth.key("type", Scope::Write))
        }
        _ => admin.and_then(|key| auth.require_every_kind("type").map(|()| key)),
    }
}

fn parse_ids(
    field: &str,
    list: Option<&List<JsonId<'_>>>,
    parse: impl Fn(&str, &str) -> ApiResult<Id>,
) -> ApiResult<Vec<Id>> {
    let list = list.filter(|list| !list.0.is_empty());
    let list = list.ok_or_else(|| ApiError::bad_request(field, "must list at least one id"))?;
    let parse = |(index, id): (usize, &JsonId)| parse(&format!("{field}[{index}]"), &id.0);
    let ids = list.0.iter().enumerate().map(parse);
    let mut ids = ids.collect::<ApiResult<Vec<Id>>>()?;
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

impl JobRequest<'_> {
    fn check_fields(&self) -> ApiResult<()> {
        let of_items = self.job_type == JobType::EraseItems;
        let is_import = self.job_type == JobType::Import;
        for (field, is_given, is_taken) in [
            ("kind", self.kind.is_some(), of_items),
            ("items", self.items.is_some(), of_items),
            ("users", self.users.is_some(), !of_items && !is_import),
            ("import", self.import.is_some(), is_import),
        ] {
            let cause = match (is_given, is_taken) {
                (false, true) => "is required for",
                (true, false) => "is not a field of",
                _ => continue,
            };
            let cause = format!("{cause} {}", word(self.job_type));
            return Err(ApiError::bad_request(field, cause));
        }
        Ok(())
    }
}

/// Start a job
///
/// Every type but `erase_items` needs `admin`.
#[utoipa::path(
    tag = "jobs",
    security(("token" = ["admin"]), ("token" = ["write"])),
    request_body(
        content = JobRequest,
        example = json!({ "type": "erase_items", "kind": "post", "items": ["999"] }),
    ),
    responses((status = ACCEPTED, description = "Accepted", body = Job)),
)]
#[post("/v1/jobs", wrap = "from_fn(in_own_task)")]
pub async fn start_job(
    auth: Authorizer,
    state: Data<AppState>,
    body: Body,
) -> ApiResult<HttpResponse> {
    let body = body.read().await?;
    let request: JobRequest = json::parse(&body)?;
    request.check_fields()?;
    let kind = request.kind.as_deref();
    let key = authorized_key(&auth, request.job_type, kind)?;
    let ids = match kind.map(|kind| auth.kind(kind)).transpose()? {
        Some(kind) => parse_ids("items", request.items.as_ref(), |field, id| {
            kind.id(field, id)
        })?,
        None if request.import.is_some() => Vec::new(),
        None => parse_ids("users", request.users.as_ref(), |field, id| {
            auth.user(field, id)
        })?,
    };
    let job = NewJob {
        id: request.import.unwrap_or_else(Uuid::new_v4),
        job_type: request.job_type,
        key_name: &key.name,
        kind,
        ids: &ids,
    };
    state.admin.start_job(&job).await?;
    Ok(HttpResponse::Accepted().json(Job {
        id: job.id.to_string(),
        job_type: request.job_type,
        state: JobState::Running,
        changed: 0,
        problem: None,
    }))
}

/// A job's state and progress
#[utoipa::path(
    tag = "jobs",
    security(("token" = ["admin"]), ("token" = ["write"])),
    params((
        "id" = String, Path, min_length = 1, example = "67e55044-10b1-426f-9247-bb680e5fe0c8",
        description = "The `id` that starting the job gave.",
    )),
    responses((status = OK, description = "OK", body = Job)),
)]
#[get("/v1/jobs/{id}", wrap = "from_fn(in_own_task)")]
pub async fn get_job(
    auth: Authorizer,
    state: Data<AppState>,
    path: Path<String>,
) -> ApiResult<Json<Job>> {
    let unknown = || {
        let cause = "is not that of a job; one that has ended is kept for 30 days";
        ApiError::not_found("id", cause)
    };
    let id = path.parse().map_err(|_| unknown())?;
    let job = state.admin.find_job(id).await?.ok_or_else(unknown)?;
    authorized_key(&auth, job.job_type, job.kind.as_deref())?;
    Ok(Json(Job {
        id: job.id.to_string(),
        job_type: job.job_type,
        state: job.state,
        changed: job.changed,
        problem: job.problem,
    }))
}
