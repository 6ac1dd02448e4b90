//! Runs an agent as the body of a call.

use futures_util::future::BoxFuture;
use serde::Deserialize;

use super::thread::Thread;
use crate::agent::Delegate;
use crate::machine::{Ending, Event, Session};
use crate::model::Message;
use crate::{Call, Content, FailureKind, Output, Reply, RunError, ToolError};

/// Starts or goes on with the call's sub-agent, whose events are part of the same run.
pub(crate) fn delegate(delegate: &Delegate, call: Call) -> BoxFuture<'_, Result<Reply, ToolError>> {
    #[derive(Deserialize)]
    struct Arguments {
        input: String,
    }

    Box::pin(async move {
        let (driver, depth) = (&call.attempt.driver, call.attempt.driver.limits.depth);
        if call.agent_path().len() >= depth {
            return Err(ToolError::of(
                FailureKind::Limit,
                format!("The call did not run: agents may be nested only {depth} deep."),
            ));
        }
        let input = match delegate.session {
            Session::Team => None,
            _ => Some(Message::user(call.read_arguments::<Arguments>()?.input)),
        };
        call.attempt.notes.lock().slot = None;
        let ending = advance(delegate, &call, input).await.unwrap_or_else(|error| {
            driver.fail(error);
            None
        });
        match ending {
            None => Ok(Reply::Suspended),
            Some(Ending::Completed { output, metadata }) => {
                let content = output
                    .map(|json| json.read::<String>().map_or(Content::Json(json), Content::Text));
                Ok(content.into_iter().collect::<Output>().with_all_metadata(metadata).into())
            }
            Some(Ending::Failed(failure)) => {
                Err(ToolError::new(format!("The agent gave no answer ({}).", failure.kind))
                    .with_detail(failure.message))
            }
            Some(Ending::Cancelled) => Err(ToolError::cancelled()),
        }
    })
}

async fn advance(
    delegate: &Delegate,
    call: &Call,
    mut input: Option<Message>,
) -> Result<Option<Ending>, RunError> {
    let (driver, place, agent) = (&call.attempt.driver, call.attempt.place, &delegate.agent);
    let mut values = call
        .attempt
        .notes
        .lock()
        .effects
        .as_ref()
        .map(|effects| effects.values.clone())
        .unwrap_or_default();
    call.context.scrubber().scrub(&mut values);
    call.context.scrubber().scrub(&mut input);
    let open = || Event::ThreadOpened {
        parent: call.id(),
        agent: agent.0.name.clone(),
        session: delegate.session,
        input: input.clone(),
        values: values.clone(),
    };
    driver
        .commit(|machine| machine.slots[place].child.is_none().then(open).into_iter().collect())
        .await?;
    let Some(id) = driver.journal.read().await?.slots[place].child else { return Ok(None) };

    let span = driver.tracer.agent(Some(agent), call.run_id(), &call.context, &[]);
    let context = span.iter().fold(call.context.clone(), |context, span| {
        context.with_trace_parent(span.trace_parent().clone())
    });
    let mut thread = Thread::new(driver, id, Some(agent.clone()), context, span, None);
    thread.advance().await;
    thread.finish_span().await;

    let machine = driver.journal.read().await?;
    let child = &machine.threads[id];
    if child.ending.is_some() && !child.writes.is_empty() {
        call.effect(|effects| effects.values.extend(child.writes.clone()));
    }
    Ok(child.ending.clone())
}
