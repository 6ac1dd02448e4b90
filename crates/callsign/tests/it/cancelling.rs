//! Cancellation, deadlines, shutdown, and the bound on parallel calls. Tokio's clock is paused, so
//! nothing here depends on speed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use callsign::rules::Rules;
use callsign::{
    Answer, AnyTool, CallState, Cancellation, Context, Limits, RunError, RunEvent, RunFailureKind,
    RunId, RunState, RunStream, Runtime, ToolError,
};
use tokio::time::sleep;

use crate::behaviour::support::*;

const HOUR: Duration = Duration::from_secs(3600);

fn slow(log: &Log) -> AnyTool {
    let log = log.clone();
    async_tool("slow", move |_| {
        let log = log.clone();
        async move {
            sleep(HOUR).await;
            log.note("effect");
        }
    })
}

fn polite() -> AnyTool {
    async_tool("polite", async |call| {
        call.context().cancellation().cancelled().await;
        Err::<(), _>(ToolError::cancelled())
    })
}

async fn one_at_a_time(log: &Log) -> Runtime {
    let agent = agent(&model(&[("slow", "{}"), ("slow", "{}")])).tool(slow(log));
    runtime(agent.limits(Limits::new().with_parallel_calls(1)), Rules::default()).await
}

async fn until_running(stream: &mut RunStream) -> RunId {
    loop {
        if let RunEvent::Call(call) = stream.next().await.unwrap()
            && call.state() == CallState::Running
        {
            return call.run_id();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_a_run_lets_started_calls_finish_and_cancels_the_rest() {
    let log = Log::default();
    let runtime = one_at_a_time(&log).await;
    let id = until_running(&mut runtime.run("main", "go").stream()).await;
    sleep(3 * HOUR).await;
    let run = runtime.ledger().run(id).await.unwrap().unwrap();
    assert_eq!(
        (run.state(), states(&run)),
        (RunState::Cancelled, vec![CallState::Completed, CallState::Cancelled])
    );
    assert_eq!(log.lines().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_from_elsewhere_reaches_running_tools_and_drops_deaf_ones() {
    let agent = agent(&model(&[("polite", "{}"), ("slow", "{}")]))
        .tool(polite())
        .tool(slow(&Log::default()));
    let runtime = runtime(agent, Rules::default()).await;
    let mut stream = runtime.run("main", "go").stream();
    until_running(&mut stream).await;
    runtime.ledger().cancel(until_running(&mut stream).await).await.unwrap();
    let run = stream.finish().await.unwrap();
    assert_eq!(
        (run.state(), states(&run)),
        (RunState::Cancelled, vec![CallState::Cancelled, CallState::Unknown])
    );
}

#[tokio::test(start_paused = true)]
async fn the_contexts_cancellation_reaches_a_sub_agents_tool() {
    let helper = callsign::Agent::builder("helper", model(&[("polite", "{}")]))
        .tool(polite())
        .build()
        .unwrap();
    let runtime = runtime(
        agent(&model(&[("helper", r#"{"input":"x"}"#)])).tool(helper.as_tool()),
        Rules::default(),
    )
    .await;
    let cancellation = Cancellation::new();
    let mut stream = runtime
        .run("main", "go")
        .context(Context::new().with_cancellation(cancellation.clone()))
        .stream();
    until_running(&mut stream).await;
    until_running(&mut stream).await;
    cancellation.cancel();
    let run = stream.finish().await.unwrap();
    assert_eq!((run.state(), states(&run)), (RunState::Cancelled, vec![CallState::Cancelled; 2]));
}

#[tokio::test(start_paused = true)]
async fn the_time_limit_fails_the_run() {
    let agent =
        agent(&model(&[("polite", "{}")])).tool(polite()).limits(Limits::new().with_time(HOUR));
    let run = run(agent).await;
    assert_eq!(
        (run.error().unwrap().kind(), states(&run)),
        (RunFailureKind::TimeLimit, vec![CallState::Cancelled])
    );
}

#[tokio::test(start_paused = true)]
async fn shutdown_finishes_running_calls_and_leaves_the_run_resumable() {
    let log = Log::default();
    let first = one_at_a_time(&log).await;
    let mut stream = first.run("main", "go").stream();
    let id = until_running(&mut stream).await;
    first.shutdown().await;
    assert!(matches!(stream.finish().await, Err(RunError::Interrupted)));
    assert_eq!(
        states(&first.ledger().run(id).await.unwrap().unwrap()),
        [CallState::Completed, CallState::Requested]
    );

    let second = on(
        first.ledger(),
        agent(&callsign::model::ScriptedModel::new().then_say("done")).tool(slow(&log)),
    );
    assert_eq!(second.build().unwrap().resume(id).await.unwrap().state(), RunState::Completed);
    assert_eq!(log.lines().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_live_driver_notices_a_verdict_and_keeps_other_drivers_out() {
    let log = Log::default();
    let agent =
        agent(&model(&[("echo", "{}"), ("slow", "{}")])).tool(log.tool("echo")).tool(slow(&log));
    let runtime = runtime(agent, ask("echo")).await;
    let mut stream = runtime.run("main", "go").stream();
    let id = until_running(&mut stream).await;
    let waiting = runtime.ledger().run(id).await.unwrap().unwrap();
    runtime.ledger().answer(&waiting.calls()[0], Answer::approve()).await.unwrap();
    assert!(matches!(runtime.resume(id).await, Err(RunError::Busy(_))));
    assert_eq!(stream.finish().await.unwrap().state(), RunState::Completed);
    assert_eq!(log.lines(), ["{}", "effect"]);
}

#[tokio::test(start_paused = true)]
async fn parallel_calls_keep_to_their_bound() {
    let counts = Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]);
    let shared = counts.clone();
    let busy = async_tool("busy", move |_| {
        let counts = shared.clone();
        async move {
            counts[1].fetch_max(counts[0].fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            sleep(Duration::from_secs(1)).await;
            counts[0].fetch_sub(1, Ordering::SeqCst)
        }
    });
    let run = run(agent(&model(&[("busy", "{}"); 10]))
        .tool(busy)
        .limits(Limits::new().with_parallel_calls(3)))
    .await;
    assert_eq!(
        (counts[1].load(Ordering::SeqCst), states(&run)),
        (3, vec![CallState::Completed; 10])
    );
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_does_not_undo_a_cancellation() {
    let runtime = one_at_a_time(&Log::default()).await;
    let id = until_running(&mut runtime.run("main", "go").stream()).await;
    runtime.shutdown().await;
    assert_eq!(runtime.ledger().run(id).await.unwrap().unwrap().state(), RunState::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_nobody_reads_does_not_hold_up_a_shutdown() {
    let runtime = Runtime::builder("test").tool(tool("t", |_| ())).build().unwrap();
    let _unread = runtime.submit(vec![callsign::model::ToolCall::new("t", ""); 300]).stream();
    sleep(HOUR).await;
    assert!(tokio::time::timeout(HOUR, runtime.shutdown()).await.is_ok());
}
