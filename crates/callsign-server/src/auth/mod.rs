//! How a request becomes an [`Identity`].

mod crypto;
mod identity;
mod keys;
pub(crate) mod oidc;

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};

pub(crate) use self::crypto::{Digest, Signer, hmac, random_token};
pub use self::identity::Role;
pub(crate) use self::identity::{Identity, Source};
pub use self::keys::{ApiKey, ApiKeys, NewKey};
use crate::app::App;
use crate::error::ApiError;
use crate::inbox;

/// Who made an API request, as the end user that they may have named.
///
/// A session cookie counts only for reading, so no other site can make a browser change anything.
pub(crate) async fn authenticate(app: &App, request: &Parts) -> Result<Identity, ApiError> {
    let headers = &request.headers;
    let identity = match bearer(headers) {
        Some(token) => identify(app, token).await.map(Some),
        None if request.method.is_safe() => inbox::session_identity(app, headers).await,
        None => Ok(None),
    };
    let missing =
        || ApiError::unauthenticated("send a token or a key as `Authorization: Bearer …`");
    let identity = identity.and_then(|identity| identity.ok_or_else(missing));
    let identity = identity.map_err(|error| with_challenge(app, request.uri.path(), error))?;
    app.rate.admit(&identity)?;
    identity.acting_as(text(headers, "callsign-user")?, text(headers, "callsign-tenant")?)
}

/// Whose the admin token, an API key or an OIDC access token is.
pub(crate) async fn identify(app: &App, token: &str) -> Result<Identity, ApiError> {
    let identity = if Digest::of(token) == app.token {
        Some(Identity::operator(app.token.clone()))
    } else if token.starts_with(keys::PREFIX) {
        ApiKeys::new(app.ledger()).identify(token).await?
    } else if let Some(oidc) = &app.oidc {
        Some(oidc.identify(token).await?)
    } else {
        None
    };
    identity
        .ok_or_else(|| ApiError::unauthenticated("the token is wrong, has expired or was revoked"))
}

/// Whether the token or key that proved an identity still would. Ask it of one that was kept.
pub(crate) async fn is_current(app: &App, identity: &Identity) -> Result<bool, ApiError> {
    Ok(match &identity.source {
        Source::Token(digest) => *digest == app.token,
        Source::Key(id) => {
            ApiKeys::new(app.ledger()).get(id).await?.is_some_and(|key| key.is_live())
        }
        Source::Oidc => {
            app.oidc.is_some()
                && identity.until.is_none_or(|until| callsign::Timestamp::now() < until)
        }
    })
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn with_challenge(app: &App, path: &str, error: ApiError) -> ApiError {
    if error.status() != StatusCode::UNAUTHORIZED {
        return error;
    }
    let challenge = app.oidc.as_ref().and_then(|oidc| oidc.challenge_at(app, path));
    error.with_header(
        header::WWW_AUTHENTICATE,
        challenge.unwrap_or(HeaderValue::from_static("Bearer")),
    )
}

/// The UTF-8 text of a header that may be sent once.
pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, ApiError> {
    let refuse = |why| ApiError::invalid(format!("the header {name} {why}")).with_param(name);
    let mut values = headers.get_all(name).iter();
    match (values.next(), values.next()) {
        (_, Some(_)) => Err(refuse("was sent twice")),
        (value, None) => value
            .map(|value| str::from_utf8(value.as_bytes()))
            .transpose()
            .map_err(|_| refuse("is not UTF-8")),
    }
}
