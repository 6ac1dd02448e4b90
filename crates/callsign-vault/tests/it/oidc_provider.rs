//! A real authorization server, which `.ci/suites/credentials` starts.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use callsign::{Credentials, Ledger};
use callsign_vault::{CredentialConfig, OAuthConfig};
use futures_util::future::join_all;
use reqwest::{Client, Url, redirect};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::support::{ada, of, resolved, vault};

const CALLBACK: &str = "http://127.0.0.1/callback";

/// Does the browser's part, up to the redirect to the application, and gives the code.
async fn sign_in(http: &Client, mut url: Url) -> String {
    let mut cookies = Vec::new();
    while !url.as_str().starts_with(CALLBACK) {
        let answer =
            http.get(url.clone()).header("cookie", cookies.join("; ")).send().await.unwrap();
        let set = answer.headers().get_all("set-cookie").iter();
        cookies.extend(
            set.map(|cookie| cookie.to_str().unwrap().split(';').next().unwrap().to_owned()),
        );
        url = url.join(answer.headers()["location"].to_str().unwrap()).unwrap();
    }
    url.query_pairs().find(|(name, _)| name == "code").unwrap().1.into()
}

#[tokio::test]
#[ignore = "needs oidc-provider at OIDC_URL"]
async fn tokens_are_issued_rotated_and_exchanged() {
    let url = std::env::var("OIDC_URL").unwrap();
    let http = Client::builder().no_proxy().redirect(redirect::Policy::none()).build().unwrap();
    let owner = async |token: &str| {
        let answer = http.get(format!("{url}/me")).bearer_auth(token).send().await.unwrap();
        answer.json::<Value>().await.unwrap()["sub"].clone()
    };
    let client =
        OAuthConfig::new(format!("{url}/token"), "callsign").with_client_secret("a secret: +/%");
    let sso = client
        .clone()
        .with_authorize_url(format!("{url}/auth?prompt=consent"))
        .with_scope("openid offline_access");
    let audiences = [("sso", sso), ("crm", client.with_exchange("sso"))]
        .map(|(name, oauth)| (name, CredentialConfig::per_user().with_oauth(oauth)));
    let (ledger, context) = (Ledger::in_memory(), of("ada"));
    let processes = [(); 3].map(|()| vault(&ledger, audiences.clone()));

    let verifier = "v".repeat(43);
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier));
    let page = processes[0].authorization_url("crm", CALLBACK, "state", &challenge).unwrap();
    let code = sign_in(&http, page.parse().unwrap()).await;
    processes[0].connect(&ada(), "crm", &code, CALLBACK, &verifier).await.unwrap();

    // The provider revokes the whole grant if a refresh token is used twice.
    let mut earlier = String::new();
    for _ in 0..3 {
        let all = processes.iter().cycle().take(30);
        let tokens = join_all(all.map(|vault| resolved(vault, &context, "sso"))).await;
        assert!(tokens.iter().all(|token| *token == tokens[0] && *token != earlier));
        let exchanged = resolved(&processes[1], &context, "crm").await;
        assert_ne!(exchanged, tokens[0]);
        assert_eq!([owner(&tokens[0]).await, owner(&exchanged).await], ["ada"; 2]);
        earlier.clone_from(&tokens[0]);
        processes[2].refused(&context, "sso", &earlier.clone().into()).await;
    }

    // It does the same if a code is used twice.
    assert!(processes[0].connect(&ada(), "crm", &code, CALLBACK, &verifier).await.is_err());
    assert_eq!(resolved(&processes[0], &context, "crm").await, "none");
}
