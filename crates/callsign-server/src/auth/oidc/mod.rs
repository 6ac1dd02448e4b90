//! Sign-in through an OpenID Connect provider.

mod browser;
mod config;
mod provider;

use axum::extract::State;
use axum::http::{HeaderValue, Uri, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use callsign::{Secret, Timestamp};
use jsonwebtoken::Validation;
use jsonwebtoken::errors::ErrorKind;
use serde_json::{Map, Value, json};

pub(crate) use self::browser::Journey;
pub(crate) use self::config::OidcConfig;
use self::provider::Provider;
use super::Identity;
use crate::ServeError;
use crate::app::App;
use crate::error::ApiError;

/// Where RFC 9728 has a resource describe itself. The resource's own path follows.
const METADATA: &str = "/.well-known/oauth-protected-resource";
const MCP: &str = "/mcp";
/// How far the provider's clock may be from ours.
const LEEWAY_SECONDS: u64 = 60;

type Claims = Map<String, Value>;

/// One provider.
#[derive(Debug)]
pub(crate) struct Oidc {
    config: OidcConfig,
    /// A bearer token must be meant for one of these.
    audiences: Vec<String>,
    client_secret: Option<Secret>,
    provider: Provider,
}

impl Oidc {
    /// `url` is the server's public origin. The provider is not asked until a token needs it.
    pub(crate) fn new(config: &OidcConfig, url: &str) -> Result<Self, ServeError> {
        let refuse = |problem: &str| ServeError::Config(format!("in `[server.oidc]`, {problem}"));
        let provider = Provider::new(&config.issuer).map_err(|problem| refuse(&problem))?;
        if config.scope.as_ref().is_some_and(|scope| !scope.split(' ').any(|name| name == "openid"))
        {
            return Err(refuse("`scope` must include `openid`"));
        }
        let secret = |variable: &String| {
            let value = std::env::var(variable).ok().filter(|value| !value.is_empty());
            // The name is not repeated, in case it is the secret itself.
            value
                .map(Secret::from)
                .ok_or_else(|| refuse("`client_secret_env` names a variable that is not set"))
        };
        let client_secret = config.client_secret_env.as_ref().map(secret).transpose()?;
        let audiences = match &config.audience {
            Some(audience) => vec![audience.clone()],
            None => ["", "/", MCP].map(|path| format!("{url}{path}")).into(),
        };
        Ok(Self { config: config.clone(), audiences, client_secret, provider })
    }

    /// Whose a bearer token is.
    pub(crate) async fn identify(&self, token: &str) -> Result<Identity, ApiError> {
        let claims = self.verify(token, &self.audiences).await?;
        let seconds =
            claims.get("exp").and_then(Value::as_f64).unwrap_or_default() + LEEWAY_SECONDS as f64;
        let until = Some(Timestamp::from_micros((seconds * 1e6) as u64));
        Ok(Identity { until, ..self.config.identity(&claims)? })
    }

    /// The claims of a live token that the provider signed for one of these audiences.
    async fn verify(&self, token: &str, audiences: &[impl ToString]) -> Result<Claims, ApiError> {
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| refusal(&ErrorKind::InvalidToken))?;
        let published =
            self.provider.published(|known| known.keys_for(&header).next().is_some()).await?;
        // The header cannot choose a weak algorithm: only a public key of its family is tried.
        let mut rules = Validation::new(header.alg);
        rules.set_required_spec_claims(&["exp", "iss", "aud"]);
        rules.set_issuer(&[&self.config.issuer]);
        rules.set_audience(audiences);
        (rules.validate_nbf, rules.leeway) = (true, LEEWAY_SECONDS);
        for key in published.keys_for(&header) {
            match jsonwebtoken::decode(token, key, &rules) {
                Ok(token) => return Ok(token.claims),
                Err(error) if *error.kind() == ErrorKind::InvalidSignature => {}
                Err(error) => return Err(refusal(error.kind())),
            }
        }
        Err(refusal(&ErrorKind::InvalidSignature))
    }

    /// The `WWW-Authenticate` header of a 401 at this path.
    pub(crate) fn challenge_at(&self, app: &App, path: &str) -> Option<HeaderValue> {
        let resource = if path == MCP { MCP } else { "" };
        format!(r#"Bearer resource_metadata="{}{METADATA}{resource}""#, app.url).try_into().ok()
    }
}

fn refusal(cause: &ErrorKind) -> ApiError {
    ApiError::unauthenticated(match cause {
        ErrorKind::InvalidSignature => "no key of the provider signed the token".to_owned(),
        ErrorKind::ExpiredSignature => "the token has expired".to_owned(),
        ErrorKind::ImmatureSignature => "the token is not valid yet".to_owned(),
        ErrorKind::InvalidIssuer => "the token is from another issuer".to_owned(),
        ErrorKind::InvalidAudience => "the token is for another audience".to_owned(),
        ErrorKind::MissingRequiredClaim(claim) => format!("the token has no claim `{claim}`"),
        _ => "the token is wrong".to_owned(),
    })
}

/// Routes that need no sign-in.
pub(crate) fn routes() -> Router<App> {
    Router::new().route(METADATA, get(metadata)).route(&format!("{METADATA}{MCP}"), get(metadata))
}

async fn metadata(State(app): State<App>, uri: Uri) -> Result<impl IntoResponse, ApiError> {
    let oidc = app.oidc.as_ref().ok_or_else(|| ApiError::not_found("route", uri.path()))?;
    let metadata = json!({
        "resource": format!("{}{}", app.url, uri.path().trim_start_matches(METADATA)),
        "resource_name": "Callsign",
        "authorization_servers": [oidc.config.issuer],
        "bearer_methods_supported": ["header"],
    });
    Ok(([(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")], Json(metadata)))
}
