use callsign::ledger::RunQuery;
use callsign::model::{ScriptedModel, ToolCall};
use callsign::{Agent, Context, Principal, Runtime};
use callsign_retrieval::{CompareError, EvalError, Evaluation, Evaluations, Measure};

use crate::support::{context, echo, evaluator, rounded};

fn runtime() -> Runtime {
    Runtime::builder("test").tool(echo()).build().unwrap()
}

fn rankings(evaluation: &Evaluation) -> Vec<String> {
    evaluation
        .questions()
        .iter()
        .map(|question| format!("{}: {}", question.id(), question.document_ids().join(" ")))
        .collect()
}

#[tokio::test]
async fn the_measures_follow_their_definitions_and_the_worst_question_is_first() {
    let questions = "1\ta\n2\tx b b junk a c\n3\tx";
    let judgements = "1 0 a 1\n2 0 a 3\n2 0 b 1\n2 0 c 2\n2 0 junk -2\n2 0 x 0\n3 0 x 0";
    let evaluation =
        evaluator(questions, judgements).with_k(4).tool(&runtime(), "search").await.unwrap();
    assert_eq!(rankings(&evaluation), ["3: x", "2: x b junk a", "1: a"]);
    let [none, some, all] = evaluation.questions() else { panic!() };
    assert_eq!(rounded(none.scores()), [0.0; 4]);
    // (1/log2(3) + 3/log2(5)) / (3 + 2/log2(3) + 1/2)
    assert_eq!(rounded(some.scores()), [0.6667, 0.5, 0.5, 0.4038]);
    assert_eq!(some.missed(), ["c"]);
    assert_eq!(rounded(all.scores()), [1.0, 0.25, 1.0, 1.0]);
    assert_eq!(rounded(evaluation.scores()), [0.5556, 0.25, 0.5, 0.4679]);
    assert_eq!(evaluation.warnings(), [""; 0]);
}

#[tokio::test]
async fn an_agents_searches_are_joined_and_a_question_without_one_scores_zero() {
    let model = ScriptedModel::new()
        .then_call("1", "search", r#"{"query":"x a"}"#)
        .then_call("1", "search", r#"{"query":"a b"}"#)
        .then_say("Found.")
        .then_say("I know this one.");
    let agent = Agent::builder("support", model).tool(echo()).build().unwrap();
    let runtime = Runtime::builder("test").agent(agent).build().unwrap();
    let evaluator =
        evaluator("1\tWhy?\n2\tHow?\n3\tUnjudged?", "1 0 a 1\n1 0 b 1\n2 0 a 1\n4 0 a 1")
            .with_concurrency(1);
    let evaluation = evaluator.agent(&runtime, "support").await.unwrap();

    assert_eq!(rankings(&evaluation), ["2: ", "1: x a b"]);
    assert_eq!(evaluation.scores().get(Measure::Recall), 0.5);
    let [lazy, busy] = evaluation.questions() else { panic!() };
    assert_eq!((lazy.problem(), busy.problem()), (Some("no search was made"), None));
    let second = runtime.ledger().call(busy.call_ids()[1]).await.unwrap().unwrap();
    assert_eq!(
        (second.raw_arguments(), Some(second.run_id())),
        (r#"{"query":"a b"}"#, busy.run_id())
    );
    let [unjudged, unasked, _] = evaluation.warnings() else { panic!() };
    assert!(unjudged.ends_with("1, such as \"3\"") && unasked.ends_with("1, such as \"4\""));

    let again = evaluator.recorded(runtime.ledger(), RunQuery::new().limit(1)).await.unwrap();
    assert_eq!(again.questions(), evaluation.questions());
    assert!(again.warnings().last().unwrap().contains("earlier evaluations"));
}

#[tokio::test]
async fn recorded_calls_are_matched_by_argument_or_question_id_and_the_latest_counts() {
    let runtime = runtime();
    let search =
        |query: &str| ToolCall::new("search", serde_json::json!({ "query": query }).to_string());
    runtime.submit([search("a B"), search("c")]).await.unwrap();
    runtime.submit([search("A  b")]).context(context(Some("acme"))).await.unwrap();
    runtime
        .submit([search("d")])
        .context(Context::new().with_value("question_id", 3))
        .await
        .unwrap();

    let evaluator = evaluator(
        "1\ta b\n2\tc\n3\tIn other words?\n4\tNever asked",
        "1 0 b 1\n2 0 c 1\n3 0 d 1\n4 0 a 1",
    );
    // An evaluation's own runs are later, and do not count.
    evaluator.tool(&runtime, "search").await.unwrap();
    let evaluation = evaluator.recorded(runtime.ledger(), RunQuery::new()).await.unwrap();
    assert_eq!(rankings(&evaluation), ["4: ", "1: A b", "2: c", "3: d"]);
    assert_eq!(evaluation.scores().get(Measure::Recall), 0.75);
    assert_eq!(
        evaluation.sources(),
        [context(Some("acme")).principal().clone(), Principal::default()]
    );
    let other_tool = evaluator
        .with_counted_tool("web")
        .recorded(runtime.ledger(), RunQuery::new())
        .await
        .unwrap();
    assert_eq!(rounded(other_tool.scores()), [0.0; 4]);
}

#[tokio::test]
async fn evaluations_are_saved_and_compared() {
    let (runtime, questions) = (runtime(), "1\ta\n2\tb\n3\tc");
    let before = evaluator(questions, "1 0 a 1\n2 0 x 1\n3 0 x 1")
        .with_name("main")
        .tool(&runtime, "search")
        .await
        .unwrap();
    let evaluator = evaluator(questions, "1 0 x 1\n2 0 b 1\n3 0 c 1").with_name("main");
    let after = evaluator.tool(&runtime, "search").await.unwrap();

    let saved = Evaluations::new(runtime.ledger());
    assert_eq!(saved.list().await.unwrap(), [(*before).clone(), (*after).clone()]);
    assert_eq!(saved.get(before.id()).await.unwrap().as_ref(), Some(&before));
    assert_eq!(saved.get("main").await.unwrap().as_ref(), Some(&after));
    assert_eq!(saved.get("other").await.unwrap(), None);

    let comparison = after.compare(&before).unwrap();
    assert_eq!((comparison.better(), comparison.worse(), comparison.same()), (2, 1, 0));
    assert_eq!(rounded(comparison.change()), [0.3333, 0.0333, 0.3333, 0.3333]);
    assert_eq!(comparison.changes().next().unwrap().0, "1");
    let shallow = evaluator.with_k(1).tool(&runtime, "search").await.unwrap();
    assert!(matches!(shallow.compare(&before), Err(CompareError::DifferentK(1, 10))));
}

#[tokio::test]
async fn a_mistake_that_would_score_zero_is_named() {
    let (runtime, one) = (runtime(), || evaluator("1\ta.md", "1 0 a 1"));
    assert!(matches!(
        evaluator("q1\ta", "1 0 a 1").tool(&runtime, "search").await,
        Err(EvalError::NothingJudged(..))
    ));
    assert!(one().tool(&runtime, "find").await.unwrap_err().to_string().contains("[\"search\"]"));
    assert!(matches!(
        one().with_query_argument("q").tool(&runtime, "search").await,
        Err(EvalError::Arguments(_))
    ));

    let elsewhere =
        one().with_pointer("/ids".parse().unwrap()).tool(&runtime, "search").await.unwrap();
    assert!(
        elsewhere.warnings()[0].ends_with("has nothing at /ids; its keys are [\"document_ids\"]")
    );
    let other_ids = one().tool(&runtime, "search").await.unwrap();
    assert!(other_ids.warnings()[0].ends_with("like \"a.md\", judged ones like \"a\""));
}
