//! A browser's sign-in: the authorization code flow, with PKCE.

use callsign::Secret;
use serde::Deserialize;
use serde_json::Value;
use url::form_urlencoded::byte_serialize;

use super::provider::{read, unavailable};
use super::{Claims, Oidc};
use crate::auth::{Digest, Identity};
use crate::error::ApiError;

const DEFAULT_SCOPE: &str = "openid profile email";

/// One journey to an authorization server and back. Its three values come from one secret that
/// the browser keeps, so any server can finish what another began.
#[derive(Debug)]
pub(crate) struct Journey(pub(crate) Secret);

impl Journey {
    fn derive(&self, purpose: &str) -> String {
        Digest::of(format!("{purpose}\n{}", self.0.expose())).as_str().to_owned()
    }

    pub(crate) fn state(&self) -> String {
        self.derive("state")
    }

    pub(crate) fn verifier(&self) -> String {
        self.derive("verifier")
    }

    /// The verifier's challenge, by the method `S256`.
    pub(crate) fn challenge(&self) -> Digest {
        Digest::of(self.verifier())
    }

    fn nonce(&self) -> String {
        self.derive("nonce")
    }
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: Option<String>,
}

impl Oidc {
    pub(crate) fn serves_browsers(&self) -> bool {
        self.config.client_id.is_some()
    }

    fn client_id(&self) -> Result<&str, ApiError> {
        let missing = || ApiError::invalid("`[server.oidc]` has no `client_id`");
        self.config.client_id.as_deref().ok_or_else(missing)
    }

    /// Where to send the browser.
    pub(crate) async fn begin(
        &self,
        journey: &Journey,
        redirect_uri: &str,
    ) -> Result<String, ApiError> {
        let client_id = self.client_id()?;
        let published = self.provider.published(|_| true).await?;
        let address = published.endpoints.authorization_endpoint.as_deref();
        let mut url =
            self.provider.endpoint("authorization_endpoint", address).map_err(unavailable)?;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", client_id),
            ("redirect_uri", redirect_uri),
            ("scope", self.config.scope.as_deref().unwrap_or(DEFAULT_SCOPE)),
            ("state", &journey.state()),
            ("nonce", &journey.nonce()),
            ("code_challenge", journey.challenge().as_str()),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url.into())
    }

    /// Who came back with this code. `issuer` is the answer's `iss` parameter (RFC 9207).
    pub(crate) async fn finish(
        &self,
        journey: &Journey,
        redirect_uri: &str,
        code: &str,
        issuer: Option<&str>,
    ) -> Result<Identity, ApiError> {
        if issuer.is_some_and(|issuer| issuer != self.config.issuer) {
            return Err(ApiError::unauthenticated("the answer came from another provider"));
        }
        let client_id = self.client_id()?;
        let tokens = self.redeem(journey, redirect_uri, code).await?;
        let mut claims = self.verify(&tokens.id_token, &[client_id]).await?;
        if claims.get("nonce").and_then(Value::as_str) != Some(&journey.nonce())
            || claims.get("azp").is_some_and(|party| party != client_id)
        {
            return Err(ApiError::unauthenticated("the token is that of another sign-in"));
        }
        if let Some(access_token) =
            tokens.access_token.filter(|_| !self.config.is_complete(&claims))
        {
            match self.user_info(&access_token).await {
                Ok(mut more) if more.get("sub") == claims.get("sub") => {
                    more.append(&mut claims);
                    claims = more;
                }
                Ok(_) => {
                    return Err(ApiError::unauthenticated("the provider described another user"));
                }
                Err(error) => tracing::warn!(%error, "the provider gave no user info"),
            }
        }
        self.config.identity(&claims)
    }

    async fn redeem(
        &self,
        journey: &Journey,
        redirect_uri: &str,
        code: &str,
    ) -> Result<Tokens, ApiError> {
        let (client_id, verifier) = (self.client_id()?, journey.verifier());
        let endpoints = &self.provider.published(|_| true).await?.endpoints;
        let url = self.provider.endpoint("token_endpoint", endpoints.token_endpoint.as_deref());
        let mut request = self.provider.http.post(url.map_err(unavailable)?);
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", redirect_uri),
            ("code_verifier", &verifier),
        ];
        let methods = endpoints.token_endpoint_auth_methods_supported.as_ref();
        let basic = methods
            .is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic"));
        match self.client_secret.as_ref().map(Secret::expose) {
            Some(secret) if basic => {
                let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
                request = request.basic_auth(encoded(client_id), Some(encoded(secret)));
            }
            secret => {
                form.push(("client_id", client_id));
                form.extend(secret.map(|secret| ("client_secret", secret)));
            }
        }
        read(request.form(&form)).await.map_err(unavailable)
    }

    /// The claims that many providers leave out of an ID token.
    async fn user_info(&self, access_token: &str) -> Result<Claims, String> {
        let published =
            self.provider.published(|_| true).await.map_err(|error| error.to_string())?;
        let address = published.endpoints.userinfo_endpoint.as_deref();
        let url = self.provider.endpoint("userinfo_endpoint", address)?;
        read(self.provider.http.get(url).bearer_auth(access_token)).await
    }
}
