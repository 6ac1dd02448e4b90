use std::collections::HashMap;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use axum::{Form, Json};
use callsign::{Context, Credentials, Ledger, Principal};
use callsign_vault::{CredentialConfig, OAuthConfig, Vault, VaultKey};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Semaphore;

pub(crate) fn key() -> VaultKey {
    VaultKey::from_base64("A".repeat(43) + "=")
}

pub(crate) fn vault<const N: usize>(
    ledger: &Ledger,
    audiences: [(&str, CredentialConfig); N],
) -> Vault {
    let builder = Vault::builder(ledger.clone(), key());
    audiences
        .into_iter()
        .fold(builder, |builder, (name, config)| builder.audience(name, config))
        .build()
        .unwrap()
}

pub(crate) fn ada() -> Principal {
    Principal::new("ada")
}

pub(crate) fn of(user: &str) -> Context {
    Context::new().with_principal(Principal::new(user))
}

/// The credential, or `none`.
pub(crate) async fn resolved(vault: &Vault, context: &Context, audience: &str) -> String {
    vault
        .resolve(context, audience)
        .await
        .unwrap()
        .map_or("none".to_owned(), |secret| secret.expose().to_owned())
}

/// All that the ledger holds of the vault, as text.
pub(crate) async fn at_rest(ledger: &Ledger) -> String {
    let records = ledger.store().scan("secrets", "").await.unwrap();
    records.into_iter().map(|(key, value)| key + &String::from_utf8(value).unwrap()).collect()
}

/// A request's form, and its `authorization` header under that name.
pub(crate) type Fields = HashMap<String, String>;

/// A scripted token endpoint on loopback.
pub(crate) struct Issuer {
    url: String,
    pub(crate) requests: Arc<Mutex<Vec<Fields>>>,
    /// Gains a permit at each request.
    pub(crate) asked: Arc<Semaphore>,
    /// Each answer takes a permit.
    pub(crate) gate: Arc<Semaphore>,
}

impl Issuer {
    /// `answer` gets the request and its number, from 1.
    pub(crate) async fn start(answer: fn(&Fields, usize) -> (u16, Value)) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/token", listener.local_addr().unwrap());
        let issuer = Self {
            url,
            requests: Arc::default(),
            asked: Semaphore::new(0).into(),
            gate: Semaphore::new(1000).into(),
        };
        let (requests, asked, gate) =
            (issuer.requests.clone(), issuer.asked.clone(), issuer.gate.clone());
        let handler = move |headers: HeaderMap, Form(mut fields): Form<Fields>| async move {
            fields.extend(
                headers
                    .get("authorization")
                    .map(|value| ("authorization".into(), value.to_str().unwrap().into())),
            );
            let number = {
                let mut requests = requests.lock();
                requests.push(fields.clone());
                requests.len()
            };
            asked.add_permits(1);
            gate.acquire().await.unwrap().forget();
            let (status, body) = answer(&fields, number);
            (StatusCode::from_u16(status).unwrap(), [("location", "/elsewhere")], Json(body))
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        issuer
    }

    pub(crate) fn client(&self) -> OAuthConfig {
        OAuthConfig::new(&self.url, "callsign")
    }

    /// The value of one field in each request so far.
    pub(crate) fn seen(&self, field: &str) -> Vec<String> {
        self.requests.lock().iter().filter_map(|fields| fields.get(field).cloned()).collect()
    }
}
