//! Values and dependencies on their way through a run.

use callsign::model::ScriptedModel;
use callsign::rules::Rules;
use callsign::{Answer, Context, Principal, RunError};
use serde_json::json;

use crate::behaviour::support::*;

fn reader() -> callsign::AnyTool {
    tool("read", |call| {
        call.context()
            .get::<callsign::Json>("k")
            .unwrap()
            .map_or("none".into(), |value| value.to_string())
    })
}

#[tokio::test(start_paused = true)]
async fn siblings_do_not_see_each_other_and_merge_in_call_order() {
    // The first call finishes last.
    let write = async_tool("write", async |mut call| {
        let first = call.provider_call_id() == Some("call-1");
        call.set("k", if first { 1 } else { 2 });
        tokio::time::sleep(std::time::Duration::from_secs(first.into())).await;
        call.context().get::<i64>("k").unwrap().unwrap()
    });
    let model = ScriptedModel::new()
        .then(calls(&[("write", "{}"), ("write", "{}"), ("read", "{}")]))
        .then(calls(&[("read", "{}")]));
    let run = run(agent(&model.then_say("done")).tool(write).tool(reader())).await;
    assert_eq!(run.calls().iter().map(output).collect::<Vec<_>>(), ["1", "2", "none", "2"]);
}

#[tokio::test]
async fn a_resume_brings_new_values_but_no_other_principal() {
    let model = model(&[("read", "{}")]);
    let runtime = runtime(agent(&model).tool(reader()), ask("*")).await;
    let user = |name| Context::new().with_principal(Principal::new(name));
    let paused = runtime
        .run("main", "go")
        .context(user("ada").with_value("k", "old").with_value("kept", true))
        .await
        .unwrap();
    runtime.ledger().answer(&paused.calls()[0], Answer::approve()).await.unwrap();

    assert!(matches!(
        runtime.resume(paused.id()).context(user("eve")).await,
        Err(RunError::OtherPrincipal)
    ));
    let run = runtime
        .resume(paused.id())
        .context(Context::new().with_value("k", "new"))
        .instructions("Hurry.")
        .await
        .unwrap();
    assert_eq!(model.requests()[1].instructions(), Some("Hurry."));
    assert_eq!(output(&run.calls()[0]), r#""new""#);
    assert_eq!(
        (json!(run.values()), run.principal().user()),
        (json!({"k": "new", "kept": true}), Some("ada"))
    );
}

#[tokio::test]
async fn context_reaches_the_model_call_and_computed_instructions_but_not_the_prompt() {
    let model = ScriptedModel::from_fn(|request| {
        assert_eq!(request.context().dependency::<u8>(), Some(&7));
        callsign::model::ModelResponse::from_text(request.context().principal().user().unwrap())
    });
    let agent =
        agent(&model).instructions("Be brief.").instructions_with(async |context: Context| {
            Ok(format!("Answer in {}.", context.get::<String>("language")?.unwrap_or_default()))
        });
    let runtime = runtime(agent, Rules::default()).await;
    let context = Context::new().with_principal(Principal::new("ada")).with_dependency(7u8);
    let request = runtime
        .run("main", "go")
        .context(context.with_value("language", "Welsh").with_value("plan", "gold"));
    assert_eq!(request.instructions("Rhyme.").await.unwrap().text().as_deref(), Some("ada"));
    assert_eq!(model.requests()[0].instructions(), Some("Be brief.\n\nAnswer in Welsh.\n\nRhyme."));
    assert!(!shown(&model).contains("gold") && !shown(&model).contains("ada"));
}

#[test]
fn a_value_of_another_type_is_an_error_that_names_it() {
    let error = Context::new().with_value("age", "old").get::<u8>("age").unwrap_err();
    assert_eq!(error.to_string(), r#"the context value "age" has another type"#);
}

#[tokio::test]
async fn a_session_takes_the_runtimes_values_as_they_now_stand() {
    let (ledger, model) =
        (callsign::Ledger::in_memory(), ScriptedModel::new().then_say("a").then_say("b"));
    let process = |n| {
        on(&ledger, agent(&model))
            .context(Context::new().with_value("limit", n).with_value("own", n))
            .build()
            .unwrap()
    };
    let first =
        process(1).run("main", "go").context(Context::new().with_value("own", 9)).await.unwrap();
    let second = process(2).run("main", "on").after(first.id()).await.unwrap();
    assert_eq!(json!(second.values()), json!({"limit": 2, "own": 9}));
}

#[tokio::test]
async fn a_request_sent_again_does_not_undo_what_tools_have_set() {
    let model = ScriptedModel::new().then(calls(&[("write", "{}")])).then(calls(&[("read", "{}")]));
    let runtime = runtime(
        agent(&model).tool(tool("write", |mut call| call.set("k", 1))).tool(reader()),
        ask("read"),
    )
    .await;
    let send = || {
        runtime.run("main", "go").idempotency_key("once").context(Context::new().with_value("k", 0))
    };
    send().await.unwrap();
    assert_eq!(json!(send().await.unwrap().values()), json!({"k": 1}));
}
