use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use callsign::ledger::CallQuery;
use callsign::model::{ModelError, ModelErrorKind, ScriptedModel};
use callsign::{Agent, Answer, AnyTool, CallState, Cancellation, Runtime, Tool, tool_fn};
use callsign_retrieval::{Evaluations, Measure};
use serde_json::{Map, Value};

use crate::support::{echo, evaluator, found};

const QUESTIONS: &str = "1\ta\n2\tb\n3\tc";
const JUDGEMENTS: &str = "1 0 a 1\n2 0 b 1\n3 0 c 1";

#[tokio::test]
async fn an_interrupted_evaluation_asks_only_what_is_left_and_a_finished_one_starts_afresh() {
    let (calls, third, released) =
        (Arc::new(AtomicUsize::new(0)), Cancellation::new(), Cancellation::new());
    let shared = (calls.clone(), third.clone(), released.clone());
    let search =
        tool_fn("search", "Holds its third call.", move |_, arguments: Map<String, Value>| {
            let (calls, third, released) = shared.clone();
            async move {
                if calls.fetch_add(1, Ordering::SeqCst) == 2 {
                    third.cancel();
                    released.cancelled().await;
                }
                found(arguments["query"].as_str().unwrap())
            }
        });
    let runtime = Runtime::builder("test").tool(search).build().unwrap();
    let evaluator = evaluator(QUESTIONS, JUDGEMENTS).with_concurrency(1);
    tokio::select! {
        ended = evaluator.tool(&runtime, "search") => panic!("{ended:?}"),
        () = third.cancelled() => released.cancel(),
    }
    assert_eq!(Evaluations::new(runtime.ledger()).list().await.unwrap(), []);

    let evaluation = evaluator.tool(&runtime, "search").await.unwrap();
    assert_eq!(evaluation.scores().get(Measure::Ndcg), 1.0);
    // The third question is asked again only if its run was cancelled before its call ended.
    assert!(matches!(calls.swap(0, Ordering::SeqCst), 3 | 4));
    // It can be spawned.
    let afresh = tokio::spawn(async move { evaluator.tool(&runtime, "search").await })
        .await
        .unwrap()
        .unwrap();
    assert_ne!(afresh.id(), evaluation.id());
    assert_eq!(calls.load(Ordering::SeqCst), 3);
}

#[tokio::test]
async fn a_tool_in_the_client_is_scored_once_its_calls_are_answered() {
    let runtime = Runtime::builder("test")
        .tool(AnyTool::deferred(echo().definition().clone()))
        .build()
        .unwrap();
    let evaluator = evaluator(QUESTIONS, JUDGEMENTS);
    let waiting = evaluator.tool(&runtime, "search").await.unwrap();
    assert_eq!((waiting.unfinished(), waiting.scores().get(Measure::Ndcg)), (3, 0.0));

    for call in runtime.ledger().calls(CallQuery::new().state(CallState::Waiting)).await.unwrap() {
        let arguments: Value = call.arguments().unwrap().read().unwrap();
        runtime
            .ledger()
            .answer(&call, Answer::result(found(arguments["query"].as_str().unwrap())))
            .await
            .unwrap();
    }
    let answered = evaluator.tool(&runtime, "search").await.unwrap();
    assert_eq!(
        (answered.id(), answered.unfinished(), answered.scores().get(Measure::Ndcg)),
        (waiting.id(), 0, 1.0)
    );

    let again = evaluator.tool(&runtime, "search").await.unwrap();
    assert_ne!(
        evaluator.with_restart(true).tool(&runtime, "search").await.unwrap().id(),
        again.id()
    );
}

#[tokio::test]
async fn a_question_that_the_model_failed_on_is_asked_again() {
    let model = ScriptedModel::new()
        .then_say("No need to search.")
        .then_fail(ModelError::new(ModelErrorKind::BadResponse, "out of order"))
        .then_call("1", "search", r#"{"query":"b"}"#)
        .then_say("Found.");
    let agent = Agent::builder("support", model).tool(echo()).build().unwrap();
    let runtime = Runtime::builder("test").agent(agent).build().unwrap();
    let evaluator = evaluator("1\ta\n2\tb", JUDGEMENTS).with_concurrency(1);

    let first = evaluator.agent(&runtime, "support").await.unwrap();
    assert_eq!(first.unfinished(), 1);
    assert!(first.questions()[1].problem().unwrap().contains("out of order"));
    let second = evaluator.agent(&runtime, "support").await.unwrap();
    assert_eq!((second.unfinished(), second.scores().get(Measure::Recall)), (0, 0.5));
}
