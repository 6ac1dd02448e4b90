//! A model and a tool that cost next to nothing, so that what is left is the runtime.

use callsign::model::{Model, ModelError, ModelRequest, ModelResponse, ToolCall};
use callsign::rules::{Action, Rules};
use callsign::{Agent, Answer, BoxError, Ledger, Limits, Runtime, RuntimeBuilder, tool};

/// The shape of one run, which ends with one more turn: the answer.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Script {
    pub(crate) turns: usize,
    pub(crate) width: usize,
    /// Whether each call needs approval.
    pub(crate) pause: bool,
}

impl Model for Script {
    fn name(&self) -> &str {
        "script"
    }

    async fn respond(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        let turn = request.messages().len() / 2;
        if turn == self.turns {
            return Ok(ModelResponse::from_text("done"));
        }
        let call = |n| {
            ToolCall::new("add", format!(r#"{{"a":{n},"b":1}}"#))
                .with_provider_call_id(format!("call_{n}"))
        };
        Ok(ModelResponse::from_calls((turn * self.width..(turn + 1) * self.width).map(call)))
    }
}

/// Adds two integers.
#[tool]
async fn add(a: i64, b: i64) -> i64 {
    a + b
}

impl Script {
    pub(crate) fn calls(self) -> usize {
        self.turns * self.width
    }

    pub(crate) fn runtime(self, ledger: Ledger) -> Result<Runtime, BoxError> {
        Ok(self.builder()?.ledger(ledger).build()?)
    }

    pub(crate) fn builder(self) -> Result<RuntimeBuilder, BoxError> {
        let agent = Agent::builder("adder", self)
            .tool(add())
            .limits(Limits::new().with_turns(u32::MAX))
            .build()?;
        let rules = Rules::default().with_default_action(if self.pause {
            Action::Ask
        } else {
            Action::Allow
        });
        Ok(Runtime::builder("bench").agent(agent).rules(rules))
    }

    /// Makes one run, and checks that each call ran once, with its own arguments and no sooner than allowed.
    pub(crate) async fn run(self, runtime: &Runtime) -> Result<(), BoxError> {
        let mut run = runtime.run("adder", "go").await?;
        if self.pause {
            let call =
                run.approvals().find(|call| call.attempts() == 0).ok_or("the call did not wait")?;
            runtime.ledger().answer(call, Answer::approve()).await?;
            run = runtime.resume(run.id()).await?;
        }
        let once = run.calls().iter().filter(|call| call.attempts() == 1);
        let sum: usize = once.filter_map(|call| call.output()?.text().parse::<usize>().ok()).sum();
        let right = sum == self.calls() * (self.calls() + 1) / 2
            && run.model_steps().len() == self.turns + 1;
        if right && run.text().as_deref() == Some("done") {
            Ok(())
        } else {
            Err(format!("a wrong run: {run:?}").into())
        }
    }
}
