//! Refresh and exchange.

use std::time::Duration;

use callsign::internal::Expect;
use callsign::{Credentials, Ledger, Timestamp};
use callsign_vault::{CredentialConfig, OAuthConfig, Token, Vault};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Fields, Issuer, ada, at_rest, of, resolved, vault};

fn rotating(_: &Fields, n: usize) -> (u16, Value) {
    (
        200,
        json!({"access_token": format!("access-{n}"), "refresh_token": format!("refresh-{n}"), "expires_in": 3600}),
    )
}

fn exchanging(fields: &Fields, n: usize) -> (u16, Value) {
    match fields.get("subject_token").map(String::as_str) {
        None => rotating(fields, n),
        Some("revoked") => (400, json!({"error": "invalid_request"})),
        Some(subject) => {
            (200, json!({"access_token": format!("for-{subject}-{n}"), "expires_in": 3600}))
        }
    }
}

fn using(oauth: OAuthConfig) -> CredentialConfig {
    CredentialConfig::per_user().with_oauth(oauth)
}

/// A vault in which Ada's token for `crm` has expired.
async fn expired(ledger: &Ledger, oauth: OAuthConfig) -> Vault {
    let vault = vault(ledger, [("crm", using(oauth))]);
    let token =
        Token::new("access-0").with_refresh_token("refresh-0").with_expiry(Timestamp::now());
    vault.set(&ada(), "crm", token).await.unwrap();
    vault
}

#[tokio::test(flavor = "multi_thread")]
async fn many_calls_in_several_processes_share_one_refresh() {
    let (issuer, ledger, context) = (Issuer::start(rotating).await, Ledger::in_memory(), of("ada"));
    expired(&ledger, issuer.client()).await;
    let processes = [(); 4].map(|()| vault(&ledger, [("crm", using(issuer.client()))]));
    let all = || processes.iter().cycle().take(100);
    assert_eq!(
        join_all(all().map(|vault| resolved(vault, &context, "crm"))).await,
        ["access-1"; 100]
    );

    let retry = async |vault: &Vault| {
        vault.refused(&context, "crm", &"access-1".into()).await;
        resolved(vault, &context, "crm").await
    };
    assert_eq!(join_all(all().map(retry)).await, ["access-2"; 100]);
    assert_eq!(issuer.seen("refresh_token"), ["refresh-0", "refresh-1"]);
    let stored = at_rest(&ledger).await;
    assert!(!stored.contains("access-") && !stored.contains("refresh-"));
}

#[tokio::test]
async fn a_refresh_token_is_kept_when_the_server_sends_no_new_one() {
    let issuer = Issuer::start(|_, n| {
        (200, json!({"access_token": format!("access-{n}"), "expires_in": "0"}))
    })
    .await;
    let vault = expired(&Ledger::in_memory(), issuer.client()).await;
    for expected in ["access-1", "access-2"] {
        assert_eq!(resolved(&vault, &of("ada"), "crm").await, expected);
    }
    assert_eq!(issuer.seen("refresh_token"), ["refresh-0"; 2]);
}

#[tokio::test]
async fn a_refresh_outlives_its_caller_and_yields_to_a_removal() {
    for removed in [false, true] {
        let (issuer, context) = (Issuer::start(rotating).await, of("ada"));
        let vault = expired(&Ledger::in_memory(), issuer.client()).await;
        issuer.gate.forget_permits(usize::MAX);
        tokio::select! {
            _ = vault.resolve(&context, "crm") => unreachable!("the gate is shut"),
            _ = issuer.asked.acquire() => {}
        }
        let change = async {
            if removed {
                vault.remove(&ada(), "crm").await.unwrap();
            }
            issuer.gate.add_permits(9);
        };
        let (token, ()) = tokio::join!(biased; resolved(&vault, &context, "crm"), change);
        assert_eq!(token, if removed { "none" } else { "access-1" });
        assert_eq!(
            (issuer.seen("grant_type").len(), vault.list(None).await.unwrap().is_empty()),
            (1, removed)
        );
    }
}

#[tokio::test]
async fn the_claim_of_a_process_that_died_runs_out() {
    let (issuer, ledger) = (Issuer::start(rotating).await, Ledger::in_memory());
    let vault = expired(&ledger, issuer.client()).await;
    let (key, bytes) = ledger.store().scan("secrets", "").await.unwrap().remove(0);
    let mut record: Value = serde_json::from_slice(&bytes).unwrap();
    let until = Timestamp::now() + Duration::from_millis(200);
    record["claimed_until"] = json!(until);
    ledger
        .store()
        .put("secrets", &key, Some(record.to_string().as_bytes()), Expect::Any)
        .await
        .unwrap();
    assert_eq!(resolved(&vault, &of("ada"), "crm").await, "access-1");
    assert!(Timestamp::now() >= until);
}

#[tokio::test]
async fn a_revoked_grant_means_a_new_sign_in_and_is_not_tried_again() {
    let issuer = Issuer::start(|_, _| (400, json!({"error": "invalid_grant"}))).await;
    let vault = expired(&Ledger::in_memory(), issuer.client()).await;
    for _ in 0..2 {
        assert_eq!(resolved(&vault, &of("ada"), "crm").await, "none");
    }
    assert_eq!(
        (issuer.seen("grant_type").len(), vault.list(None).await.unwrap()[0].is_refreshable()),
        (1, false)
    );
}

#[tokio::test]
async fn a_fault_of_the_server_is_an_error_without_secrets_and_loses_nothing() {
    let issuer = Issuer::start(|fields, n| match n {
        1 => (503, json!({"access_token": "refresh-0"})),
        2 => (
            401,
            json!({"error": "invalid_client", "error_description": "refresh-0, s e:c, s+e%3Ac"}),
        ),
        3 => (307, Value::Null),
        4 => (200, json!({"access_token": ""})),
        _ => rotating(fields, n),
    })
    .await;
    let vault = expired(&Ledger::in_memory(), issuer.client().with_client_secret("s e:c")).await;
    for says in [
        "HTTP 503",
        "invalid_client (HTTP 401 Unauthorized) [secret], [secret], [secret]",
        "redirect",
        "no token",
    ] {
        let error = vault.resolve(&of("ada"), "crm").await.unwrap_err().to_string();
        assert!(error.contains(says) && !error.contains("refresh-0"), "{error}");
    }
    assert_eq!(resolved(&vault, &of("ada"), "crm").await, "access-5");
    // `callsign:s+e%3Ac`, since RFC 6749 has both parts form-encoded first.
    assert_eq!(issuer.seen("authorization"), ["Basic Y2FsbHNpZ246cytlJTNBYw=="; 5]);
}

#[tokio::test]
async fn each_users_token_is_exchanged_once_and_stays_out_of_the_ledger() {
    let (issuer, ledger) = (Issuer::start(exchanging).await, Ledger::in_memory());
    let oauth = issuer
        .client()
        .with_exchange("sso")
        .with_resource("https://crm.test")
        .with_scope("read write");
    let vault = vault(
        &ledger,
        [("crm", using(oauth.with_client_secret("s").with_client_secret_in_body(true)))],
    );
    let token = async |n: usize| {
        let token =
            resolved(&vault, &of(&format!("u{n}")).with_secret("sso", format!("sso{n}")), "crm")
                .await;
        assert!(token.starts_with(&format!("for-sso{n}-")));
        token
    };
    let tokens = join_all((0..50).chain(0..50).map(token)).await;
    assert_eq!(token(0).await, tokens[0]);
    assert_eq!(issuer.seen("grant_type"), ["urn:ietf:params:oauth:grant-type:token-exchange"; 50]);
    let sent = ["resource", "scope", "client_id", "client_secret"]
        .map(|field| issuer.seen(field).remove(0));
    assert_eq!(sent, ["https://crm.test", "read write", "callsign", "s"]);

    assert_eq!(
        resolved(&vault, &of("u0"), "crm").await,
        "none",
        "a later run does not inherit a run's secret"
    );
    vault.refused(&of("u0"), "crm", &tokens[0].clone().into()).await;
    assert_eq!((token(0).await, token(1).await), ("for-sso0-51".to_owned(), tokens[1].clone()));
    assert_eq!(at_rest(&ledger).await, "");
}

#[tokio::test]
async fn a_subject_that_is_not_accepted_is_renewed_once() {
    let issuer = Issuer::start(exchanging).await;
    let audiences =
        [("sso", using(issuer.client())), ("crm", using(issuer.client().with_exchange("sso")))];
    let vault = vault(&Ledger::in_memory(), audiences);
    vault.set(&ada(), "sso", Token::new("revoked").with_refresh_token("refresh-0")).await.unwrap();
    assert_eq!(resolved(&vault, &of("ada"), "crm").await, "for-access-2-3");
    assert_eq!(resolved(&vault, &of("bob").with_secret("sso", "revoked"), "crm").await, "none");
    vault.remove(&ada(), "sso").await.unwrap();
    assert_eq!(resolved(&vault, &of("ada"), "crm").await, "none");
}

#[tokio::test]
async fn a_sign_in_for_an_exchanged_audience_is_one_for_its_subject() {
    let issuer = Issuer::start(|fields, n| match fields.get("code").map(String::as_str) {
        Some("used") => (400, json!({"error": "invalid_grant"})),
        _ => exchanging(fields, n),
    })
    .await;
    let sso =
        issuer.client().with_authorize_url("https://login.test/a?prompt=consent").with_scope("a b");
    let vault = vault(
        &Ledger::in_memory(),
        [("sso", using(sso)), ("crm", using(issuer.client().with_exchange("sso")))],
    );
    assert_eq!(
        vault.authorization_url("crm", "https://app.test/", "s&t", "c").unwrap(),
        "https://login.test/a?prompt=consent&response_type=code&client_id=callsign\
         &redirect_uri=https%3A%2F%2Fapp.test%2F&state=s%26t&code_challenge=c&code_challenge_method=S256&scope=a+b"
    );
    assert_eq!(vault.authorization_url("other", "", "", ""), None);

    let connect = async |code| vault.connect(&ada(), "crm", code, "https://app.test/", "v").await;
    assert!(connect("used").await.unwrap_err().to_string().contains("start again"));
    connect("fresh").await.unwrap();
    assert_eq!(resolved(&vault, &of("ada"), "crm").await, "for-access-2-3");
    assert_eq!(
        (issuer.seen("code_verifier"), issuer.seen("scope").len()),
        (vec!["v".to_owned(); 2], 0)
    );
}
