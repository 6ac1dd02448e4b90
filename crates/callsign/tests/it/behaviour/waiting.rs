//! Approvals and deferred results.

use std::time::Duration;

use callsign::ledger::{AnswerError, CallQuery};
use callsign::rules::{Action, Rule, Rules};
use callsign::{
    Answer, AnyTool, CallState, Context, Decision, Json, Output, Reply, RunError, RunState,
    Runtime, Wait, WaitKind,
};
use serde_json::json;

use super::support::*;
use crate::driver;

const TWO: [(&str, &str); 2] = [("echo", r#"{"n":1}"#), ("echo", r#"{"n":2}"#)];

#[tokio::test]
async fn a_run_lists_its_waits_by_kind_with_metadata_only_where_given() {
    let agent =
        agent(&model(&[("guarded", "{}"), ("plain", "{}"), ("job", "{}"), ("client", "{}")]))
            .tool(tool("guarded", |_| ()))
            .tool(tool("plain", |_| Wait::approval()))
            .tool(tool("job", |_| Wait::result().with_metadata("task_id", "t-1")))
            .tool(AnyTool::deferred(definition("client")));
    let rules =
        Rules::new([Rule::new(Action::Ask, ["guarded"]).with_metadata("reason", "protected")]);
    let run = go(&runtime(agent, rules).await).await;

    assert_eq!(run.state(), RunState::Waiting);
    assert_eq!(run.approvals().map(|call| call.tool()).collect::<Vec<_>>(), ["guarded", "plain"]);
    assert_eq!(run.deferred().map(|call| call.tool()).collect::<Vec<_>>(), ["job", "client"]);
    let id = |place: usize| run.calls()[place].id().to_string();
    assert_eq!(
        json!(run.waiting_metadata()),
        json!({id(0): {"reason": "protected"}, id(2): {"task_id": "t-1"}})
    );
}

#[tokio::test]
async fn a_tool_asks_with_a_cost_sees_the_verdict_and_may_still_defer() {
    struct Price(i64);

    let order = tool("order", |call| -> Reply {
        let Some(approval) = call.approval() else {
            let cost = call.arguments().read::<serde_json::Value>().unwrap()["n"].as_i64().unwrap();
            return Wait::approval()
                .with_metadata("cost", cost * call.context().dependency::<Price>().unwrap().0)
                .into();
        };
        let asked = Json::from(approval.wait().unwrap().metadata().unwrap().clone());
        let seen = format!(
            "{} {} {asked} {}",
            call.attempt(),
            approval.by().unwrap(),
            approval.metadata().get("po").unwrap()
        );
        Wait::result().with_metadata("seen", seen).into()
    });
    let runtime =
        on(&driver::ledger().await, agent(&model(&[("order", r#"{"n":3}"#)])).tool(order));
    let runtime = runtime.context(Context::new().with_dependency(Price(5))).build().unwrap();
    let asked = go(&runtime).await.calls()[0].clone();
    let approval = Answer::approve().by("ada").with_metadata("po", 7);
    let deferred = answer(&runtime, &asked, approval.clone()).await.calls()[0].clone();
    assert_eq!(
        *deferred.waiting().unwrap().metadata().unwrap().get("seen").unwrap(),
        json!(r#"2 ada {"cost":15} 7"#)
    );

    // The approval, sent again, answers nothing.
    assert_eq!(
        runtime.ledger().answer(&asked, approval).await.unwrap().state(),
        CallState::Waiting
    );
    assert_eq!(
        answer(&runtime, &deferred, Answer::result(Output::new("ok"))).await.state(),
        RunState::Completed
    );
}

#[tokio::test]
async fn an_approval_sent_again_never_answers_a_new_question() {
    let runtime = runtime(
        agent(&model(&[("twice", "{}")])).tool(tool("twice", |_| Wait::approval())),
        Rules::default(),
    )
    .await;
    let first = go(&runtime).await.calls()[0].clone();
    let second = answer(&runtime, &first, Answer::approve()).await.calls()[0].clone();
    let after = runtime.ledger().answer(&first, Answer::approve()).await.unwrap();
    assert_ne!(first.waiting().unwrap().id(), second.waiting().unwrap().id());
    assert_eq!(after.waiting().unwrap().id(), second.waiting().unwrap().id());
}

#[tokio::test]
async fn verdicts_reach_their_own_calls_in_any_order_and_siblings_do_not_run_again() {
    let (log, model) = (Log::default(), model(&[TWO[0], TWO[1], ("free", "{}")]));
    let runtime =
        runtime(agent(&model).tool(log.tool("echo")).tool(log.tool("free")), ask("echo")).await;
    let paused = go(&runtime).await;
    let partly = answer(&runtime, &paused.calls()[1], Answer::approve()).await;
    assert_eq!(states(&partly), [CallState::Waiting, CallState::Completed, CallState::Completed]);

    let run =
        answer(&runtime, &paused.calls()[0], Answer::deny().with_reason("too risky").by("ada"))
            .await;
    assert_eq!(log.lines(), ["{}", r#"{"n":2}"#]);
    assert_eq!(
        (run.calls()[0].state(), run.calls()[0].verdict().unwrap().by()),
        (CallState::Denied, Some("ada"))
    );
    let told = results(&model);
    assert_eq!((&*told[0].text(), told[0].is_error()), ("The call was denied: too risky", false));
    assert_eq!(
        told.iter().map(|result| result.provider_call_id().unwrap()).collect::<Vec<_>>(),
        ["call-1", "call-2", "call-3"]
    );
}

#[tokio::test]
async fn the_same_verdict_again_does_nothing_and_another_is_a_conflict() {
    let log = Log::default();
    let runtime = runtime(agent(&model(&TWO[..1])).tool(log.tool("echo")), ask("*")).await;
    let (ledger, call) = (runtime.ledger(), go(&runtime).await.calls()[0].clone());
    assert!(matches!(
        ledger.answer(&call, Answer::result(Output::new("x"))).await,
        Err(AnswerError::WrongKind(WaitKind::Approval))
    ));

    let (first, second) = tokio::join!(
        ledger.answer(&call, Answer::approve()),
        ledger.answer(call.id(), Answer::approve())
    );
    assert_eq!([first.unwrap().answers().count(), second.unwrap().answers().count()], [1, 1]);
    for other in [Answer::deny(), Answer::approve_edited(json!({"n": 9}))] {
        assert!(matches!(
            ledger.answer(&call, other).await,
            Err(AnswerError::Conflict(Decision::Approved))
        ));
    }
    driver::resume(&runtime, call.run_id()).await;
    driver::resume(&runtime, call.run_id()).await;
    assert_eq!(log.lines(), [r#"{"n":1}"#]);
    let made_up = "call_00000000000000000000000000".parse::<callsign::CallId>().unwrap();
    assert!(matches!(
        ledger.answer(made_up, Answer::approve()).await,
        Err(AnswerError::UnknownCall(_))
    ));
}

#[tokio::test]
async fn edits_are_validated_and_meet_the_rules_again() {
    let log = Log::default();
    let rules = Rules::new([
        Rule::new(Action::Deny, ["*"]).when("args.n > 100").unwrap(),
        Rule::new(Action::Ask, ["*"]),
    ]);
    let runtime = runtime(agent(&model(&TWO)).tool(log.tool("echo")), rules).await;
    let paused = go(&runtime).await;
    for bad in [r#"{"n":"many"}"#, r#"{"n":1,"n":2}"#, "[]", "null"] {
        let refused = runtime
            .ledger()
            .answer(&paused.calls()[0], Answer::approve_edited(bad.parse::<Json>().unwrap()))
            .await;
        assert!(matches!(refused, Err(AnswerError::Invalid(_))), "{bad}");
    }
    answer(&runtime, &paused.calls()[0], Answer::approve_edited(json!({"n": 50}))).await;
    let run = answer(&runtime, &paused.calls()[1], Answer::approve_edited(json!({"n": 500}))).await;
    assert_eq!(states(&run), [CallState::Completed, CallState::Denied]);
    assert_eq!(log.lines(), [r#"{"n":50}"#]);
}

#[tokio::test]
async fn a_job_finds_its_call_by_metadata_and_supplies_a_result_or_an_error() {
    let model = model(&[("job", r#"{"n":1}"#), ("job", r#"{"n":2}"#)]);
    let job = tool("job", |call| Wait::result().with_metadata("task_id", call.provider_call_id()));
    let runtime = runtime(agent(&model).tool(job), Rules::default()).await;
    go(&runtime).await;
    let find = async |task| {
        runtime.ledger().calls(CallQuery::new().metadata("task_id", task)).await.unwrap().remove(0)
    };

    answer(&runtime, &find("call-2").await, Answer::error(Output::new("out of paper"))).await;
    let run = answer(
        &runtime,
        &find("call-1").await,
        Answer::result(Output::new("printed").with_metadata("pages", 3)),
    )
    .await;
    assert_eq!(states(&run), [CallState::Completed, CallState::Failed]);
    assert_eq!(*run.calls()[0].output().unwrap().metadata().get("pages").unwrap(), json!(3));
    assert_eq!(find("call-1").await.state(), CallState::Completed);
    assert!(!shown(&model).contains("pages") && shown(&model).contains("out of paper"));
}

#[tokio::test]
async fn a_result_that_comes_before_its_deferral_is_kept() {
    let ledger = driver::ledger().await;
    let jobs = ledger.clone();
    let quick = async_tool("quick", move |call| {
        let ledger = jobs.clone();
        async move {
            ledger
                .answer(call.id(), Answer::result(Output::new("early")))
                .await
                .map(|_| Wait::result())
        }
    });
    let run =
        go(&on(&ledger, agent(&model(&[("quick", "{}")])).tool(quick)).build().unwrap()).await;
    assert_eq!((run.state(), output(&run.calls()[0])), (RunState::Completed, "early".into()));
}

#[tokio::test]
async fn a_wait_expires_and_a_late_approval_runs_nothing() {
    let (log, model) = (Log::default(), model(&TWO[..1]));
    let rules = Rules::new([Rule::new(Action::Ask, ["*"]).with_expiry(Duration::from_millis(30))]);
    let runtime = runtime(agent(&model).tool(log.tool("echo")), rules).await;
    let call = go(&runtime).await.calls()[0].clone();
    tokio::time::sleep(Duration::from_millis(40)).await;

    let late = runtime.ledger().answer(call.id(), Answer::approve()).await;
    assert!(matches!(late, Err(AnswerError::NotWaiting(CallState::Expired))));
    assert_eq!(driver::resume(&runtime, call.run_id()).await.state(), RunState::Completed);
    assert!(log.lines().is_empty() && results(&model)[0].text().contains("expired"));
}

#[tokio::test]
async fn approval_is_asked_again_if_the_tool_changed_meanwhile() {
    let (ledger, log, model) = (driver::ledger().await, Log::default(), model(&TWO[..1]));
    let process = |description: &str| {
        let echo = log.tool("echo").map_definition(|old| {
            callsign::ToolDefinition::new("echo", description, old.input_schema().clone())
        });
        on(&ledger, agent(&model).tool(echo)).rules(ask("*")).build().unwrap()
    };
    let paused = go(&process("Echoes.")).await;
    let again = answer(&process("Launches rockets."), &paused.calls()[0], Answer::approve()).await;
    assert_eq!(
        again.calls()[0].waiting().unwrap().definition().unwrap().description(),
        "Launches rockets."
    );
    assert!(log.lines().is_empty());
    answer(&process("Launches rockets."), &again.calls()[0], Answer::approve()).await;
    assert_eq!(log.lines().len(), 1);
}

#[tokio::test]
async fn cancelling_a_paused_run_closes_its_calls_and_leaves_a_whole_history() {
    let (log, model) = (Log::default(), model(&TWO));
    let runtime = runtime(agent(&model).tool(log.tool("echo")), ask("*")).await;
    let paused = go(&runtime).await;
    runtime.ledger().cancel(paused.id()).await.unwrap();
    let run = driver::resume(&runtime, paused.id()).await;
    assert_eq!((run.state(), states(&run)), (RunState::Cancelled, vec![CallState::Cancelled; 2]));

    driver::start(&runtime, runtime.run("main", "never mind").after(run.id())).await;
    assert_eq!(results(&model).len(), 2);
    assert!(log.lines().is_empty());
}

#[tokio::test]
async fn only_its_owner_resumes_a_run() {
    let runtime = runtime(agent(&model(&TWO)).tool(Log::default().tool("echo")), ask("*")).await;
    let other = Runtime::builder("other").ledger(runtime.ledger().clone()).build().unwrap();
    assert!(
        matches!(other.resume(go(&runtime).await.id()).await, Err(RunError::OtherOwner(owner)) if owner == "test")
    );
}
