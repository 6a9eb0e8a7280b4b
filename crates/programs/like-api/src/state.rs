use std::sync::Arc;

use actix_web::{HttpRequest, web::Data};
use like_admin::Admin;
use like_engine::Engine;

use crate::{
    credentials::CurrentCredentials, end_user_share::EndUserShare, metrics::Scrapes,
    openapi::ApiSpec, traces::Traces,
};

/// What handlers and middleware share. A handler takes it as `Data<AppState>`.
#[derive(Clone)]
pub struct AppState {
    pub engine: Arc<Engine>,
    pub admin: Arc<Admin>,
    pub spec: &'static ApiSpec,
    pub credentials: CurrentCredentials,
    pub end_user_share: Arc<EndUserShare>,
    /// `None` if the setting `metrics` is false.
    pub scrapes: Option<Arc<Scrapes>>,
    pub traces: Option<Traces>,
}

impl AppState {
    pub fn of(request: &HttpRequest) -> &Data<Self> {
        request.app_data().expect("the app has its state")
    }
}
