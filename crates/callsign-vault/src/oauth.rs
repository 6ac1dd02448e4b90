//! The client of a token endpoint (RFC 6749, RFC 7636 and RFC 8693).

use std::sync::OnceLock;
use std::time::Duration;

use callsign::internal::error_chain;
use callsign::{Secret, Timestamp};
use reqwest::header::ACCEPT;
use reqwest::{Client, RequestBuilder, StatusCode, redirect};
use serde_json::Value;

use crate::{OAuthConfig, Token, VaultError, VaultErrorKind};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: usize = 1 << 20;
const MAX_MESSAGE_CHARS: usize = 400;
const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";

#[derive(Debug, Clone, Copy)]
pub(crate) enum Grant<'a> {
    Refresh,
    Exchange,
    Code { redirect_uri: &'a str, verifier: &'a Secret },
}

impl Grant<'_> {
    /// The errors that blame the token, so that only a new sign-in helps.
    fn refusals(self) -> &'static [&'static str] {
        match self {
            // The second is GitHub's spelling.
            Self::Refresh | Self::Code { .. } => &["invalid_grant", "bad_refresh_token"],
            // RFC 8693 has only the first, and servers use all three.
            Self::Exchange => &["invalid_request", "invalid_grant", "invalid_token"],
        }
    }
}

#[derive(Debug)]
pub(crate) struct TokenEndpoint {
    config: OAuthConfig,
    client: OnceLock<Result<Client, String>>,
}

impl TokenEndpoint {
    pub(crate) fn new(config: OAuthConfig) -> Self {
        Self { config, client: OnceLock::new() }
    }

    pub(crate) fn config(&self) -> &OAuthConfig {
        &self.config
    }

    /// A new token for `given`, or `None` if the server no longer takes that.
    pub(crate) async fn ask(
        &self,
        grant: Grant<'_>,
        given: &Secret,
    ) -> Result<Option<Token>, VaultError> {
        let mut client_secret = self.config.client_secret.clone();
        let answer = async {
            if let Some(variable) = &self.config.client_secret_env {
                let value = std::env::var(variable).ok().filter(|value| !value.is_empty());
                client_secret = Some(
                    value.ok_or_else(|| format!("cannot be asked: {variable} is not set"))?.into(),
                );
            }
            let asked_at = Timestamp::now();
            let (status, body) = fetch(self.request(grant, given, client_secret.as_ref())?).await?;
            read(grant, status, &body, asked_at)
        };
        answer.await.map_err(|problem| {
            let forms = client_secret
                .iter()
                .chain([given])
                .filter(|secret| !secret.expose().is_empty())
                .flat_map(|secret| [secret.expose().into(), encoded(secret.expose())]);
            let problem =
                forms.fold(problem, |problem, secret| problem.replace(&secret, "[secret]"));
            let problem: String = problem
                .chars()
                .filter(|letter| !letter.is_control())
                .take(MAX_MESSAGE_CHARS)
                .collect();
            let address = self
                .config
                .url()
                .map(|url| url.origin().ascii_serialization() + url.path())
                .unwrap_or_default();
            VaultError::new(
                VaultErrorKind::OAuth,
                format!("the token endpoint {address} {problem}"),
            )
        })
    }

    fn request(
        &self,
        grant: Grant<'_>,
        given: &Secret,
        client_secret: Option<&Secret>,
    ) -> Result<RequestBuilder, String> {
        let config = &self.config;
        let mut form = match grant {
            Grant::Refresh => {
                vec![("grant_type", "refresh_token"), ("refresh_token", given.expose())]
            }
            Grant::Code { redirect_uri, verifier } => vec![
                ("grant_type", "authorization_code"),
                ("code", given.expose()),
                ("redirect_uri", redirect_uri),
                ("code_verifier", verifier.expose()),
            ],
            Grant::Exchange => vec![
                ("grant_type", TOKEN_EXCHANGE),
                ("subject_token", given.expose()),
                (
                    "subject_token_type",
                    config.subject_token_type.as_deref().unwrap_or(ACCESS_TOKEN),
                ),
                ("requested_token_type", ACCESS_TOKEN),
            ],
        };
        // A code was issued for its scope already.
        let is_code = matches!(grant, Grant::Code { .. });
        form.extend(config.target().filter(|(name, _)| !is_code || *name == "resource"));
        let mut request = self
            .client()?
            .post(config.url().ok_or("is not a URL")?)
            .header(ACCEPT, "application/json");
        match client_secret.map(Secret::expose) {
            Some(secret) if !config.client_secret_in_body => {
                request = request.basic_auth(encoded(&config.client_id), Some(encoded(secret)));
            }
            secret => {
                form.push(("client_id", &config.client_id));
                form.extend(secret.map(|secret| ("client_secret", secret)));
            }
        }
        Ok(request.form(&form))
    }

    fn client(&self) -> Result<&Client, String> {
        let build = || {
            let builder = Client::builder().redirect(redirect::Policy::none()).timeout(TIMEOUT);
            let is_local = self.config.url().is_some_and(|url| url.scheme() == "http");
            let builder = if is_local { builder.no_proxy().tls_certs_only([]) } else { builder };
            builder.build().map_err(unreachable)
        };
        self.client.get_or_init(build).as_ref().map_err(String::clone)
    }
}

fn encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn unreachable(error: reqwest::Error) -> String {
    format!("cannot be reached: {}", error_chain(&error.without_url()))
}

async fn fetch(request: RequestBuilder) -> Result<(StatusCode, Value), String> {
    let (mut response, mut body) = (request.send().await.map_err(unreachable)?, Vec::new());
    while let Some(piece) = response.chunk().await.map_err(unreachable)? {
        body.extend_from_slice(&piece);
        if body.len() > MAX_ANSWER_BYTES {
            return Err(format!("answered with over {MAX_ANSWER_BYTES} bytes"));
        }
    }
    Ok((response.status(), serde_json::from_slice(&body).unwrap_or_default()))
}

/// Only `error` and its description are ever quoted: the rest of a body may hold tokens.
fn read(
    grant: Grant<'_>,
    status: StatusCode,
    body: &Value,
    asked_at: Timestamp,
) -> Result<Option<Token>, String> {
    let text = |key| body[key].as_str().filter(|text: &&str| !text.is_empty());
    match (text("error"), text("access_token")) {
        (None, Some(access)) if status.is_success() => {
            let seconds = body["expires_in"].as_f64().or_else(|| text("expires_in")?.parse().ok());
            let lifetime = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            let expires_at = lifetime.map(|lifetime| asked_at + lifetime);
            Ok(Some(Token {
                access: Some(access.into()),
                refresh: text("refresh_token").map(Secret::new),
                expires_at,
            }))
        }
        (Some(error), _) if grant.refusals().contains(&error) && !status.is_server_error() => {
            tracing::warn!(
                ?grant,
                error,
                "the authorization server does not accept a user's token"
            );
            Ok(None)
        }
        (Some(error), _) => Err(format!(
            "answered {error} (HTTP {status}) {}",
            text("error_description").unwrap_or_default()
        )),
        _ if status.is_redirection() => {
            Err("redirects, and no token follows a redirect: change `token_url`".to_owned())
        }
        _ => Err(format!("gave no token (HTTP {status})")),
    }
}
