//! Tools, models and runtimes for tests.

use std::sync::{Arc, Mutex};

use callsign::model::{Message, ModelResponse, ScriptedModel, ToolCall, ToolResult};
use callsign::rules::{Action, Rule, Rules};
use callsign::{
    Agent, AgentBuilder, Answer, AnyTool, Call, CallRecord, CallState, IntoReply, Ledger, Reply,
    Run, Runtime, RuntimeBuilder, Tool, ToolDefinition, ToolError,
};
use serde_json::json;

use crate::driver;

/// What tools and middleware have noted, in order.
#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub(crate) fn note(&self, line: impl ToString) {
        self.0.lock().unwrap().push(line.to_string());
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// A tool that notes its arguments, which is its effect, and gives them back.
    pub(crate) fn tool(&self, name: &str) -> AnyTool {
        let log = self.clone();
        tool(name, move |call| {
            log.note(call.arguments());
            call.arguments().to_string()
        })
    }
}

struct Loose<F>(ToolDefinition, F);

impl<F, R> Tool for Loose<F>
where
    F: Fn(Call) -> R + Send + Sync + 'static,
    R: Future<Output: IntoReply> + Send,
{
    fn definition(&self) -> &ToolDefinition {
        &self.0
    }

    async fn call(&self, call: Call) -> Result<Reply, ToolError> {
        (self.1)(call).await.into_reply()
    }
}

/// A tool that takes any object in which `n`, if given, is an integer.
pub(crate) fn async_tool<R: Future<Output: IntoReply> + Send>(
    name: &str,
    body: impl Fn(Call) -> R + Send + Sync + 'static,
) -> AnyTool {
    AnyTool::new(Loose(definition(name), body))
}

pub(crate) fn tool<R: IntoReply + Send>(
    name: &str,
    body: impl Fn(Call) -> R + Send + Sync + 'static,
) -> AnyTool {
    async_tool(name, move |call| std::future::ready(body(call)))
}

pub(crate) fn definition(name: &str) -> ToolDefinition {
    ToolDefinition::new(
        name,
        "A tool.",
        json!({"type": "object", "properties": {"n": {"type": "integer"}}}),
    )
}

/// A turn of calls, given as name and arguments, with the ids `call-1`, `call-2` and so on.
pub(crate) fn calls(calls: &[(&str, &str)]) -> ModelResponse {
    let call = |(n, (name, raw)): (usize, &(&str, &str))| {
        ToolCall::new(name, raw).with_provider_call_id(format!("call-{}", n + 1))
    };
    ModelResponse::from_calls(calls.iter().enumerate().map(call))
}

/// A model that makes one turn of calls, and then says "done".
pub(crate) fn model(turn: &[(&str, &str)]) -> ScriptedModel {
    ScriptedModel::new().then(calls(turn)).then_say("done")
}

pub(crate) fn agent(model: &ScriptedModel) -> AgentBuilder {
    Agent::builder("main", model.clone())
}

pub(crate) fn ask(tools: &str) -> Rules {
    Rules::new([Rule::new(Action::Ask, [tools])])
}

pub(crate) fn on(ledger: &Ledger, agent: AgentBuilder) -> RuntimeBuilder {
    Runtime::builder("test").ledger(ledger.clone()).agent(agent.build().unwrap())
}

pub(crate) async fn runtime(agent: AgentBuilder, rules: Rules) -> Runtime {
    on(&driver::ledger().await, agent).rules(rules).build().unwrap()
}

pub(crate) async fn go(runtime: &Runtime) -> Run {
    driver::start(runtime, runtime.run("main", "go")).await
}

/// Runs an agent under no rules.
pub(crate) async fn run(agent: AgentBuilder) -> Run {
    go(&runtime(agent, Rules::default()).await).await
}

/// Answers a call and goes on with its run.
pub(crate) async fn answer(runtime: &Runtime, call: &CallRecord, answer: Answer) -> Run {
    runtime.ledger().answer(call, answer).await.unwrap();
    driver::resume(runtime, call.run_id()).await
}

pub(crate) fn states(run: &Run) -> Vec<CallState> {
    run.calls().iter().map(CallRecord::state).collect()
}

pub(crate) fn output(call: &CallRecord) -> String {
    call.output().unwrap().text().into_owned()
}

/// The results in the model's latest request.
pub(crate) fn results(model: &ScriptedModel) -> Vec<ToolResult> {
    let request = model.requests().pop().unwrap();
    let results = request.messages().iter().filter_map(|message| match message {
        Message::Results(results) => Some(results.to_vec()),
        _ => None,
    });
    results.flatten().collect()
}

/// All that the model was ever shown, as JSON.
pub(crate) fn shown(model: &ScriptedModel) -> String {
    serde_json::to_string(&model.requests()).unwrap()
}
