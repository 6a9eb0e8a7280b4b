//! Decides what a caller may do. Extracting an [`Authorizer`] admits the caller to the route, and
//! the handler then asks it for each action and user that the request names.

mod authorizer;
mod rules;

use actix_web::{FromRequest, HttpMessage, HttpRequest, dev::Payload, http::header::AUTHORIZATION};
use futures_util::future::LocalBoxFuture;

use crate::{
    error::{ApiError, ApiResult},
    request::check_url,
    route::Access,
    state::AppState,
};
pub use authorizer::Authorizer;
pub use rules::Want;

impl FromRequest for Authorizer {
    type Error = ApiError;
    type Future = LocalBoxFuture<'static, ApiResult<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        Box::pin(admit(request.clone()))
    }
}

/// Checks the request against its route: the caller, then the load, then the URL.
async fn admit(request: HttpRequest) -> ApiResult<Authorizer> {
    let state = AppState::of(&request).clone();
    let route = state.spec.route_of(&request);
    let route = route.expect("a handler is registered with its #[utoipa::path]");

    let credentials = state.credentials.get();
    let header = request.headers().get(AUTHORIZATION);
    let caller = credentials.identify(header, route.access).await?;
    // The request log and the memory budgets find the caller here.
    request.extensions_mut().insert(caller.clone());
    let auth = Authorizer {
        state,
        credentials,
        caller,
    };
    if auth.caller.is_key() || matches!(route.access, Access::Keys(_)) {
        auth.key_with_any("Authorization", route.access.scopes())?;
    }

    let overload = match route.access {
        Access::Write => auth.state.engine.refuses_writes(),
        Access::Counts | Access::Edges => auth.state.engine.refuses_reads(),
        Access::Open | Access::Keys(_) => None,
    };
    if let Some(why) = overload {
        return Err(why.into());
    }
    auth.state.end_user_share.note_request(&auth.caller);

    check_url(route, request.uri())?;
    Ok(auth)
}
