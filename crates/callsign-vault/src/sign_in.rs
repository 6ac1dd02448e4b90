//! OAuth's authorization code flow with PKCE. The application keeps `state` and the verifier, and
//! checks that the user who comes back is the one who left.

use callsign::{CallRecord, Principal};

use crate::oauth::{Grant, TokenEndpoint};
use crate::{Vault, VaultError, VaultErrorKind};

impl Vault {
    /// Where to send a user's browser to sign in for a per-user audience, or for the one that is
    /// exchanged for it. `code_challenge` is of the method S256. It is `None` if neither audience
    /// has an `authorize_url`.
    pub fn authorization_url(
        &self,
        audience: &str,
        redirect_uri: &str,
        state: &str,
        code_challenge: &str,
    ) -> Option<String> {
        let config = self.sign_in_for(audience)?.1.config();
        let mut url = config.authorize_url()?;
        (url.query_pairs_mut())
            .extend_pairs([
                ("response_type", "code"),
                ("client_id", &config.client_id),
                ("redirect_uri", redirect_uri),
                ("state", state),
            ])
            .extend_pairs([("code_challenge", code_challenge), ("code_challenge_method", "S256")])
            .extend_pairs(config.target());
        Some(url.into())
    }

    /// Redeems the code with which a user came back from [`authorization_url`](Self::authorization_url),
    /// and then [sets](Self::set) the tokens as theirs.
    pub async fn connect(
        &self,
        principal: &Principal,
        audience: &str,
        code: &str,
        redirect_uri: &str,
        code_verifier: &str,
    ) -> Result<Vec<CallRecord>, VaultError> {
        let invalid = |problem| {
            VaultError::new(
                VaultErrorKind::Invalid,
                format!("the sign-in for {audience:?} {problem}"),
            )
        };
        let (audience, endpoint) =
            self.sign_in_for(audience).ok_or_else(|| invalid("has no `authorize_url`"))?;
        let token = endpoint
            .ask(Grant::Code { redirect_uri, verifier: &code_verifier.into() }, &code.into())
            .await?;
        self.set(
            principal,
            audience,
            token.ok_or_else(|| invalid("has expired or was used: start again"))?,
        )
        .await
    }

    fn sign_in_for<'a>(&'a self, audience: &'a str) -> Option<(&'a str, &'a TokenEndpoint)> {
        let mut candidates = [audience].into_iter().chain(self.config(audience)?.subject());
        candidates.find_map(|name| {
            let endpoint = self.0.endpoints.get(name)?;
            endpoint.config().authorize_url().map(|_| (name, &**endpoint))
        })
    }
}
