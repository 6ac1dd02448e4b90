//! The providers inside a runtime.

use std::sync::atomic::{AtomicUsize, Ordering};

use callsign::{
    Agent, BoxError, Call, Context, Credentials, Ledger, Output, Principal, Reply, RunState,
    Runtime, Secret, Wait, tool,
};
use callsign_models::{Api, HttpModel};
use serde_json::{Value, json};

use crate::answers::{Answer, SIGNATURE};
use crate::server::Server;
use crate::support::{APIS, History};

/// Looks something up.
#[tool]
async fn lookup(call: Call, q: String) -> Reply {
    if call.approval().is_none() {
        return Wait::approval().into();
    }
    let text = format!("{q} for {}", call.provider_call_id().unwrap_or_default());
    Output::new(text).with_metadata("receipt", "only-for-the-application").into()
}

fn runtime(ledger: &Ledger, model: HttpModel) -> Runtime {
    let agent = Agent::builder("a", model).tool(lookup()).build().unwrap();
    Runtime::builder("tests").ledger(ledger.clone()).agent(agent).build().unwrap()
}

#[tokio::test]
async fn a_run_that_waits_on_one_provider_resumes_on_any() {
    let asks =
        Answer { reasons: true, ..Answer::default() }.call("call-1", "lookup", r#"{"q":"x"}"#);
    for (from, to) in APIS.into_iter().flat_map(|from| APIS.map(|to| (from, to))) {
        let (server, ledger) = (
            Server::start([asks.reply(from, true), Answer::text("Done.").reply(to, false)]).await,
            Ledger::in_memory(),
        );
        let run =
            runtime(&ledger, server.model(from)).run("a", "Hi").stream().finish().await.unwrap();
        ledger.answer(run.approvals().next().unwrap(), callsign::Answer::approve()).await.unwrap();
        let run = runtime(&ledger, server.model(to)).resume(run.id()).await.unwrap();
        assert_eq!(
            (run.state(), run.text().as_deref(), run.usage().total_tokens()),
            (RunState::Completed, Some("Done."), 240)
        );

        let sent = server.last();
        assert_eq!(History::of(to, &sent).results, ["x for call-1"]);
        assert_eq!(
            sent.body.contains(SIGNATURE) || sent.body.contains("reasoning_content"),
            from == to
        );
        assert!(!sent.body.contains("only-for-the-application"));
    }
}

#[tokio::test]
async fn a_server_learns_the_trace_the_run_and_only_what_is_shared() {
    let api = Api::OpenAiChat;
    let server = Server::start(vec![Answer::text("ok").reply(api, false); 2]).await;
    let context = (Context::new().with_principal(Principal::new("zoë")))
        .with_value("region", "東京\r\n🦀")
        .with_value("plan", "hidden-value")
        .with_untrusted_value("claim", "hidden-claim")
        .with_secret("crm", "hidden-secret");
    let sharing = server
        .config(api)
        .with_share_principal(true)
        .with_share_context(["region", "claim", "crm"]);
    for (config, principal, values) in [
        (server.config(api), None, None),
        (sharing, Some(json!({"user": "zoë"})), Some(json!({"region": "東京\r\n🦀"}))),
    ] {
        let run = runtime(&Ledger::in_memory(), config.build().unwrap())
            .run("a", "Hi")
            .context(context.clone())
            .await
            .unwrap();
        let sent = server.last();
        assert!(
            sent.header("traceparent").unwrap().starts_with(&format!("00-{}-", run.trace_id()))
        );
        assert_eq!(sent.header("callsign-run-id").unwrap(), run.id().to_string());
        let read =
            |name| sent.header(name).map(|text| serde_json::from_str::<Value>(text).unwrap());
        assert_eq!((read("callsign-principal"), read("callsign-context")), (principal, values));
        assert!(
            !format!("{:?}{}", sent.headers, sent.body).contains("hidden")
                && !sent.body.contains("東京")
        );
    }
}

#[tokio::test]
async fn a_key_that_the_model_repeats_is_not_recorded() {
    let key = "sk-live-0123456789";
    let server = Server::start([Answer::text(key).reply(Api::Anthropic, false)]).await;
    let model = server.config(Api::Anthropic).with_api_key(key).build().unwrap();
    assert_eq!(
        runtime(&Ledger::in_memory(), model).run("a", "Hi").await.unwrap().text().unwrap(),
        "[secret]"
    );
}

/// Hands out a new key after each refusal.
#[derive(Default)]
struct Rotating(AtomicUsize);

impl Credentials for Rotating {
    async fn resolve(&self, _: &Context, _: &str) -> Result<Option<Secret>, BoxError> {
        Ok(Some(format!("key-{}", self.0.load(Ordering::SeqCst)).into()))
    }

    async fn refused(&self, _: &Context, _: &str, _: &Secret) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }
}

#[tokio::test]
async fn a_refused_credential_is_renewed_once() {
    let (api, refusal) = (Api::Anthropic, crate::server::Reply::json(401, ""));
    for (second, state) in [
        (Answer::text("ok").reply(api, false), RunState::Completed),
        (refusal.clone(), RunState::Failed),
    ] {
        let server = Server::start([refusal.clone(), second]).await;
        let agent = Agent::builder("a", server.config(api).with_credential("llm").build().unwrap());
        let runtime = Runtime::builder("tests")
            .credentials(Rotating::default())
            .agent(agent.build().unwrap());
        assert_eq!(runtime.build().unwrap().run("a", "Hi").await.unwrap().state(), state);
        assert!(
            server
                .requests()
                .iter()
                .map(|sent| sent.header("x-api-key").unwrap())
                .eq(["key-0", "key-1"])
        );
    }
}
