//! The agent loop: tools that come and go, sessions, typed answers and limits.

use callsign::model::{
    Message, ModelError, ModelErrorKind, ModelResponse, Part, ScriptedModel, ToolCall, ToolResult,
    Usage,
};
use callsign::rules::Rules;
use callsign::{Answer, Context, Limits, Principal, RunError, RunFailureKind, RunState};
use serde_json::json;

use super::support::*;
use crate::driver;

fn offered(model: &ScriptedModel) -> Vec<Vec<String>> {
    let names = |request: &callsign::model::SeenRequest| {
        request.tools().iter().map(|tool| tool.name().to_owned()).collect()
    };
    model.requests().iter().map(names).collect()
}

fn texts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(|message| message.text().into_owned()).collect()
}

#[tokio::test]
async fn added_and_removed_tools_hold_from_the_next_turn_and_after_a_restart() {
    let (ledger, log) = (driver::ledger().await, Log::default());
    let model = ScriptedModel::new()
        .then(calls(&[("unlock", "{}"), ("admin", "{}")]))
        .then(calls(&[("admin", "{}")]))
        .then_say("done");
    let process = || {
        let unlock = tool("unlock", |call| {
            call.add_tool("admin");
            call.remove_tool("unlock");
        });
        on(&ledger, agent(&model).tool(unlock).reserve_tool(log.tool("admin")))
            .rules(ask("admin"))
            .build()
            .unwrap()
    };
    let paused = go(&process()).await;
    answer(&process(), &paused.calls()[2], Answer::approve()).await;
    assert_eq!(offered(&model), [["unlock"], ["admin"], ["admin"]]);
    assert_eq!(log.lines().len(), 1);
}

#[tokio::test]
async fn names_are_prefixed_only_where_they_clash() {
    let (log, model) = (
        Log::default(),
        model(&[("b_get", r#"{"n":1}"#), ("a_get_", r#"{"n":2}"#), ("x.y-z", "{}")]),
    );
    let of = |server: &str, name| log.tool(name).map_definition(|tool| tool.with_server(server));
    let run = run(agent(&model)
        .tool(of("a", "get"))
        .tool(of("b", "get"))
        .tool(of("c", "a_get"))
        .tool(of("c", "x.y-z")))
    .await;
    assert_eq!(offered(&model)[0], ["a_get_", "b_get", "a_get", "x.y-z"]);
    assert_eq!(
        run.calls().iter().map(|call| call.tool()).collect::<Vec<_>>(),
        ["b.get", "a.get", "c.x.y-z"]
    );
}

#[tokio::test]
async fn a_session_carries_history_and_values_and_can_fork() {
    let model = model(&[("note", "{}")]).then_say("left").then_say("right").then_say("further");
    let runtime = runtime(
        agent(&model).tool(tool("note", |mut call| call.set("topic", "cats"))),
        Rules::default(),
    )
    .await;
    let first = go(&runtime).await;
    let left = driver::start(&runtime, runtime.run("main", "a").after(first.id())).await;
    driver::start(&runtime, runtime.run("main", "b").after(first.id())).await;
    let last = driver::start(&runtime, runtime.run("main", "c").after(left.id())).await;

    assert_eq!(texts(model.requests()[3].messages()), ["go", "", "", "done", "b"]);
    assert_eq!(texts(model.requests()[4].messages()), ["go", "", "", "done", "a", "left", "c"]);
    assert_eq!(texts(last.messages()), ["c", "further"]);
    assert_eq!(*last.values().get("topic").unwrap(), json!("cats"));
}

#[tokio::test]
async fn a_session_resumes_with_its_predecessors_history() {
    let model =
        ScriptedModel::new().then_say("hello").then(calls(&[("echo", "{}")])).then_say("done");
    let runtime = runtime(agent(&model).tool(Log::default().tool("echo")), ask("*")).await;
    let first = go(&runtime).await;
    let paused = driver::start(&runtime, runtime.run("main", "more").after(first.id())).await;
    let run = answer(&runtime, &paused.calls()[0], Answer::approve()).await;
    assert_eq!(texts(model.requests()[2].messages()), ["go", "hello", "more", "", ""]);
    assert_eq!(texts(run.messages()), ["more", "", "", "done"]);
}

#[tokio::test]
async fn a_session_is_refused_while_calls_wait_and_to_another_user() {
    let runtime =
        runtime(agent(&model(&[("echo", "{}")])).tool(Log::default().tool("echo")), ask("*")).await;
    let paused = go(&runtime).await;
    assert!(matches!(
        runtime.run("main", "new").after(paused.id()).await,
        Err(RunError::Unfinished(_))
    ));
    let eve = Context::new().with_principal(Principal::new("eve"));
    assert!(matches!(
        runtime.run("main", "new").after(paused.id()).context(eve).await,
        Err(RunError::OtherPrincipal)
    ));
}

#[tokio::test]
async fn a_callers_history_is_paired_by_provider_id() {
    let [a, b] = ["a", "b"].map(|id| ToolCall::new("echo", "{}").with_provider_call_id(id));
    let result = |call, text: &str| Message::Results([ToolResult::new(call, [text.into()])].into());
    let asked = Message::Assistant([Part::Call(a.clone()), Part::Call(b.clone())].into());
    let history =
        [Message::user("hi"), asked, result(&b, "B"), result(&a, "A"), Message::user("and?")];
    let model = ScriptedModel::new().then_say("so");
    let runtime = runtime(agent(&model), Rules::default()).await;

    let run = driver::start(&runtime, runtime.run_with_history("main", history.clone())).await;
    assert_eq!(
        results(&model).iter().map(|result| result.text().into_owned()).collect::<Vec<_>>(),
        ["A", "B"]
    );
    assert_eq!(texts(run.messages()), ["and?", "so"]);
    let broken = runtime.run_with_history("main", history[..3].to_vec()).await.unwrap_err();
    assert_eq!(broken.to_string(), r#"the call "a" of "echo" has no result"#);
}

#[tokio::test]
async fn a_typed_answer_is_checked_and_asked_for_again() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Verdict {
        stars: u8,
    }

    let model = ScriptedModel::new()
        .then_say("Five!")
        .then_say(r#"{"stars":"5"}"#)
        .then_say("```json\n{\"stars\": 5}\n```");
    let run = run(agent(&model).output::<Verdict>()).await;
    assert_eq!(run.output().unwrap().read::<Verdict>().unwrap().stars, 5);
    assert!(shown(&model).contains("it is not JSON") && shown(&model).contains("`/stars`"));
}

#[tokio::test]
async fn limits_fail_the_run_and_name_the_cause() {
    let cases = [
        (Limits::new().with_turns(3), vec![("echo", "{}")], RunFailureKind::TurnLimit, 3),
        (Limits::new().with_tokens(25), vec![("echo", "{}")], RunFailureKind::TokenLimit, 3),
        (Limits::new().with_retries(1), vec![("missing", "{}")], RunFailureKind::RetryLimit, 2),
        (
            Limits::new().with_calls_per_turn(1),
            vec![("echo", "{}"); 2],
            RunFailureKind::CallLimit,
            0,
        ),
    ];
    for (limits, turn, kind, made) in cases {
        let model = ScriptedModel::from_fn(move |_| calls(&turn).with_usage(Usage::new(7, 3)));
        let run = run(agent(&model).tool(Log::default().tool("echo")).limits(limits)).await;
        assert_eq!(
            (run.state(), run.error().unwrap().kind(), run.calls().len()),
            (RunState::Failed, kind, made)
        );
    }
}

#[tokio::test]
async fn a_models_error_fails_the_run_with_its_message() {
    let model = ScriptedModel::new()
        .then_fail(ModelError::new(ModelErrorKind::Authentication, "the key was refused"));
    let run = run(agent(&model)).await;
    assert_eq!(
        (run.error().unwrap().kind(), run.error().unwrap().to_string()),
        (RunFailureKind::Model, "the key was refused".into())
    );
}

#[tokio::test]
async fn opaque_parts_go_back_byte_for_byte() {
    let thought = Part::Opaque(callsign::model::Opaque::new(
        "vendor",
        r#"{"z":1.50,"a":"\u00e9"}"#.parse().unwrap(),
    ));
    let turn = ModelResponse::new([thought, Part::Call(ToolCall::new("echo", "{}"))]);
    let model = ScriptedModel::new().then(turn).then_say("done");
    let runtime = runtime(agent(&model).tool(Log::default().tool("echo")), ask("*")).await;
    answer(&runtime, &go(&runtime).await.calls()[0], Answer::approve()).await;
    assert!(shown(&model).contains(r#"{"z":1.50,"a":"\u00e9"}"#));
}

#[tokio::test]
async fn an_answer_that_was_cut_off_says_so() {
    let cut = |text| {
        ScriptedModel::new().then(
            ModelResponse::from_text(text)
                .with_finish_reason(callsign::model::FinishReason::Length),
        )
    };
    let (partly, empty) = (run(agent(&cut("It is"))).await, run(agent(&cut(""))).await);
    assert_eq!((partly.state(), partly.is_cut_off()), (RunState::Completed, true));
    assert!(empty.error().unwrap().to_string().ends_with("length"));
}
