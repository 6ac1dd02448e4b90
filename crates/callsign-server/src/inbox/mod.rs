//! The pages on which people decide calls.

use axum::Router;
use axum::http::HeaderMap;

use crate::app::App;
use crate::auth::Identity;
use crate::error::ApiError;

/// The pages' own settings and state.
#[derive(Debug, Default)]
pub(crate) struct Inbox {}

/// The pages. They check sign-in for themselves.
pub(crate) fn routes(_app: &App) -> Router<App> {
    Router::new()
}

/// Whose session a request's cookie is.
pub(crate) async fn session_identity(
    _app: &App,
    _headers: &HeaderMap,
) -> Result<Option<Identity>, ApiError> {
    Ok(None)
}

/// The link that signs the operator in.
pub(crate) async fn sign_in_link(app: &App) -> Result<String, callsign::ledger::LedgerError> {
    Ok(app.url.clone())
}
