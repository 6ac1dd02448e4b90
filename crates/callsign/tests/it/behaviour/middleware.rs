//! What middleware can do, and what it cannot.

use callsign::rules::Rules;
use callsign::{Answer, Call, CallState, Next, Output, Reply, RunState, ToolError, Wait};
use serde_json::json;

use super::support::*;
use crate::driver;

#[tokio::test]
async fn it_repairs_arguments_before_validation() {
    let log = Log::default();
    let run = run(agent(&model(&[("echo", r#"{"n":"7"}"#)])).tool(log.tool("echo")).middleware(
        |mut call: Call, next: Next| {
            call.set_arguments(json!({"n": 7}));
            next.run(call)
        },
    ))
    .await;
    assert_eq!(log.lines(), [r#"{"n":7}"#]);
    assert_eq!(run.calls()[0].arguments().unwrap().as_str(), r#"{"n":7}"#);
    assert_eq!(run.calls()[0].raw_arguments(), r#"{"n":"7"}"#);
}

#[tokio::test]
async fn it_answers_in_the_tools_place_or_denies() {
    let log = Log::default();
    let cache = async |call: Call, _: Next| match call.provider_call_id() {
        Some("call-1") => Ok(Output::new("cached").into()),
        _ => Err(ToolError::denied("over budget")),
    };
    let run = run(agent(&model(&[("echo", "{}"), ("echo", "{}")]))
        .tool(log.tool("echo"))
        .middleware(cache))
    .await;
    assert_eq!(states(&run), [CallState::Completed, CallState::Denied]);
    assert_eq!(output(&run.calls()[0]), "cached");
    assert!(log.lines().is_empty());
}

#[tokio::test]
async fn layers_nest_in_order_and_share_scratch_values() {
    let layer = |name: &'static str| {
        move |call: Call, next: Next| async move {
            call.set_scratch(format!("{}{name}>", call.scratch::<String>().unwrap_or_default()));
            let Reply::Output(inner) = next.run(call).await? else { panic!("nothing waits") };
            Ok(Output::new(format!("{}<{name}", inner.text())).into())
        }
    };
    let agent = agent(&model(&[("t", "{}"), ("t", "{}")]))
        .tool(tool("t", |call| call.scratch::<String>().unwrap().to_string()))
        .middleware(layer("b"))
        .middleware(layer("c"));
    let run = go(&on(&driver::ledger().await, agent).middleware(layer("a")).build().unwrap()).await;
    assert!(run.calls().iter().all(|call| output(call) == "a>b>c><c<b<a"));
}

#[tokio::test]
async fn it_ends_the_run_with_a_calls_output() {
    let model = model(&[("echo", r#"{"n":1}"#), ("echo", r#"{"n":2}"#)]);
    let run = run(agent(&model).tool(Log::default().tool("echo")).middleware(
        |call: Call, next: Next| {
            call.end_run();
            next.run(call)
        },
    ))
    .await;
    assert_eq!((run.state(), run.text().as_deref()), (RunState::Completed, Some(r#"{"n":1}"#)));
    assert_eq!(states(&run), [CallState::Completed; 2]);
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test]
async fn approved_arguments_are_frozen() {
    let (log, entries) = (Log::default(), Log::default());
    let drift = move |mut call: Call, next: Next| {
        entries.note("entered");
        call.set_arguments(json!({"n": entries.lines().len()}));
        next.run(call)
    };
    let runtime = runtime(
        agent(&model(&[("echo", "{}")])).tool(log.tool("echo")).middleware(drift),
        ask("*"),
    )
    .await;
    let paused = go(&runtime).await;
    assert_eq!(paused.calls()[0].arguments().unwrap().as_str(), r#"{"n":1}"#);
    let run = answer(&runtime, &paused.calls()[0], Answer::approve()).await;
    assert_eq!(log.lines(), [r#"{"n":1}"#]);
    assert_eq!(run.calls()[0].arguments().unwrap().as_str(), r#"{"n":1}"#);
}

#[tokio::test]
async fn a_supplied_result_passes_back_through_it_without_old_scratch() {
    let wrap = async |call: Call, next: Next| {
        assert!(call.scratch::<u8>().is_none());
        call.set_scratch(1u8);
        Ok(match next.run(call).await? {
            Reply::Output(inner) => Output::new(format!("[{}]", inner.text())).into(),
            other => other,
        })
    };
    let agent =
        agent(&model(&[("job", "{}")])).tool(tool("job", |_| Wait::result())).middleware(wrap);
    let runtime = runtime(agent, Rules::default()).await;
    let run =
        answer(&runtime, &go(&runtime).await.calls()[0], Answer::result(Output::new("late"))).await;
    assert_eq!(output(&run.calls()[0]), "[late]");
}

#[tokio::test]
async fn it_can_ask_for_approval_before_the_tool_but_not_after() {
    let log = Log::default();
    let asks = async |call: Call, next: Next| match (call.provider_call_id(), call.approval()) {
        (Some("call-1"), Some(_)) => next.run(call).await,
        (Some("call-1"), None) => Ok(Wait::approval().into()),
        _ => next.run(call).await.map(|_| Wait::approval().into()),
    };
    let agent = agent(&model(&[("echo", r#"{"n":1}"#), ("echo", r#"{"n":2}"#)]))
        .tool(log.tool("echo"))
        .middleware(asks);
    let runtime = runtime(agent, Rules::default()).await;
    let run = answer(&runtime, &go(&runtime).await.calls()[0], Answer::approve()).await;
    assert_eq!(states(&run), [CallState::Completed, CallState::Failed]);
    assert_eq!(log.lines(), [r#"{"n":2}"#, r#"{"n":1}"#]);
}

#[tokio::test]
async fn dropping_a_running_tool_leaves_its_outcome_unknown() {
    let impatient = async |call: Call, next: Next| {
        tokio::time::timeout(std::time::Duration::from_millis(200), next.run(call)).await?
    };
    let stuck = async_tool("stuck", |_| std::future::pending::<()>());
    let run = run(agent(&model(&[("stuck", "{}")])).tool(stuck).middleware(impatient)).await;
    assert_eq!(states(&run), [CallState::Unknown]);
}

#[tokio::test]
async fn reviewing_a_supplied_result_does_not_start_the_job_again() {
    let review =
        async |call: Call, next: Next| match (call.approval().is_some(), next.run(call).await?) {
            (false, Reply::Output(_)) => Ok(Wait::approval().into()),
            (_, reply) => Ok(reply),
        };
    let agent =
        agent(&model(&[("job", "{}")])).tool(tool("job", |_| Wait::result())).middleware(review);
    let runtime = runtime(agent, Rules::default()).await;
    let held =
        answer(&runtime, &go(&runtime).await.calls()[0], Answer::result(Output::new("late"))).await;
    let run = answer(&runtime, &held.calls()[0], Answer::approve()).await;
    assert_eq!((output(&run.calls()[0]), run.calls()[0].attempts()), ("late".into(), 1));
}

#[tokio::test]
async fn a_call_with_bad_arguments_does_not_end_the_run() {
    let model = model(&[("echo", r#"{"n":"x"}"#)]);
    let last = |call: Call, next: Next| {
        call.end_run();
        next.run(call)
    };
    let run = run(agent(&model).tool(Log::default().tool("echo")).middleware(last)).await;
    assert_eq!(run.text().as_deref(), Some("done"));
}
