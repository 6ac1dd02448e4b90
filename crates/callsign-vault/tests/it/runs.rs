//! The vault inside a runtime.

use callsign::model::ToolCall;
use callsign::{
    Call, CallState, Ledger, Output, Reply, Runtime, Tool, ToolDefinition, ToolError, Wait,
};
use callsign_vault::{CredentialConfig, Token, Vault};
use serde_json::json;

use crate::support::{Issuer, ada, of, vault};

/// Refuses the token `first`, and echoes any other.
struct Crm(ToolDefinition);

impl Tool for Crm {
    fn definition(&self) -> &ToolDefinition {
        &self.0
    }

    async fn call(&self, call: Call) -> Result<Reply, ToolError> {
        Ok(match call.credential().unwrap().expose() {
            "first" => Wait::credential("crm").into(),
            token => Output::new(format!("{token} has {} bytes", token.len())).into(),
        })
    }
}

fn runtime(ledger: &Ledger, vault: &Vault) -> Runtime {
    let tool =
        Crm(ToolDefinition::new("crm", "", json!({"type": "object"})).with_credential("crm"));
    Runtime::builder("tests")
        .ledger(ledger.clone())
        .credentials(vault.clone())
        .tool(tool)
        .build()
        .unwrap()
}

#[tokio::test]
async fn a_call_waits_until_its_own_user_has_a_credential_that_is_accepted() {
    let ledger = Ledger::in_memory();
    let vault = vault(&ledger, []);
    let runtime = runtime(&ledger, &vault);
    let submit = async |user| {
        runtime.submit([ToolCall::new("crm", "{}")]).context(of(user)).await.unwrap().id()
    };
    let (adas, bobs) = (submit("ada").await, submit("bob").await);
    for (token, state) in [("first", CallState::Waiting), ("second", CallState::Completed)] {
        let ready = vault.set(&ada(), "crm", Token::new(token)).await.unwrap();
        assert_eq!(Vec::from_iter(ready.iter().map(|call| call.run_id())), [adas]);
        assert_eq!(runtime.resume(adas).await.unwrap().calls()[0].state(), state);
    }
    let recorded = format!("{:?}", ledger.run(adas).await.unwrap());
    assert!(recorded.contains("[secret] has 6 bytes") && !recorded.contains("second"));
    assert_eq!(runtime.resume(bobs).await.unwrap().calls()[0].state(), CallState::Waiting);
}

#[tokio::test]
async fn a_sign_in_wakes_calls_that_need_an_exchange_and_a_refused_token_is_replaced() {
    let issuer = Issuer::start(|_, n| {
        (200, json!({"access_token": if n == 1 { "first" } else { "second" }}))
    })
    .await;
    let ledger = Ledger::in_memory();
    let vault = vault(
        &ledger,
        [("crm", CredentialConfig::per_user().with_oauth(issuer.client().with_exchange("sso")))],
    );
    let runtime = runtime(&ledger, &vault);
    let run = runtime.submit([ToolCall::new("crm", "{}")]).context(of("ada")).await.unwrap();
    assert_eq!(vault.set(&ada(), "sso", Token::new("signed-in")).await.unwrap().len(), 1);
    assert_eq!(runtime.resume(run.id()).await.unwrap().calls()[0].state(), CallState::Completed);
    assert_eq!(issuer.seen("subject_token"), ["signed-in"; 2]);
}
