//! One tool serves two users, each with their own token. A third has none, so their call waits.

use std::collections::HashMap;

use callsign::model::ToolCall;
use callsign::{BoxError, Call, CallState, Context, Principal, Runtime, ToolError, tool};

/// Stands in for a service that knows its users by their tokens.
struct Calendar(HashMap<&'static str, &'static str>);

/// Gives the user's next meeting.
#[tool(read_only, credential = "calendar")]
async fn next_meeting(call: Call) -> Result<&'static str, ToolError> {
    let Calendar(meetings) = call.context().dependency().ok_or("no calendar was given")?;
    let token = call.credential().ok_or("no credential")?;
    meetings.get(token.expose()).copied().ok_or_else(|| ToolError::new("Nothing is planned."))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let calendar =
        Calendar(HashMap::from([("ada's token", "Review at 10"), ("bob's token", "Lunch at 12")]));
    let runtime = Runtime::builder("diary")
        .context(Context::new().with_dependency(calendar))
        .tool(next_meeting())
        .build()?;

    for (user, token) in [("ada", Some("ada's token")), ("bob", Some("bob's token")), ("cyd", None)]
    {
        let mut context = Context::new().with_principal(Principal::new(user));
        if let Some(token) = token {
            context = context.with_secret("calendar", token);
        }
        let run = runtime.submit([ToolCall::new("next_meeting", "{}")]).context(context).await?;
        let call = &run.calls()[0];
        match call.output() {
            Some(output) => println!("{user}: {}", output.text()),
            None => println!("{user} must sign in: {:?}", run.waiting_metadata()),
        }
        assert_eq!(
            call.state(),
            if token.is_some() { CallState::Completed } else { CallState::Waiting }
        );
    }
    Ok(())
}
