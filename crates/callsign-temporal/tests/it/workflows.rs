//! What Temporal adds: wake-ups, timers, cancellation, retries and the history.

use std::sync::Arc;
use std::time::Duration;

use callsign::model::ScriptedModel;
use callsign::rules::{Action, Rule, Rules};
use callsign::{
    Answer, CallState, Context, Limits, Output, Run, RunError, RunId, RunState, Runtime, ToolError,
    Wait,
};
use callsign_temporal::Temporal;
use serde_json::{Value, json};
use temporalio_client::{
    Client, ClientOptions, Connection, ConnectionOptions, UntypedWorkflow, Url,
};
use tokio::sync::Notify;

use crate::behaviour::support::{
    Log, agent, ask, async_tool, calls, go, model, on, runtime, states, tool,
};
use crate::driver::{self, connect, working};

/// Runs Temporal's own command line on a run's workflow.
async fn operator(command: &str, run: RunId) -> Value {
    let arguments = format!(
        "workflow {command} --workflow-id {run} --identity operator --output json --address {}",
        driver::address()
    );
    let output =
        tokio::process::Command::new("temporal").args(arguments.split(' ')).output().await.unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_default()
}

/// The workflow's history, once it holds an event of this type.
async fn history_with(event: &str, run: RunId) -> Value {
    loop {
        let history = operator("show", run).await;
        if history.to_string().contains(&format!("EVENT_TYPE_{event}")) {
            return history;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// With `WRITE_HISTORIES=VERSION`, keeps a history for every later release to replay.
async fn keep(name: &str, run: RunId) {
    let Ok(version) = std::env::var("WRITE_HISTORIES") else { return };
    let url: Url = format!("http://{}", driver::address()).parse().unwrap();
    let connection = Connection::connect(ConnectionOptions::new(url).build()).await.unwrap();
    let client = Client::new(connection, ClientOptions::new("default").build()).unwrap();
    // The replayer reads the SDK's JSON, which is not the command line's.
    let history = client
        .get_workflow_handle::<UntypedWorkflow>(run.to_string())
        .fetch_history(Default::default());
    let path = format!("{}/tests/histories/{version}-{name}.json", env!("CARGO_MANIFEST_DIR"));
    std::fs::write(path, history.to_json().await.unwrap()).unwrap();
}

async fn completed(runtime: &Runtime, run: RunId) -> (Run, Value) {
    let history = history_with("WORKFLOW_EXECUTION_COMPLETED", run).await;
    (runtime.ledger().run(run).await.unwrap().unwrap(), history)
}

#[tokio::test]
async fn starts_and_answers_that_only_reached_the_ledger_are_delivered() {
    let log = Log::default();
    let model = ScriptedModel::from_fn(|request| match request.messages().len() {
        1 => calls(&[("write", "{}")]),
        _ => callsign::model::ModelResponse::from_text("done"),
    });
    let runtime = runtime(agent(&model).tool(log.tool("write")), ask("*")).await;
    // The first comes before any relay, and the second after one has saved its cursor.
    for effects in 1..=2 {
        let run = runtime.run("main", "go").record().await.unwrap().id();
        let temporal = connect(&runtime).await;
        let waiting = working(&temporal, temporal.wait(run)).await.unwrap();
        runtime.ledger().answer(&waiting.calls()[0], Answer::approve()).await.unwrap();
        let (run, _) = working(&connect(&runtime).await, completed(&runtime, run)).await;
        assert_eq!((run.state(), log.lines().len()), (RunState::Completed, effects));
    }
}

#[tokio::test]
async fn a_wait_expires_by_a_timer_and_an_answer_cancels_one() {
    let (log, model) = (Log::default(), model(&[("slow", "{}"), ("patient", "{}")]));
    let expiring =
        |tool, seconds| Rule::new(Action::Ask, [tool]).with_expiry(Duration::from_secs(seconds));
    let rules = Rules::new([expiring("slow", 3), expiring("patient", 3600)]);
    let runtime =
        runtime(agent(&model).tool(log.tool("slow")).tool(log.tool("patient")), rules).await;
    let temporal = connect(&runtime).await;
    let run = temporal.start(runtime.run("main", "go")).await.unwrap().id();
    let (run, history) = working(&temporal, async {
        let calls = temporal.wait(run).await.unwrap().calls().to_vec();
        // On a slow machine the first wait may be over before a timer is set for it.
        let long_timer =
            |history: Value| history.to_string().contains(r#""startToFireTimeout":"35"#);
        while !long_timer(operator("show", run).await) {}
        keep("waiting", run).await;
        runtime.ledger().answer(&calls[1], Answer::approve()).await.unwrap();
        completed(&runtime, run).await
    })
    .await;
    assert_eq!(
        (states(&run), log.lines().len()),
        (vec![CallState::Expired, CallState::Completed], 1)
    );
    assert!(history.to_string().contains("TIMER_CANCELED"));
    keep("expired-and-approved", run.id()).await;
}

#[tokio::test]
async fn cancelling_the_workflow_or_the_run_stops_a_running_tool() {
    for through_temporal in [true, false] {
        let started = Arc::new(Notify::new());
        let notify = started.clone();
        let slow = async_tool("slow", move |call| {
            notify.notify_one();
            async move {
                call.context().cancellation().cancelled().await;
                Err::<(), _>(ToolError::cancelled())
            }
        });
        let runtime = runtime(agent(&model(&[("slow", "{}")])).tool(slow), Rules::default()).await;
        let temporal = connect(&runtime).await;
        let run = temporal.start(runtime.run("main", "go")).await.unwrap().id();
        working(&temporal, async {
            started.notified().await;
            if through_temporal {
                operator("cancel", run).await;
                history_with("WORKFLOW_EXECUTION_CANCELED", run).await;
                keep("cancelled", run).await;
            } else {
                runtime.ledger().cancel(run).await.unwrap();
                history_with("WORKFLOW_EXECUTION_COMPLETED", run).await;
            }
        })
        .await;
        let run = temporal.wait(run).await.unwrap();
        assert_eq!((run.state(), states(&run)), (RunState::Cancelled, vec![CallState::Cancelled]));
    }
}

#[tokio::test]
async fn heartbeats_carry_a_tool_past_the_timeout_in_one_attempt() {
    let slow = async_tool("slow", |_| tokio::time::sleep(Duration::from_secs(13)));
    let runtime = runtime(agent(&model(&[("slow", "{}")])).tool(slow), Rules::default()).await;
    let run = go(&runtime).await;
    assert_eq!(states(&run), [CallState::Completed]);
    assert!(!operator("show", run.id()).await.to_string().contains("TIMEOUT_TYPE_HEARTBEAT"));
}

#[tokio::test]
async fn the_history_holds_nothing_of_the_run_but_its_id() {
    let big = tool("big", |call| match call.approval() {
        None => callsign::Reply::from(Wait::approval().with_metadata("why", "private")),
        Some(_) => Output::new("private ".repeat(750_000)).with_metadata("key", "private").into(),
    });
    let runtime =
        runtime(agent(&model(&[("big", r#"{"a":"private"}"#)])).tool(big), Rules::default()).await;
    let temporal = connect(&runtime).await;
    let refused = temporal
        .start(runtime.run("main", "go").context(Context::new().with_secret("crm", "private")))
        .await;
    assert!(matches!(refused, Err(RunError::Invalid(_))));

    let request =
        runtime.run("main", "private").context(Context::new().with_value("region", "private"));
    let run = temporal.start(request).await.unwrap().id();
    let (run, history) = working(&temporal, async {
        runtime
            .ledger()
            .answer(&temporal.wait(run).await.unwrap().calls()[0], Answer::approve())
            .await
            .unwrap();
        completed(&runtime, run).await
    })
    .await;
    assert_eq!(run.calls()[0].output().unwrap().text().len(), 6_000_000);
    let text = history.to_string();
    // The word as it is, and in base 64 at each offset.
    assert!(["private", "cHJpdmF0", "cml2YXRl", "aXZhdG"].iter().all(|word| !text.contains(word)));
    assert!(text.len() < 100_000);
}

#[tokio::test]
async fn a_long_run_starts_a_new_history() {
    let (log, mut model) = (Log::default(), ScriptedModel::new());
    for turn in 0..55 {
        model = model.then(calls(&[("write", &json!({ "n": turn }).to_string())]));
    }
    let agent = agent(&model.then_say("done"))
        .tool(log.tool("write"))
        .limits(Limits::new().with_turns(100));
    let run = go(&runtime(agent, Rules::default()).await).await;
    assert_eq!((run.state(), log.lines().len()), (RunState::Completed, 55));
    assert!(operator("show", run.id()).await.to_string().contains("continuedExecutionRunId"));
}

#[tokio::test]
async fn a_step_that_a_worker_cannot_do_waits_for_one_that_can() {
    let (ledger, log) = (driver::ledger().await, Log::default());
    let able =
        on(&ledger, agent(&model(&[("write", "{}")])).tool(log.tool("write"))).build().unwrap();
    let unable = Runtime::builder(able.owner()).ledger(ledger).build().unwrap();
    let temporal = connect(&able).await;
    let run = temporal.start(able.run("main", "go")).await.unwrap().id();
    working(&connect(&unable).await, async {
        while !operator("describe", run).await.to_string().contains("there is no agent named") {}
    })
    .await;
    assert_eq!(working(&temporal, temporal.wait(run)).await.unwrap().state(), RunState::Completed);
    assert_eq!(log.lines().len(), 1);
}

#[tokio::test]
async fn a_wrong_address_or_namespace_is_named() {
    let runtime = Runtime::builder("test").build().unwrap();
    let error = Temporal::builder("ftp://127.0.0.1").connect(&runtime).await.unwrap_err();
    assert!(error.to_string().contains("HOST:PORT"), "{error}");
    let temporal =
        Temporal::builder(driver::address()).namespace("nowhere").connect(&runtime).await.unwrap();
    let error = temporal.work(std::future::pending()).await.unwrap_err();
    assert!(error.to_string().contains("nowhere"), "{error}");
}
