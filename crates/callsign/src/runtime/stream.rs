use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::Runtime;
use crate::telemetry::TraceParent;
use crate::{CallId, CallRecord, Cancellation, Context, ModelStep, Progress, Run, RunError, RunId};

/// How many events may be unread before the run waits for its listener.
const BACKLOG: usize = 256;

/// Something that has just happened in a run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum RunEvent {
    /// The run is recorded, or has been taken up again. It comes first.
    Started(RunId),
    /// A model wrote more text.
    #[non_exhaustive]
    Text {
        /// The agents from the run's own down to the one that writes.
        agent_path: Arc<[String]>,
        /// The new text.
        delta: String,
    },
    /// A model finished a turn.
    ModelCall(Box<ModelStep>),
    /// A call was requested, became ready, started or ended: see its state.
    Call(Box<CallRecord>),
    /// A call began to wait.
    Waiting(Box<CallRecord>),
    /// A running call reported progress.
    Progress(CallId, Progress),
}

/// A run under way. Dropping it cancels the run.
#[derive(Debug)]
#[must_use = "dropping the stream cancels the run"]
pub struct RunStream {
    events: Option<mpsc::Receiver<RunEvent>>,
    task: JoinHandle<Result<Run, RunError>>,
    halt: Option<Cancellation>,
}

/// A driver's end of a [`RunStream`].
#[derive(Debug)]
pub(crate) struct Link {
    pub(crate) events: Option<mpsc::Sender<RunEvent>>,
    /// Start nothing more. It follows the context's cancellation, but alone lets tools finish.
    pub(crate) halt: Cancellation,
}

impl RunStream {
    /// Drives a run in a task of its own, so that it is not dropped between a tool and its record.
    pub(super) fn spawn<F>(
        runtime: &Runtime,
        context: Option<Context>,
        streamed: bool,
        drive: impl FnOnce(Context, Link) -> F,
    ) -> Self
    where
        F: Future<Output = Result<Run, RunError>> + Send + 'static,
    {
        let context = context.unwrap_or_default();
        // After a restart the run would fall back from its user's secret to the one that all share.
        let clash = context
            .secret_audiences()
            .find(|audience| runtime.0.context.secret(audience).is_some());
        if let Some(audience) = clash {
            let refusal = RunError::Invalid(format!(
                "all runs share the secret for {audience:?}, so one cannot have its own"
            ));
            return Self { events: None, task: tokio::spawn(async { Err(refusal) }), halt: None };
        }
        let mut context = runtime.for_run(context);
        if let Some(current) = context.trace_parent().is_none().then(TraceParent::current).flatten()
        {
            context = context.with_trace_parent(current);
        }
        let (sender, events) = streamed.then(|| mpsc::channel(BACKLOG)).unzip();
        let halt = context.cancellation().child();
        let task = runtime
            .0
            .drivers
            .spawn(Box::pin(drive(context, Link { events: sender, halt: halt.clone() })));
        Self { events, task, halt: Some(halt) }
    }

    /// The next event, or `None` once the run has ended or paused. It is cancel safe.
    pub async fn next(&mut self) -> Option<RunEvent> {
        self.events.as_mut()?.recv().await
    }

    /// Skips any further events, and gives the run once it has ended or paused.
    pub async fn finish(mut self) -> Result<Run, RunError> {
        self.events = None;
        let finished = (&mut self.task).await;
        self.halt = None;
        finished.unwrap_or(Err(RunError::Interrupted))
    }
}

impl Drop for RunStream {
    fn drop(&mut self) {
        self.halt.iter().for_each(Cancellation::cancel);
    }
}
