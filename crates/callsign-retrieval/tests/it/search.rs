use callsign::model::{ScriptedModel, ToolCall};
use callsign::{Agent, BoxError, CallRecord, CallState, FailureKind, Runtime, Tool};
use callsign_retrieval::{Passage, Query, Retriever, Search};
use serde_json::json;

use crate::support::{Library, context};

const CORPUS: &str = r#"{"_id":"id-shared","title":"Refunds","text":"Refunds take five days."}
{"_id":"id-acme","title":"Acme","text":"Acme gets a refund at once, by contract.","tenant":"acme"}
{"_id":"id-globex","text":"Globex never gets a refund.","tenant":"globex"}"#;

fn library() -> Library {
    let library = Library::new(&[("corpus.jsonl", CORPUS)]);
    library.update("corpus.jsonl");
    library
}

async fn call(tool: impl Tool, arguments: &str, tenant: Option<&str>) -> CallRecord {
    let calls = [ToolCall::new(tool.definition().name(), arguments)];
    let runtime = Runtime::builder("test").tool(tool).build().unwrap();
    runtime.submit(calls).context(context(tenant)).await.unwrap().calls()[0].clone()
}

#[tokio::test]
async fn the_model_gets_passages_and_the_application_ids_and_scores() {
    let library = library();
    let model =
        ScriptedModel::new().then_call("1", "search", r#"{"query":"refund"}"#).then_say("At once.");
    let agent = Agent::builder("support", model.clone())
        .tool(Search::new(library.index.clone()))
        .build()
        .unwrap();
    let runtime = Runtime::builder("test").agent(agent).build().unwrap();
    let run = runtime.run("support", "How long?").context(context(Some("acme"))).await.unwrap();

    let output = run.calls()[0].output().unwrap();
    assert_eq!(
        output.text(),
        "[1] Refunds\nRefunds take five days.\n\n[2] Acme\nAcme gets a refund at once, by contract."
    );
    assert_eq!(*output.metadata().get("document_ids").unwrap(), json!(["id-shared", "id-acme"]));
    let scores: [f64; 2] = output.metadata().get("scores").unwrap().read().unwrap();
    assert!(scores[0] > scores[1] && scores[1] > 0.0);

    let sent = format!("{:?}", model.requests());
    assert!(sent.contains("by contract"));
    for hidden in ["id-shared", "id-acme", "document_ids", &scores[0].to_string(), "Globex"] {
        assert!(!sent.contains(hidden), "{hidden} was sent to the model");
    }
}

#[tokio::test]
async fn no_argument_chooses_the_tenant_or_lifts_the_limit() {
    let library = library();
    let search = Search::new(library.index.clone());
    for arguments in [r#"{"query":"refund","tenant":"globex"}"#, r#"{"query":"refund","limit":51}"#]
    {
        let refused = call(search.clone(), arguments, None).await;
        assert_eq!(refused.error().unwrap().kind(), FailureKind::InvalidArguments);
    }
    let none = call(search, r#"{"query":"tenant:globex never"}"#, Some("acme")).await;
    assert_eq!(*none.output().unwrap().metadata().get("document_ids").unwrap(), json!([]));
}

#[tokio::test]
async fn as_a_memory_it_puts_the_tenants_passages_in_the_instructions() {
    let library = library();
    let model = ScriptedModel::new().then_say("Never.");
    let agent = Agent::builder("support", model.clone())
        .memory(Search::new(library.index.clone()))
        .build()
        .unwrap();
    let runtime = Runtime::builder("test").agent(agent).build().unwrap();
    runtime.run("support", "When is my refund?").context(context(Some("globex"))).await.unwrap();
    let instructions = model.requests()[0].instructions().unwrap().to_owned();
    assert!(
        instructions.contains("Globex never") && instructions.contains("five days"),
        "{instructions}"
    );
    assert!(!instructions.contains("Acme") && !instructions.contains("id-"), "{instructions}");
}

/// A store that ignores both tenant and limit.
struct Careless;

impl Retriever for Careless {
    async fn retrieve(&self, query: &Query) -> Result<Vec<Passage>, BoxError> {
        if query.text() == "down" {
            return Err("db.internal refused the connection".into());
        }
        let passages =
            [("a", "one", 0.8), ("b", "two", 0.7), ("a", "three", 0.6), ("c", "four", 0.5)];
        let theirs = Passage::new("x", "theirs", 0.9).with_tenant("globex");
        Ok([theirs]
            .into_iter()
            .chain(passages.map(|(id, text, score)| Passage::new(id, text, score)))
            .collect())
    }
}

#[tokio::test]
async fn another_store_stands_behind_the_same_tool() {
    let search = Search::new(Careless).with_server("wiki").with_name("find").with_limit(1);
    let found = call(search.clone(), r#"{"query":"x","limit":2.0}"#, Some("acme")).await;
    assert_eq!(
        (found.tool(), &*found.output().unwrap().text()),
        ("wiki.find", "[1] one\n…\nthree\n\n[2] two")
    );
    assert_eq!(
        json!(found.output().unwrap().metadata()),
        json!({"document_ids": ["a", "b"], "scores": [0.8, 0.7]})
    );

    let failed = call(search, r#"{"query":"down"}"#, None).await;
    assert_eq!(failed.state(), CallState::Failed);
    assert!(!failed.output().unwrap().text().contains("db.internal"));
}
