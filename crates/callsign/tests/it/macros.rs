//! `#[tool]`.

use callsign::model::ToolCall;
use callsign::{Call, CallState, Runtime, Tool, tool};
use serde_json::json;

use crate::behaviour::support::{output, states};

/// Searches the notes.
///
/// Best first.
#[tool(name = "notes.search", read_only)]
async fn search(
    /// What to look for.
    r#type: String,
    call: Call,
    #[serde(default)] mut limit: u64,
    tags: Option<Vec<String>>,
) -> Result<String, std::fmt::Error> {
    limit += 1;
    Ok(format!("{} {type} {limit} {tags:?}", call.provider_call_id().unwrap_or_default()))
}

/// Does nothing.
#[tool(idempotent, credential = "crm")]
async fn idle() {}

#[test]
fn the_definition_comes_from_the_signature_and_the_doc_comment() {
    let (search, idle) = (search().definition().clone(), idle().definition().clone());
    assert_eq!(
        (search.name(), search.description(), search.is_read_only()),
        ("notes.search", "Searches the notes.\n\nBest first.", true)
    );
    let schema: serde_json::Value = search.input_schema().read().unwrap();
    assert_eq!(
        schema["properties"]["type"],
        json!({"type": "string", "description": "What to look for."})
    );
    assert_eq!(
        (&schema["required"], schema["properties"].as_object().unwrap().len()),
        (&json!(["type"]), 3)
    );
    assert_eq!(
        (idle.is_read_only(), idle.is_idempotent(), idle.credential()),
        (false, true, Some("crm"))
    );
}

#[tokio::test]
async fn arguments_arrive_typed_and_a_made_up_one_is_named() {
    let calls = [r#"{"type":"x","limit":9007199254740992}"#, r#"{"type":"x","limt":1}"#];
    let calls = calls.map(|raw| ToolCall::new("notes.search", raw).with_provider_call_id("p"));
    let run = Runtime::builder("test").tool(search()).build().unwrap().submit(calls).await.unwrap();
    assert_eq!(states(&run), [CallState::Completed, CallState::Failed]);
    assert_eq!(output(&run.calls()[0]), "p x 9007199254740993 None");
    assert!(output(&run.calls()[1]).contains("limt"));
}

#[test]
#[ignore = "needs the compiler release whose messages are recorded, and compiles the crate again"]
fn misuse_gives_a_readable_compile_error() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
