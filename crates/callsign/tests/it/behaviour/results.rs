//! What the model is told of a call, and what only the application is.

use callsign::model::{Message, ModelResponse, ScriptedModel, ToolCall};
use callsign::rules::Rules;
use callsign::{
    Answer, CallState, Content, FailureKind, Image, Limits, Output, RunState, ToolError,
};
use serde_json::json;

use super::support::*;
use crate::driver;

#[tokio::test]
async fn metadata_is_recorded_and_never_shown_to_the_model() {
    let model = model(&[("search", "{}"), ("fails", "{}"), ("echo", "{}")]).then_say("again");
    let agent = agent(&model)
        .tool(tool("search", |_| {
            Output::new("passages").with_metadata("document_ids", vec!["HIDDEN-1"])
        }))
        .tool(tool("fails", |_| {
            Err::<(), _>(
                ToolError::new("no").with_metadata("k", "HIDDEN-2").with_detail("HIDDEN-3"),
            )
        }))
        .tool(Log::default().tool("echo"));
    let runtime = runtime(agent, ask("echo")).await;
    let paused = go(&runtime).await;
    let run =
        answer(&runtime, &paused.calls()[2], Answer::approve().with_metadata("ticket", "HIDDEN-4"))
            .await;
    driver::start(&runtime, runtime.run("main", "more").after(run.id())).await;

    let recorded = runtime.ledger().call(run.calls()[0].id()).await.unwrap().unwrap();
    assert_eq!(
        *recorded.output().unwrap().metadata().get("document_ids").unwrap(),
        json!(["HIDDEN-1"])
    );
    assert_eq!(run.calls()[1].error().unwrap().detail(), Some("HIDDEN-3"));
    assert_eq!(model.requests().len(), 3);
    assert!(shown(&model).contains("passages") && !shown(&model).contains("HIDDEN"));
}

#[tokio::test]
async fn a_foreign_error_or_a_panic_fails_only_its_call_and_tells_the_model_little() {
    let model = model(&[("io", "{}"), ("panics", "{}"), ("echo", "{}")]);
    let agent = agent(&model)
        .tool(tool("io", |_| Err::<(), _>(std::io::Error::other("/etc/shadow"))))
        .tool(tool("panics", |_| -> String { panic!("at the disco") }))
        .tool(Log::default().tool("echo"));
    let run = run(agent).await;
    assert_eq!(states(&run), [CallState::Failed, CallState::Failed, CallState::Completed]);
    assert_eq!(run.calls()[0].error().unwrap().detail(), Some("/etc/shadow"));
    assert_eq!(run.calls()[1].error().unwrap().kind(), FailureKind::Panic);
    assert_eq!(
        results(&model).iter().map(|result| result.is_error()).collect::<Vec<_>>(),
        [true, true, false]
    );
    assert!(!shown(&model).contains("shadow") && !shown(&model).contains("disco"));
}

#[tokio::test]
async fn bad_calls_never_run_and_the_model_learns_why() {
    let (log, big) =
        (Log::default(), r#"{"id":9007199254740993,"more":1234567890123456789012345.10}"#);
    let model = model(&[
        ("echo", r#"{"text":"hel"#),
        ("echo", r#"{"to":"a","to":"b"}"#),
        ("echo", r#"{"n":"seven"}"#),
        ("ecko", "{}"),
        ("echo", ""),
        ("echo", big),
    ]);
    let run =
        run(agent(&model).tool(log.tool("echo")).limits(Limits::new().with_parallel_calls(1)))
            .await;
    assert_eq!(log.lines(), ["{}", big]);
    assert_eq!(run.calls()[0].raw_arguments(), r#"{"text":"hel"#);
    assert_eq!(run.calls()[5].arguments().unwrap().as_str(), big);
    for (result, cause) in
        results(&model).iter().zip(["cut off", "given twice", "`/n`", "nearest names are: echo"])
    {
        assert!(result.is_error() && result.text().contains(cause), "{result:?}");
    }
    assert_eq!(ToolCall::new("echo", r#"{"text":"hel"#).replayed_arguments().as_str(), "{}");
}

#[tokio::test]
async fn an_image_stays_an_image() {
    let (model, image) = (model(&[("shot", "{}")]), Image::new("image/png", [137, 80, 78, 71]));
    let returned = image.clone();
    run(agent(&model).tool(tool("shot", move |_| returned.clone()))).await;
    assert_eq!(results(&model)[0].content(), [Content::Image(image)]);
}

#[tokio::test]
async fn a_long_result_is_stored_whole_and_can_be_read_to_its_end() {
    let whole = "é".repeat(3_000_000);
    // Reads on for as long as it is told how.
    let model = ScriptedModel::from_fn(|request| match request.messages().last() {
        Some(Message::Results(results)) => {
            match results[0].text().rsplit_once("call read_result with ") {
                Some((_, how)) => ModelResponse::from_calls([ToolCall::new(
                    "read_result",
                    how.trim_end_matches(".]"),
                )]),
                None => ModelResponse::from_text("done"),
            }
        }
        _ => calls(&[("big", "{}")]),
    });
    let returned = whole.clone();
    let agent = agent(&model).tool(tool("big", move |_| returned.clone()));
    let deny_others =
        Rules::new([callsign::rules::Rule::new(callsign::rules::Action::Allow, ["big"])]);
    let agent = agent.limits(Limits::new().with_result_budget(2_500_001));
    let run =
        go(&runtime(agent, deny_others.with_default_action(callsign::rules::Action::Deny)).await)
            .await;

    assert_eq!(run.state(), RunState::Completed);
    assert!(output(&run.calls()[0]) == whole);
    let pages: Vec<String> = results(&model)
        .iter()
        .map(|page| page.text().split("\n\n[Cut").next().unwrap().to_owned())
        .collect();
    assert_eq!(
        pages.iter().map(String::len).collect::<Vec<_>>(),
        [2_500_000, 2_500_000, 1_000_000]
    );
    assert!(pages.concat() == whole);
    assert_eq!(model.requests()[0].tools().len(), 1);
}
