//! Sub-agents, teams and memory.

use callsign::model::{Message, ModelResponse, ScriptedModel};
use callsign::rules::{Action, Rules};
use callsign::{
    Agent, Answer, CallState, Context, FailureKind, LedgerMemory, Limits, Principal, Run,
    RunFailureKind, RunState, Runtime, Team,
};
use serde_json::json;

use super::support::*;
use crate::driver;

const TASK: &str = r#"{"input":"do it"}"#;

fn named(name: &str, model: &ScriptedModel) -> Agent {
    Agent::builder(name, model.clone()).build().unwrap()
}

fn says(lines: &[&str]) -> ScriptedModel {
    lines.iter().fold(ScriptedModel::new(), |model, line| model.then_say(*line))
}

fn last_seen(model: &ScriptedModel) -> Vec<String> {
    let show = |message: &Message| {
        format!(
            "{}{}",
            if matches!(message, Message::Assistant(_)) { "me: " } else { "" },
            message.text()
        )
    };
    model.requests().pop().unwrap().messages().iter().map(show).collect()
}

async fn team_runtime(team: Team, rules: Rules) -> Runtime {
    Runtime::builder("test")
        .ledger(driver::ledger().await)
        .agent(team.build().unwrap())
        .rules(rules)
        .build()
        .unwrap()
}

fn speakers(run: &Run) -> Vec<&str> {
    run.calls()
        .iter()
        .filter(|call| call.parent_call_id().is_none())
        .map(|call| call.tool())
        .collect()
}

#[tokio::test]
async fn a_call_three_agents_deep_is_listed_at_the_top_and_only_it_resumes() {
    let (ledger, log) = (driver::ledger().await, Log::default());
    // The same agent is called twice, so two agents on the path share a name.
    let leaf = ScriptedModel::from_fn(|request| match request.messages().len() {
        1 => calls(&[("pay", "{}")]),
        _ => ModelResponse::from_text("paid"),
    });
    let (middle, top) = (model(&[("clerk", TASK), ("clerk", TASK)]), model(&[("office", TASK)]));
    let process = || {
        let clerk = Agent::builder("clerk", leaf.clone()).tool(log.tool("pay")).build().unwrap();
        let office =
            Agent::builder("office", middle.clone()).tool(clerk.as_tool()).build().unwrap();
        let main = agent(&top).tool(office.as_tool()).limits(Limits::new().with_parallel_calls(1));
        on(&ledger, main).rules(ask("pay")).build().unwrap()
    };

    let paused = go(&process()).await;
    let waiting: Vec<_> = paused.waiting().collect();
    assert_eq!(
        waiting.iter().map(|call| call.agent_path().join("/")).collect::<Vec<_>>(),
        ["main/office/clerk"; 2]
    );
    assert_ne!(waiting[0].parent_call_id(), waiting[1].parent_call_id());

    let partly = answer(&process(), waiting[1], Answer::approve()).await;
    assert_eq!(partly.waiting().map(|call| call.id()).collect::<Vec<_>>(), [waiting[0].id()]);
    assert_eq!((log.lines().len(), leaf.requests().len()), (1, 3));
    let run = answer(&process(), waiting[0], Answer::approve()).await;
    assert_eq!((run.state(), states(&run)), (RunState::Completed, vec![CallState::Completed; 5]));
    assert_eq!((log.lines().len(), middle.requests().len(), top.requests().len()), (2, 2, 2));
}

#[tokio::test]
async fn a_sub_agent_has_a_separate_or_a_shared_session() {
    let (alone, along) = (says(&["a"]), says(&["b"]));
    let top = model(&[("alone", TASK), ("along", TASK)]);
    let run = run(agent(&top)
        .tool(named("alone", &alone).as_tool())
        .tool(named("along", &along).as_tool_with_history()))
    .await;
    assert_eq!(
        (last_seen(&alone), last_seen(&along)),
        (vec!["do it".into()], vec!["go".into(), "do it".into()])
    );
    assert_eq!([output(&run.calls()[0]), output(&run.calls()[1])], ["a", "b"]);
}

#[tokio::test]
async fn context_flows_down_to_a_sub_agent_and_its_writes_come_back() {
    let inner = tool("inner", |mut call| {
        call.set("found", 42);
        let context = call.context();
        format!(
            "{} {}",
            context.principal().user().unwrap(),
            context.get::<String>("region").unwrap().unwrap()
        )
    });
    let helper = Agent::builder("helper", model(&[("inner", "{}")])).tool(inner).build().unwrap();
    let runtime =
        runtime(agent(&model(&[("helper", TASK)])).tool(helper.as_tool()), Rules::default()).await;
    let context = Context::new().with_principal(Principal::new("ada")).with_value("region", "eu");
    let run = driver::start(&runtime, runtime.run("main", "go").context(context)).await;
    assert_eq!(output(&run.calls()[1]), "ada eu");
    assert_eq!(*run.values().get("found").unwrap(), json!(42));
}

#[tokio::test]
async fn depth_is_bounded_and_a_failed_sub_agent_fails_only_its_call() {
    let deep = Agent::builder("deep", model(&[("deeper", TASK)]))
        .tool(named("deeper", &says(&[])).as_tool())
        .build()
        .unwrap();
    let top = agent(&model(&[("deep", TASK), ("mute", TASK)]))
        .tool(deep.as_tool())
        .tool(named("mute", &says(&[])).as_tool());
    let run = run(top.limits(Limits::new().with_depth(2))).await;
    assert_eq!(states(&run), [CallState::Completed, CallState::Failed, CallState::Failed]);
    assert_eq!(run.calls()[2].error().unwrap().kind(), FailureKind::Limit);
    assert_eq!(run.state(), RunState::Completed);
}

#[tokio::test]
async fn a_round_robin_team_shares_a_transcript_and_stops_on_a_word() {
    let (writer, critic) = (says(&["draft", "better"]), says(&["weak", "APPROVED"]));
    let team = Team::round_robin("main", [named("writer", &writer), named("critic", &critic)])
        .stop_on("APPROVED");
    let run =
        go(&team_runtime(team, Rules::default().with_default_action(Action::Deny)).await).await;
    assert_eq!(speakers(&run), ["writer", "critic", "writer", "critic"]);
    assert_eq!(last_seen(&critic), ["go", "writer: draft", "me: weak", "writer: better"]);
    assert_eq!(run.text().as_deref(), Some("APPROVED"));
}

#[tokio::test]
async fn a_model_selects_each_speaker() {
    let members = [named("coder", &says(&["code"])), named("coder2", &says(&["more", "most"]))];
    let team =
        Team::selected("main", members, says(&["I pick Coder2.", "nobody", "coder"])).stop_after(3);
    let run = go(&team_runtime(team, Rules::default()).await).await;
    assert_eq!(speakers(&run), ["coder2", "coder2", "coder"]);
}

#[tokio::test]
async fn a_hand_off_survives_a_pause() {
    let triage =
        ScriptedModel::new().then_call("h", "transfer_to_billing", r#"{"note":"wants a refund"}"#);
    let (log, billing) = (Log::default(), model(&[("refund", "{}")]));
    let members = [
        named("triage", &triage),
        Agent::builder("billing", billing.clone()).tool(log.tool("refund")).build().unwrap(),
    ];
    let runtime = team_runtime(Team::handoff("main", members), ask("*")).await;
    let paused = go(&runtime).await;
    assert_eq!(paused.waiting().next().unwrap().agent_path(), ["main", "billing"]);

    let run = answer(&runtime, paused.waiting().next().unwrap(), Answer::approve()).await;
    assert_eq!((speakers(&run), run.text().as_deref()), (vec!["triage", "billing"], Some("done")));
    assert_eq!(last_seen(&billing)[1], "triage: Handing over to billing. wants a refund");
}

#[tokio::test]
async fn a_team_fails_with_its_members_cause() {
    let run =
        go(&team_runtime(Team::round_robin("main", [named("mute", &says(&[]))]), Rules::default())
            .await)
        .await;
    assert_eq!(run.error().unwrap().kind(), RunFailureKind::Member);
    assert!(run.error().unwrap().to_string().contains("the script has no more turns"));
}

#[tokio::test]
async fn memory_is_recalled_for_the_same_principal_only() {
    let (ledger, model) =
        (driver::ledger().await, ScriptedModel::from_fn(|_| ModelResponse::from_text("noted")));
    let memory = LedgerMemory::new(&ledger, "main");
    let runtime = on(&ledger, agent(&model).instructions("Be brief.").memory(memory.clone()))
        .build()
        .unwrap();
    let say = async |user: Principal, text: &str| {
        driver::start(
            &runtime,
            runtime.run("main", text).context(Context::new().with_principal(user)),
        )
        .await;
        model.requests().pop().unwrap().instructions().unwrap().to_owned()
    };
    let ada = Principal::new("ada");
    for text in ["my cat is Tom", "one", "two", "three", "four", "five"] {
        say(ada.clone(), text).await;
    }
    assert!(say(ada.clone(), "Name my cat?").await.contains("User: my cat is Tom\nYou: noted"));
    assert_eq!(say(ada.clone().with_tenant("other"), "Name my cat?").await, "Be brief.");
    memory.forget(&ada).await.unwrap();
    assert_eq!(say(ada.clone(), "My dog is Rex").await, "Be brief.");

    let hour = std::time::Duration::from_secs(3600);
    ledger.prune(callsign::Timestamp::now() - hour).await.unwrap();
    assert!(say(ada.clone(), "Name my dog?").await.contains("Rex"));
    ledger.prune(callsign::Timestamp::now() + hour).await.unwrap();
    assert_eq!(say(ada, "Name my dog?").await, "Be brief.");
}
