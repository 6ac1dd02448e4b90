//! An application whose model follows the plan in its prompt, and whose tools note their own effects.

use std::sync::Arc;
use std::time::Duration;

use callsign::model::{Message, ModelRequest, ModelResponse, ScriptedModel, ToolCall};
use callsign::rules::{Action, Rule, Rules};
use callsign::{
    Agent, Call, CallId, Ledger, Output, Reply, Run, RunRequest, Runtime, Tool, ToolDefinition,
    ToolError, Wait,
};
use parking_lot::Mutex;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::json;

/// Turns of calls, each a tool's name and its raw arguments.
pub(crate) type Plan = Vec<Vec<(String, String)>>;

const TOOLS: [&str; 8] = ["read", "write", "upsert", "guarded", "asks", "job", "timed", "broken"];

pub(crate) fn step(tool: &str, label: &str) -> (String, String) {
    (tool.to_owned(), json!({ "label": label }).to_string())
}

pub(crate) fn delegate(plan: &Plan) -> (String, String) {
    ("helper".to_owned(), json!({ "input": json!(plan).to_string() }).to_string())
}

/// Every call in it has a label of its own.
pub(crate) fn random_plan(rng: &mut StdRng, prefix: &str) -> Plan {
    let call = |rng: &mut StdRng, label: String| match prefix.is_empty() && rng.random_ratio(1, 8) {
        true => delegate(&random_plan(rng, &format!("{label}/"))),
        false => step(TOOLS.choose(rng).unwrap(), &label),
    };
    let turn = |turn| {
        (0..rng.random_range(1..=3))
            .map(|place| call(rng, format!("{prefix}{turn}.{place}")))
            .collect()
    };
    (0..2).map(turn).collect()
}

fn follow(request: ModelRequest<'_>) -> ModelResponse {
    let start =
        request.messages().iter().rposition(|message| matches!(message, Message::User(_))).unwrap();
    let plan: Plan = serde_json::from_str(&request.messages()[start].text()).unwrap();
    let turn = request.messages()[start..]
        .iter()
        .filter(|message| matches!(message, Message::Assistant(_)))
        .count();
    let Some(calls) = plan.get(turn) else { return ModelResponse::from_text("Done.") };
    let call = |(place, (tool, arguments))| {
        ToolCall::new(tool, arguments).with_provider_call_id(format!("call-{place}"))
    };
    ModelResponse::from_calls(
        calls.iter().map(|(tool, arguments)| (tool, arguments)).enumerate().map(call),
    )
}

#[derive(Debug, Clone)]
pub(crate) struct Effect {
    pub(crate) call: CallId,
    pub(crate) tool: String,
    pub(crate) label: String,
}

pub(crate) type Effects = Arc<Mutex<Vec<Effect>>>;

struct Noting(ToolDefinition, Effects);

impl Tool for Noting {
    fn definition(&self) -> &ToolDefinition {
        &self.0
    }

    async fn call(&self, call: Call) -> Result<Reply, ToolError> {
        let arguments: serde_json::Value = call.read_arguments()?;
        let (tool, label) = (self.0.name(), arguments["label"].as_str().unwrap());
        let done = Output::new("Done.").with_metadata("label", label);
        match tool {
            "read" => return Ok(done.into()),
            "broken" => return Err(ToolError::new("It is broken.")),
            "asks" if call.approval().is_none() => {
                return Ok(Wait::approval().with_metadata("cost", 7).into());
            }
            _ => {}
        }
        self.1.lock().push(Effect {
            call: call.id(),
            tool: tool.to_owned(),
            label: label.to_owned(),
        });
        // Siblings get their turn between the effect and its record.
        tokio::task::yield_now().await;
        let job = Wait::result().with_metadata("task_id", label);
        Ok(match tool {
            "job" => job.into(),
            "timed" => job.with_expiry(Duration::from_secs(3600)).into(),
            _ => done.into(),
        })
    }
}

pub(crate) struct App {
    pub(crate) runtime: Runtime,
    pub(crate) effects: Effects,
}

impl App {
    pub(crate) fn new(ledger: &Ledger) -> Self {
        Self::with("app", ledger, Effects::default())
    }

    pub(crate) fn with(owner: &str, ledger: &Ledger, effects: Effects) -> Self {
        let agent = |name| {
            TOOLS.iter().fold(
                Agent::builder(name, ScriptedModel::from_fn(follow)),
                |agent, &name| {
                    let definition =
                        ToolDefinition::new(name, "A tool.", json!({ "type": "object" }));
                    let definition =
                        definition.with_read_only(name == "read").with_idempotent(name == "upsert");
                    agent.tool(Noting(definition, effects.clone()))
                },
            )
        };
        let helper = agent("helper").build().unwrap();
        let rules =
            Rules::new([Rule::new(Action::Ask, ["guarded"]).with_metadata("reason", "protected")]);
        let runtime = Runtime::builder(owner).ledger(ledger.clone()).rules(rules);
        let runtime =
            runtime.agent(agent("main").tool(helper.as_tool()).build().unwrap()).agent(helper);
        Self { runtime: runtime.build().unwrap(), effects }
    }

    pub(crate) fn run(&self, plan: &Plan) -> RunRequest {
        self.runtime.run("main", json!(plan).to_string())
    }

    /// A run of one call, taken as far as it goes.
    pub(crate) async fn call(&self, tool: &str) -> Run {
        self.run(&vec![vec![step(tool, "only")]]).await.unwrap()
    }

    pub(crate) fn labels(&self) -> Vec<String> {
        self.effects.lock().iter().map(|effect| effect.label.clone()).collect()
    }
}
