//! Calls from a loop of the application's own, and what the ledger says of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use callsign::ledger::{CallQuery, RunQuery};
use callsign::model::ToolCall;
use callsign::{
    Answer, AnyTool, BoxError, CallState, Context, Ledger, Limits, Principal, RunError, RunState,
    Runtime, Timestamp, ToolDefinition, Toolset,
};
use serde_json::json;

use crate::behaviour::support::*;

fn call(name: &str, n: u8) -> ToolCall {
    ToolCall::new(name, format!(r#"{{"n":{n}}}"#)).with_provider_call_id(format!("p-{n}"))
}

fn process(ledger: &Ledger, log: &Log) -> Runtime {
    let builder = Runtime::builder("test")
        .ledger(ledger.clone())
        .tool(log.tool("free"))
        .tool(log.tool("held"));
    builder.rules(ask("held")).limits(Limits::new().with_calls_per_turn(3)).build().unwrap()
}

#[tokio::test]
async fn a_turn_gives_outputs_or_waits_and_goes_on_after_a_restart() {
    let (ledger, log) = (Ledger::in_memory(), Log::default());
    let listed = process(&ledger, &log).tools(&Context::new()).await;
    assert_eq!(
        json!(listed[0]),
        json!({"name": "free", "description": "A tool.", "parameters": definition("").input_schema()})
    );

    let paused = process(&ledger, &log).submit([call("held", 1), call("free", 2)]).await.unwrap();
    assert_eq!(states(&paused), [CallState::Waiting, CallState::Completed]);
    let run = answer(&process(&ledger, &log), &paused.calls()[0], Answer::approve()).await;
    assert_eq!((run.state(), output(&run.calls()[0])), (RunState::Completed, r#"{"n":1}"#.into()));
    assert_eq!(process(&ledger, &log).submit([]).await.unwrap().state(), RunState::Completed);
    assert!(matches!(
        process(&ledger, &log).submit(vec![call("free", 1); 4]).await,
        Err(RunError::Invalid(_))
    ));
}

#[tokio::test]
async fn an_idempotency_key_joins_the_first_run_of_the_same_user() {
    let log = Log::default();
    let runtime = process(&Ledger::in_memory(), &log);
    let send = |user, n| {
        runtime
            .submit([call("free", n)])
            .idempotency_key("k")
            .context(Context::new().with_principal(Principal::new(user)))
    };
    let (first, second) = tokio::join!(send("ada", 1), send("ada", 1));
    assert_eq!(first.unwrap().calls()[0].id(), second.unwrap().calls()[0].id());
    assert!(matches!(send("ada", 2).await, Err(RunError::KeyReused(_))));
    send("bob", 3).await.unwrap();
    assert_eq!(log.lines(), [r#"{"n":1}"#, r#"{"n":3}"#]);
}

struct Flaky(Arc<AtomicBool>, AnyTool);

impl Toolset for Flaky {
    async fn tools(&self, _: &Context) -> Result<Vec<AnyTool>, BoxError> {
        if self.0.load(Ordering::SeqCst) {
            Ok(vec![self.1.clone()])
        } else {
            Err("it is down".into())
        }
    }
}

#[tokio::test]
async fn an_approved_call_stays_ready_while_its_toolset_is_down() {
    let (up, log) = (Arc::new(AtomicBool::new(true)), Log::default());
    let builder = Runtime::builder("test")
        .tool(log.tool("free"))
        .toolset(Flaky(up.clone(), log.tool("held")));
    let runtime = builder.rules(ask("held")).build().unwrap();
    let paused = runtime.submit([call("held", 1)]).await.unwrap();
    runtime.ledger().answer(&paused.calls()[0], Answer::approve()).await.unwrap();

    up.store(false, Ordering::SeqCst);
    assert!(
        matches!(runtime.resume(paused.id()).await, Err(RunError::ToolUnavailable(cause)) if cause == "it is down")
    );
    assert_eq!(
        states(&runtime.submit([call("free", 2), call("held", 3)]).await.unwrap()),
        [CallState::Completed, CallState::Failed]
    );
    up.store(true, Ordering::SeqCst);
    assert_eq!(states(&runtime.resume(paused.id()).await.unwrap()), [CallState::Completed]);
}

#[tokio::test]
async fn a_schema_that_does_not_compile_stops_only_a_tool_that_has_no_server_to_validate() {
    for (relayed, state) in [(true, CallState::Completed), (false, CallState::Failed)] {
        let sloppy = ToolDefinition::new("t", "", json!({"required": true}));
        let sloppy = if relayed { sloppy.with_native(json!({}).into()) } else { sloppy };
        let toolset = Flaky(Arc::new(true.into()), tool("t", |_| ()).map_definition(|_| sloppy));
        let runtime = Runtime::builder("test").toolset(toolset).build().unwrap();
        assert_eq!(states(&runtime.submit([call("t", 1)]).await.unwrap()), [state]);
    }
}

#[tokio::test]
async fn the_ledger_lists_counts_and_prunes() {
    let ledger = Ledger::in_memory();
    let runtime = process(&ledger, &Log::default());
    runtime.submit([call("free", 1), call("free", 2)]).await.unwrap();
    let paused = runtime.submit([call("held", 3)]).await.unwrap();

    let found = async |query| {
        ledger
            .calls(query)
            .await
            .unwrap()
            .iter()
            .map(|call| call.provider_call_id().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(found(CallQuery::new().newest_first().limit(2)).await, ["p-3", "p-2"]);
    assert_eq!(found(CallQuery::new().tool("free").text(r#""N":2"#)).await, ["p-2"]);
    assert_eq!(found(CallQuery::new().short_id(paused.calls()[0].id().short())).await, ["p-3"]);
    let stats = ledger.stats(CallQuery::new().limit(1)).await.unwrap();
    assert_eq!(
        (stats[0].calls(), stats[1].count(CallState::Waiting), stats[1].median()),
        (2, 1, None)
    );

    assert_eq!(
        ledger.prune(Timestamp::now() + std::time::Duration::from_secs(1)).await.unwrap(),
        1
    );
    assert_eq!(ledger.runs(RunQuery::new()).await.unwrap()[0].id(), paused.id());
}

#[tokio::test]
async fn a_record_has_the_documented_json() {
    let context = Context::new().with_principal(Principal::new("ada"));
    let run = process(&Ledger::in_memory(), &Log::default())
        .submit([call("held", 1)])
        .context(context)
        .await
        .unwrap();
    let (json, call) = (json!(run), &run.calls()[0]);
    for (pointer, expected) in [
        ("/run_id", json!(run.id())),
        ("/state", json!("waiting")),
        ("/output", json!(null)),
        ("/waiting/0/id", json!(call.id())),
        ("/waiting/0/provider_call_id", json!("p-1")),
        ("/waiting/0/parent_call_id", json!(null)),
        ("/waiting/0/arguments", json!({"n": 1})),
        ("/waiting/0/raw_arguments", json!(r#"{"n":1}"#)),
        ("/waiting/0/principal", json!({"user": "ada"})),
        ("/waiting/0/waiting/kind", json!("approval")),
    ] {
        assert_eq!(json.pointer(pointer), Some(&expected), "{pointer}");
    }
}

#[test]
fn a_runtime_refuses_twins_and_schemas_that_do_not_stand_alone() {
    let twins = Runtime::builder("test").tool(tool("a", |_| ())).tool(tool("a", |_| ())).build();
    assert_eq!(twins.unwrap_err().to_string(), r#"two tools are named "a""#);
    let remote = ToolDefinition::new("a", "", json!({"$ref": "other.json"}));
    assert!(
        Runtime::builder("test")
            .tool(AnyTool::deferred(remote))
            .build()
            .unwrap_err()
            .to_string()
            .contains("not valid")
    );
}

#[tokio::test]
async fn a_name_stays_with_its_tool_whichever_server_is_down() {
    let [a, b] = [true, false].map(|up| Arc::new(AtomicBool::new(up)));
    let server = |up: &Arc<AtomicBool>, name| {
        Flaky(up.clone(), tool("write", |_| ()).map_definition(|it| it.with_server(name)))
    };
    let runtime =
        Runtime::builder("test").toolset(server(&a, "a")).toolset(server(&b, "b")).build().unwrap();
    let reached = async |name| {
        let run = runtime.submit([call(name, 1)]).await.unwrap();
        (states(&run) == [CallState::Completed]).then(|| run.calls()[0].tool().to_owned())
    };
    assert_eq!(reached("write").await.as_deref(), Some("a.write"));
    assert_eq!(reached("a_write").await.as_deref(), Some("a.write"));

    a.store(false, Ordering::SeqCst);
    b.store(true, Ordering::SeqCst);
    assert_eq!(reached("write").await, None);
    assert_eq!(runtime.tools(&Context::new()).await[0].name(), "b_write");
}

#[tokio::test]
async fn a_format_is_left_to_the_tool() {
    let schema = json!({"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"url": {"format": "uri"}}});
    let open =
        tool("open", |_| ()).map_definition(|_| ToolDefinition::new("open", "Opens.", schema));
    let runtime = Runtime::builder("test").tool(open).build().unwrap();
    let run = runtime.submit([ToolCall::new("open", r#"{"url":"https://example.org/München"}"#)]);
    assert_eq!(states(&run.await.unwrap()), [CallState::Completed]);
}

#[tokio::test]
async fn a_lost_job_ends_its_call_as_unknown_until_that_is_settled() {
    let runtime =
        Runtime::builder("test").tool(AnyTool::deferred(definition("job"))).build().unwrap();
    let (ledger, run) = (runtime.ledger(), runtime.submit([call("job", 1)]).await.unwrap());
    let id = run.calls()[0].id();
    ledger.answer(id, Answer::unknown("the queue was wiped")).await.unwrap();
    let run = runtime.resume(run.id()).await.unwrap();
    assert_eq!(states(&run), [CallState::Unknown]);
    assert!(output(&run.calls()[0]).contains("do not repeat"));

    assert!(ledger.answer(id, Answer::unknown("still")).await.is_err());
    let settled = ledger.answer(id, Answer::result(callsign::Output::new("It ran."))).await;
    assert_eq!(settled.unwrap().state(), CallState::Completed);
}

#[tokio::test]
async fn a_verdict_with_another_reason_is_another_answer() {
    let ledger = Ledger::in_memory();
    let run = process(&ledger, &Log::default()).submit([call("held", 1)]).await.unwrap();
    let deny = |reason| ledger.answer(&run.calls()[0], Answer::deny().with_reason(reason));
    assert!(deny("no").await.is_ok() && deny("no").await.is_ok());
    assert!(matches!(deny("other").await, Err(callsign::ledger::AnswerError::Conflict(_))));
}

#[tokio::test]
async fn null_fits_what_is_marked_nullable() {
    let text = json!({"type": "string", "nullable": true});
    let schema = json!({"properties": {
        "enum": text, "list": {"items": {"anyOf": [text]}}, "plain": {"type": "string"}, "literal": {"const": text},
    }});
    let open = tool("t", |_| ()).map_definition(|_| ToolDefinition::new("t", "", schema));
    let runtime = Runtime::builder("test").tool(open).build().unwrap();
    for (arguments, state) in [
        (json!({"enum": null, "list": [null, "a"], "literal": text}), CallState::Completed),
        (json!({"enum": 1}), CallState::Failed),
        (json!({"plain": null}), CallState::Failed),
    ] {
        let run = runtime.submit([ToolCall::new("t", arguments.to_string())]).await.unwrap();
        assert_eq!(states(&run), [state], "{arguments}");
    }
}

#[tokio::test]
async fn a_call_is_in_the_ledger_before_a_middleware_or_a_listener_hears_of_it() {
    let (ledger, log) = (Ledger::in_memory(), Log::default());
    let context = Context::new().with_dependency(ledger.clone());
    let looks_it_up = async |call: callsign::Call, next: callsign::Next| {
        let ledger = call.context().dependency::<Ledger>().unwrap();
        assert_eq!(ledger.call(call.id()).await?.unwrap().state(), CallState::Requested);
        next.run(call).await
    };
    let builder = Runtime::builder("test").ledger(ledger.clone()).tool(log.tool("free"));
    let runtime = builder.context(context).middleware(looks_it_up).build().unwrap();
    assert_eq!(states(&runtime.submit([call("free", 1)]).await.unwrap()), [CallState::Completed]);

    let (store, failing) = crate::faults::Failing::ledger();
    store.allow(0);
    assert!(process(&failing, &log).submit([call("free", 2)]).stream().next().await.is_none());
}

/// Wants a credential, and is down once it has one.
struct Locked;

impl Toolset for Locked {
    async fn tools(&self, context: &Context) -> Result<Vec<AnyTool>, BoxError> {
        let (audience, message) = ("crm".to_owned(), "sign in".to_owned());
        Err(match context.secret("crm") {
            Some(_) => "it is down".into(),
            None => callsign::internal::CredentialNeeded { audience, message }.into(),
        })
    }
}

#[tokio::test]
async fn connecting_promises_no_tools_while_their_server_is_down() {
    let runtime = Runtime::builder("test").toolset(Locked).build().unwrap();
    let paused = runtime.submit([ToolCall::new("connect_crm", "{}")]).await.unwrap();
    let run = runtime.resume(paused.id()).context(Context::new().with_secret("crm", "a-token"));
    assert_eq!(
        output(&run.await.unwrap().calls()[0]),
        "Connected, but some tools are unavailable now."
    );
}

/// Gives each user a tool of their own, all under one definition.
struct Personal(ToolDefinition);

impl Toolset for Personal {
    async fn tools(&self, context: &Context) -> Result<Vec<AnyTool>, BoxError> {
        let user = context.principal().user().unwrap().to_owned();
        Ok(vec![tool("t", move |_| user.clone()).map_definition(|_| self.0.clone())])
    }
}

#[tokio::test]
async fn one_users_tool_never_serves_the_next() {
    let runtime = Runtime::builder("test").toolset(Personal(definition("t"))).build().unwrap();
    for user in ["ada", "bob"] {
        let context = Context::new().with_principal(Principal::new(user));
        let run = runtime.submit([call("t", 1)]).context(context).await.unwrap();
        assert_eq!(output(&run.calls()[0]), user);
    }
}
