//! A tool asks for approval with the cost, then hands its work to a job that reports back.

use callsign::ledger::CallQuery;
use callsign::model::ScriptedModel;
use callsign::{Agent, Answer, BoxError, Call, Output, RunState, Runtime, Wait, tool};

const CENTS_PER_FRAME: u64 = 3;

/// Renders a film.
#[tool]
async fn render(call: Call, frames: u32) -> Wait {
    match call.approval() {
        None => Wait::approval().with_metadata("cost_cents", u64::from(frames) * CENTS_PER_FRAME),
        Some(_) => Wait::result().with_metadata("task_id", "farm-17"),
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let model = ScriptedModel::new()
        .then_call("call-1", "render", r#"{"frames":2400}"#)
        .then_say("Your film is ready.");
    let runtime = Runtime::builder("studio")
        .agent(Agent::builder("director", model).tool(render()).build()?)
        .build()?;

    let run = runtime.run("director", "Render the trailer.").await?;
    println!("to approve: {:?}", run.waiting_metadata());
    for call in run.approvals() {
        runtime.ledger().answer(call, Answer::approve().by("ada")).await?;
    }
    println!("deferred: {:?}", runtime.resume(run.id()).await?.waiting_metadata());

    // The job, which could be in another process, knows only its own id.
    for call in runtime.ledger().calls(CallQuery::new().metadata("task_id", "farm-17")).await? {
        let output = Output::new("trailer.mp4").with_metadata("gpu_seconds", 912);
        runtime.ledger().answer(&call, Answer::result(output)).await?;
    }
    let run = runtime.resume(run.id()).await?;
    println!(
        "{}\n{}",
        run.text().unwrap_or_default(),
        serde_json::to_string_pretty(&run.calls()[0].output())?
    );
    assert_eq!(run.state(), RunState::Completed);
    Ok(())
}
