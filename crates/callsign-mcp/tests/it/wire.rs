//! A gateway before some Rust tools, and a client that writes JSON-RPC by hand.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use callsign::ledger::CallQuery;
use callsign::rules::{Action, Rule, Rules};
use callsign::{
    Approvers, Call, CallRecord, CallState, Context, Ledger, Output, Progress, Runtime,
    RuntimeBuilder, Wait, tool,
};
use callsign_mcp::{Gateway, GatewayConfig};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines};

use crate::{ada, until};

/// Pays.
#[tool]
async fn pay(call: Call, amount: u32) -> Output {
    let count =
        call.context().dependency::<Arc<AtomicU32>>().unwrap().fetch_add(1, Ordering::Relaxed) + 1;
    Output::new(format!("Paid {amount}.")).with_metadata("payment", count)
}

/// Says whom it serves.
#[tool]
async fn whoami(call: Call) -> Value {
    call.report(Progress::new(1.0).with_total(2.0));
    let context = call.context();
    json!({"user": context.principal().user(), "region": context.values().get("region"), "has_deadline": context.deadline().is_some()})
}

/// Starts a job.
#[tool]
async fn export() -> Wait {
    Wait::result().with_metadata("job", 1)
}

/// Needs the user's sign-in.
#[tool]
async fn mail() -> Wait {
    Wait::credential("mail")
}

/// Reports far more than any queue holds.
#[tool]
async fn chatter(call: Call) {
    for step in 0..5000 {
        call.report(Progress::new(step.into()));
        tokio::task::yield_now().await;
    }
}

/// Runs until it is cancelled.
#[tool]
async fn linger(call: Call) -> Result<(), callsign::ToolError> {
    call.context().cancellation().cancelled().await;
    Err(callsign::ToolError::cancelled())
}

#[derive(Clone)]
pub(crate) struct Shop {
    pub(crate) ledger: Ledger,
    payments: Arc<AtomicU32>,
}

impl Shop {
    pub(crate) fn new() -> Self {
        Self::over(&Ledger::in_memory())
    }

    pub(crate) fn over(ledger: &Ledger) -> Self {
        Self { ledger: ledger.clone(), payments: Arc::default() }
    }

    /// Paying needs an approval: above 1000, Grace's.
    pub(crate) fn runtime(&self) -> RuntimeBuilder {
        let large = Rule::new(Action::Ask, ["pay"])
            .when("args.amount > 1000")
            .unwrap()
            .with_approvers(Approvers::only(["grace"]));
        let rules =
            Rules::new([large, Rule::new(Action::Ask, ["pay"]).with_metadata("reason", "money")]);
        let builder = Runtime::builder("shop").ledger(self.ledger.clone()).rules(rules);
        builder
            .context(Context::new().with_dependency(self.payments.clone()))
            .tool(pay())
            .tool(whoami())
            .tool(export())
            .tool(linger())
            .tool(mail())
            .tool(chatter())
    }

    pub(crate) fn clerk(model: callsign::model::ScriptedModel) -> callsign::AnyTool {
        callsign::Agent::builder("clerk", model).tool(pay()).build().unwrap().as_tool()
    }

    pub(crate) fn gateway(&self, config: GatewayConfig) -> Gateway {
        Gateway::builder(self.runtime().build().unwrap()).config(config).build()
    }

    pub(crate) fn payments(&self) -> u32 {
        self.payments.load(Ordering::Relaxed)
    }

    /// Waits until so many calls are in a state.
    pub(crate) async fn calls(&self, state: CallState, count: usize) -> Vec<CallRecord> {
        until(async || {
            self.ledger
                .calls(CallQuery::new().state(state))
                .await
                .ok()
                .filter(|calls| calls.len() == count)
        })
        .await
    }
}

pub(crate) struct Wire {
    input: DuplexStream,
    output: Lines<BufReader<DuplexStream>>,
    kept: Vec<Value>,
    last_id: u32,
    /// What a modern client declares with each request.
    capabilities: Option<Value>,
}

pub(crate) fn modern_meta(capabilities: &Value) -> Value {
    json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": capabilities})
}

pub(crate) fn paying(amount: u32) -> Value {
    json!({"name": "pay", "arguments": {"amount": amount}})
}

pub(crate) fn text_of(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

impl Wire {
    pub(crate) fn modern(gateway: &Gateway, capabilities: Value) -> Self {
        let ((input, theirs), (ours, output)) = (tokio::io::duplex(4096), tokio::io::duplex(4096));
        let gateway = gateway.clone();
        tokio::spawn(async move { gateway.serve(theirs, ours, ada()).await });
        Self {
            input,
            output: BufReader::new(output).lines(),
            kept: Vec::new(),
            last_id: 0,
            capabilities: Some(capabilities),
        }
    }

    pub(crate) async fn legacy(gateway: &Gateway, capabilities: Value) -> Self {
        let mut wire = Self { capabilities: None, ..Self::modern(gateway, Value::Null) };
        wire.ask(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": capabilities}),
        )
        .await;
        wire.write(json!({"method": "notifications/initialized"})).await;
        wire
    }

    pub(crate) async fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.input.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    pub(crate) async fn send(&mut self, method: &str, mut params: Value) -> u32 {
        if let Some(capabilities) = &self.capabilities {
            params["_meta"] = modern_meta(capabilities);
        }
        self.last_id += 1;
        self.write(json!({"id": self.last_id, "method": method, "params": params})).await;
        self.last_id
    }

    pub(crate) async fn receive(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(place) = self.kept.iter().position(&is_wanted) {
                return self.kept.remove(place);
            }
            let line =
                tokio::time::timeout(std::time::Duration::from_secs(120), self.output.next_line())
                    .await;
            self.kept.push(serde_json::from_str(&line.unwrap().unwrap().unwrap()).unwrap());
        }
    }

    /// A request's result, or the whole response if that is an error.
    pub(crate) async fn answer(&mut self, id: u32) -> Value {
        let response =
            self.receive(|message| message["id"] == id && message["method"].is_null()).await;
        response.get("result").unwrap_or(&response).clone()
    }

    pub(crate) async fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params).await;
        self.answer(id).await
    }

    pub(crate) async fn call(&mut self, params: Value) -> Value {
        self.ask("tools/call", params).await
    }

    /// Returns once the gateway has let go of the request.
    pub(crate) async fn cancel(&mut self, id: u32, reason: &str) {
        self.write(json!({"method": "notifications/cancelled", "params": {"requestId": id, "reason": reason}})).await;
        self.ask("tools/list", json!({})).await;
    }

    pub(crate) fn heard(&self, method: &str) -> usize {
        self.kept.iter().filter(|message| message["method"] == method).count()
    }
}
