//! Random runs under racing answers, resumes, cancellations and crashes.

use std::collections::HashSet;
use std::time::Duration;

use callsign::ledger::CallQuery;
use callsign::model::{Message, ModelResponse, Part, ScriptedModel};
use callsign::{
    Agent, Answer, CallState, Decision, Ledger, Output, Reply, RunId, Runtime, Wait, WaitKind,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::behaviour::support::*;
use crate::faults::Failing;

const TOOLS: [&str; 6] = ["free", "held", "asks", "job", "helper", "missing"];

#[derive(Debug, Clone)]
enum Op {
    /// Answers the waiting call at this place among them, fittingly or not.
    Answer(usize, Decision),
    Resume,
    Cancel,
    CrashAfter(usize),
    Sleep(u64),
}

fn op() -> impl Strategy<Value = Op> {
    let decision = prop::sample::select(vec![
        Decision::Approved,
        Decision::Approved,
        Decision::Denied,
        Decision::Completed,
    ]);
    prop_oneof![
        12 => (0..4usize, decision).prop_map(|(place, decision)| Op::Answer(place, decision)),
        10 => Just(Op::Resume),
        1 => Just(Op::Cancel),
        3 => (0..8usize).prop_map(Op::CrashAfter),
        10 => (0..40u64).prop_map(Op::Sleep),
    ]
}

fn script(turns: Vec<Vec<&'static str>>) -> ScriptedModel {
    ScriptedModel::from_fn(move |request| match turns.get(request.messages().len() / 2) {
        Some(turn) => {
            calls(&turn.iter().map(|&name| (name, r#"{"input":"x"}"#)).collect::<Vec<_>>())
        }
        None => ModelResponse::from_text("done"),
    })
}

fn build(ledger: &Ledger, model: &ScriptedModel, effects: &Log) -> Runtime {
    let acting = |name: &'static str| {
        let effects = effects.clone();
        async_tool(name, move |call| {
            let effects = effects.clone();
            async move {
                if name == "asks" && call.approval().is_none() {
                    return Reply::from(Wait::approval());
                }
                effects.note(call.id());
                tokio::time::sleep(Duration::from_millis(25)).await;
                if name == "job" { Wait::result().into() } else { Output::new("ok").into() }
            }
        })
    };
    let equip = |agent| {
        TOOLS[..4].iter().map(|name| acting(name)).fold(agent, callsign::AgentBuilder::tool)
    };
    let helper =
        equip(Agent::builder("helper", script(vec![vec!["held", "job"]]))).build().unwrap();
    on(ledger, equip(agent(model)).tool(helper.as_tool())).rules(ask("held")).build().unwrap()
}

fn answer_of(decision: Decision) -> Answer {
    match decision {
        Decision::Approved => Answer::approve(),
        Decision::Denied => Answer::deny(),
        _ => Answer::result(Output::new("supplied")),
    }
}

/// Does the operations side by side, and gives the answers that were acknowledged.
async fn disturb(
    runtime: &Runtime,
    store: &Failing,
    run: RunId,
    ops: Vec<Op>,
) -> Vec<(callsign::WaitId, Decision)> {
    let mut tasks = tokio::task::JoinSet::new();
    for op in [Op::Resume].into_iter().chain(ops) {
        let (runtime, ledger) = (runtime.clone(), runtime.ledger().clone());
        match op {
            Op::CrashAfter(writes) => store.allow(writes),
            Op::Sleep(millis) => {
                tokio::time::sleep(Duration::from_millis(millis)).await;
                store.allow(usize::MAX);
            }
            Op::Resume => _ = tasks.spawn(async move { runtime.resume(run).await.ok().and(None) }),
            Op::Cancel => _ = tasks.spawn(async move { ledger.cancel(run).await.ok().and(None) }),
            Op::Answer(place, decision) => {
                tasks.spawn(async move {
                    let waiting =
                        ledger.calls(CallQuery::new().state(CallState::Waiting)).await.unwrap();
                    let call = waiting.get(place % waiting.len().max(1))?;
                    ledger
                        .answer(call, answer_of(decision))
                        .await
                        .ok()
                        .and(Some((call.waiting()?.id(), decision)))
                });
            }
        }
    }
    let acknowledged = tasks.join_all().await.into_iter().flatten().collect();
    store.allow(usize::MAX);
    acknowledged
}

async fn simulate(turns: Vec<Vec<&'static str>>, ops: Vec<Op>) {
    let ((store, ledger), model, effects) = (Failing::ledger(), script(turns), Log::default());
    let runtime = build(&ledger, &model, &effects);
    let id = runtime.run("main", "go").record().await.unwrap().id();
    let acknowledged = disturb(&runtime, &store, id, ops).await;

    let mut run = runtime.resume(id).await.unwrap();
    while !run.state().is_outcome() {
        let call = run.waiting().next().expect("a run that has not ended waits for something");
        let fitting = if call.waiting().unwrap().kind() == WaitKind::Result {
            Decision::Completed
        } else {
            Decision::Denied
        };
        run = answer(&runtime, call, answer_of(fitting)).await;
    }

    let done: HashSet<String> = effects.lines().into_iter().collect();
    assert_eq!(done.len(), effects.lines().len(), "an effect happened twice");
    for call in run.calls() {
        let (ran, approved) = (
            done.contains(&call.id().to_string()),
            call.verdict().is_some_and(|verdict| verdict.decision() == Decision::Approved),
        );
        assert!(call.state().is_outcome() && call.output().is_some(), "{call:?} has no result");
        assert!(
            !ran || approved || matches!(call.tool(), "free" | "job"),
            "{call:?} ran unapproved"
        );
        assert!(
            ran || call.state() != CallState::Completed || call.tool() == "helper",
            "{call:?} completed without running"
        );
        assert!(
            !ran || call.tool() == "job"
                || matches!(call.state(), CallState::Completed | CallState::Unknown),
            "{call:?} hides its effect"
        );
    }
    let recorded: Vec<_> = run
        .calls()
        .iter()
        .flat_map(|call| call.answers())
        .map(|given| (given.wait().unwrap().id(), given.decision()))
        .collect();
    assert!(
        acknowledged.iter().all(|answer| recorded.contains(answer)),
        "an acknowledged answer was lost"
    );
    for messages in
        model.requests().iter().map(|request| request.messages()).chain([run.messages()])
    {
        assert_one_result_each(messages);
    }
}

fn assert_one_result_each(messages: &[Message]) {
    for (place, message) in messages.iter().enumerate() {
        let Message::Assistant(parts) = message else { continue };
        let asked = parts.iter().filter_map(|part| {
            if let Part::Call(call) = part { call.provider_call_id() } else { None }
        });
        let results: &[_] = if let Some(Message::Results(results)) = messages.get(place + 1) {
            results
        } else {
            &[]
        };
        assert!(
            asked.eq(results.iter().filter_map(|result| result.provider_call_id())),
            "{messages:?}"
        );
    }
}

proptest! {
    #![proptest_config(Config { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn nothing_runs_unapproved_or_twice_and_every_call_has_one_result(
        turns in prop::collection::vec(prop::collection::vec(prop::sample::select(&TOOLS[..]), 1..4), 1..4),
        ops in prop::collection::vec(op(), 0..40),
    ) {
        let tokio = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        tokio.block_on(simulate(turns, ops));
    }

    /// Fuzzes the argument parser with pieces of JSON and of its wrappings.
    #[test]
    fn accepted_arguments_are_one_object_that_reads_the_same_again(
        pieces in prop::collection::vec(prop::sample::select(vec![
            "{", "}", "{\"a\":", "\"a\":1}", "[", "]", ",", "\"", "\\\"", "\\", "\\ud800", "```", "json", " ", "\n", "null",
            "1e999", "-0.10", "é", "\u{feff}", "\0", "{}", "\"{}\"",
        ]), 0..6),
    ) {
        let call = callsign::model::ToolCall::new("t", pieces.concat());
        prop_assert_eq!(call.raw_arguments(), pieces.concat());
        let replayed = call.replayed_arguments();
        prop_assert!(replayed.read::<serde_json::Value>().unwrap().is_object());
        let again = callsign::model::ToolCall::new("t", replayed.as_str());
        prop_assert_eq!(again.arguments(), Ok(replayed));
    }
}
