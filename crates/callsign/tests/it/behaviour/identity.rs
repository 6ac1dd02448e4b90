//! The call knows itself, on every path.

use callsign::model::{ModelResponse, ScriptedModel, ToolCall};
use callsign::rules::Rules;
use callsign::{Answer, AnyTool, Call, Next};

use super::support::*;
use crate::driver;

fn identity(call: &Call) -> String {
    let original = call.original();
    format!(
        "{} {} {} {} {}",
        call.id(),
        call.run_id(),
        call.provider_call_id().unwrap(),
        original.name(),
        original.raw_arguments()
    )
}

fn lookup() -> AnyTool {
    tool("lookup", |call| identity(&call))
}

fn expected(run: &callsign::Run, place: usize) -> String {
    format!(r#"{} {} call-{} lookup {{"q": "x"}}"#, run.calls()[place].id(), run.id(), place + 1)
}

const LOOKUP: (&str, &str) = ("lookup", r#"{"q": "x"}"#);

#[tokio::test]
async fn a_plain_call_sees_both_ids_and_the_original() {
    let run = run(agent(&model(&[LOOKUP])).tool(lookup())).await;
    assert_eq!(output(&run.calls()[0]), expected(&run, 0));
    assert_eq!(run.calls()[0].arguments().unwrap().as_str(), r#"{"q":"x"}"#);
}

#[tokio::test]
async fn middleware_sees_what_the_tool_sees() {
    let (log, model) = (Log::default(), model(&[LOOKUP]));
    let noted = log.clone();
    let run = run(agent(&model).tool(lookup()).middleware(move |call: Call, next: Next| {
        noted.note(identity(&call));
        next.run(call)
    }))
    .await;
    assert_eq!(log.lines(), [expected(&run, 0)]);
    assert_eq!(output(&run.calls()[0]), expected(&run, 0));
}

#[tokio::test]
async fn identical_parallel_calls_stay_distinct() {
    let run = run(agent(&model(&[LOOKUP, LOOKUP])).tool(lookup())).await;
    assert_ne!(run.calls()[0].id(), run.calls()[1].id());
    assert_eq!(
        [output(&run.calls()[0]), output(&run.calls()[1])],
        [expected(&run, 0), expected(&run, 1)]
    );
}

#[tokio::test]
async fn ids_survive_an_approval_and_a_restart() {
    let (ledger, model) = (driver::ledger().await, model(&[LOOKUP]));
    let process = || on(&ledger, agent(&model).tool(lookup())).rules(ask("*")).build().unwrap();
    let paused = go(&process()).await;
    let run = answer(&process(), &paused.calls()[0], Answer::approve()).await;
    assert_eq!(output(&run.calls()[0]), expected(&paused, 0));
}

#[tokio::test]
async fn empty_missing_and_repeated_provider_ids_are_only_data() {
    let ids = [Some(""), None, Some("same"), Some("same")];
    let turn = ids.iter().enumerate().map(|(n, id)| {
        id.iter()
            .fold(ToolCall::new("echo", format!(r#"{{"n":{n}}}"#)), ToolCall::with_provider_call_id)
    });
    let model = ScriptedModel::new().then(ModelResponse::from_calls(turn)).then_say("done");
    let run =
        go(&runtime(agent(&model).tool(Log::default().tool("echo")), Rules::default()).await).await;
    assert_eq!(run.calls().iter().map(|call| call.provider_call_id()).collect::<Vec<_>>(), ids);
    for (n, result) in results(&model).iter().enumerate() {
        assert_eq!(
            (result.provider_call_id(), &*result.text()),
            (ids[n], &*format!(r#"{{"n":{n}}}"#))
        );
    }
}
