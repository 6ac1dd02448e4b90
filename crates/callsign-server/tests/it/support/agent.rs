//! An agent that calls the tools which its prompt names.

use callsign::model::{Message, ModelResponse, ScriptedModel, ToolCall, Usage};
use callsign::rules::{Action, Rule, Rules};
use callsign::{Agent, Approvers, Call, Ledger, Output, Reply, Runtime, ToolError, Wait, tool};

/// Runs at once.
#[tool]
async fn lookup(call: Call) -> Output {
    let region = call.context().get::<String>("region").unwrap();
    Output::new("found").with_metadata("document", "hidden-7").with_metadata("region", region)
}

/// A rule asks any approver.
#[tool]
async fn delete(path: String) -> Output {
    Output::new(format!("deleted {path}")).with_metadata("receipt", "hidden-receipt")
}

/// A rule asks, and lets the caller confirm.
#[tool]
async fn send() -> String {
    "sent".to_owned()
}

/// A rule asks `cfo`.
#[tool]
async fn pay() -> String {
    "paid".to_owned()
}

/// Waits for a result.
#[tool]
async fn job() -> Reply {
    Wait::result().with_metadata("job", "j-1").into()
}

/// Waits for the credential `crm`.
#[tool]
async fn crm(call: Call) -> Reply {
    match call.context().credential("crm").await.unwrap() {
        Some(secret) => Output::new(format!("{} bytes", secret.expose().len())).into(),
        None => Wait::credential("crm").into(),
    }
}

/// Ends as unknown.
#[tool]
async fn lost() -> Result<String, ToolError> {
    Err(ToolError::unknown("the line went dead"))
}

/// Runs until it is cancelled.
#[tool]
async fn hang(call: Call) -> Result<String, ToolError> {
    call.context().cancellation().cancelled().await;
    Err(ToolError::cancelled())
}

/// Calls a tool for each line `NAME {ARGUMENTS}` of the prompt, with the provider ids `p0`, `p1`…,
/// and then says `Results: …`. It answers any other prompt with `You said: …`.
pub(crate) fn model() -> ScriptedModel {
    ScriptedModel::from_fn(|request| {
        let response = match request.messages().last().unwrap() {
            Message::Results(results) => {
                let texts: Vec<_> = results.iter().map(|result| result.text()).collect();
                ModelResponse::from_text(format!("Results: {}", texts.join(", ")))
            }
            message => {
                let prompt = message.text();
                let lines = prompt.lines().filter_map(|line| line.split_once(' '));
                let calls = lines.filter(|(_, arguments)| arguments.starts_with('{')).enumerate();
                let calls: Vec<_> = calls
                    .map(|(n, (name, arguments))| {
                        ToolCall::new(name, arguments).with_provider_call_id(format!("p{n}"))
                    })
                    .collect();
                match calls.is_empty() {
                    true => ModelResponse::from_text(format!("You said: {prompt}")),
                    false => ModelResponse::from_calls(calls),
                }
            }
        };
        response.with_usage(Usage::new(10, 2))
    })
}

/// A runtime with the agents `assistant`, which has the tools above, and `boss`, which has
/// `assistant` as its tool.
pub(crate) fn runtime(ledger: Ledger, model: ScriptedModel) -> callsign::RuntimeBuilder {
    let tools = Agent::builder("assistant", model.clone())
        .tool(lookup())
        .tool(delete())
        .tool(send())
        .tool(pay());
    let assistant = tools.tool(job()).tool(crm()).tool(lost()).tool(hang()).build().unwrap();
    let boss = Agent::builder("boss", model).tool(assistant.as_tool()).build().unwrap();
    let rules = Rules::new([
        Rule::new(Action::Ask, ["delete"]).with_metadata("reason", "protected"),
        Rule::new(Action::Ask, ["send"]).with_approvers(Approvers::default().with_caller(true)),
        Rule::new(Action::Ask, ["pay"]).with_approvers(Approvers::only(["cfo"])),
    ]);
    Runtime::builder("tests").ledger(ledger).agent(assistant).agent(boss).rules(rules)
}
