//! Sign-in through an OpenID Connect provider.

use axum::Router;
use axum::http::HeaderValue;
use serde::Deserialize;

use super::Identity;
use crate::ServeError;
use crate::app::App;
use crate::error::ApiError;

/// The `[server.oidc]` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OidcConfig {}

/// One provider.
#[derive(Debug)]
pub(crate) struct Oidc {}

impl Oidc {
    /// `url` is the server's public origin.
    pub(crate) fn new(_config: &OidcConfig, _url: &str) -> Result<Self, ServeError> {
        Err(ServeError::Config("this build cannot sign in through OIDC".to_owned()))
    }

    /// Whose a bearer token is.
    pub(crate) async fn identify(&self, _token: &str) -> Result<Identity, ApiError> {
        Err(ApiError::unauthenticated("the token is wrong"))
    }

    /// The `WWW-Authenticate` header of a 401.
    pub(crate) fn challenge(&self, _app: &App) -> Option<HeaderValue> {
        None
    }
}

/// Routes that need no sign-in.
pub(crate) fn routes() -> Router<App> {
    Router::new()
}
