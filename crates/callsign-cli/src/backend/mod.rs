//! Runs and calls, whether they are in a ledger here or behind a server.

mod filter;
mod local;
mod lookup;

use std::time::Duration;

use callsign::ledger::{Grant, Mask, ToolStats};
use callsign::model::Usage;
use callsign::{Answer, CallId, CallRecord, Context, Run, RunId, RunRecord, Timestamp, WaitId};
use serde::{Deserialize, Serialize};

pub(crate) use self::filter::{CallFilter, Page, RunFilter};
pub(crate) use self::local::{Local, relay, with_os_user};
pub(crate) use self::lookup::{find_call, find_run};
use crate::error::Result;

/// What the commands on runs and calls need.
pub(crate) trait Backend {
    /// One call.
    async fn call(&self, id: CallId) -> Result<Option<CallRecord>>;

    /// One page of calls. It may be shorter than its limit, and is empty at the end.
    async fn calls(&self, filter: &CallFilter, page: Page<CallId>) -> Result<Vec<CallRecord>>;

    /// Starts to follow the ledger. What it gives then yields each later change to a call.
    async fn follow(&self) -> Result<impl Changes>;

    /// Counts and latency by tool.
    async fn stats(&self, filter: &CallFilter) -> Result<Vec<ToolStats>>;

    /// One run, with its steps.
    async fn run(&self, id: RunId) -> Result<Option<RunView>>;

    /// One page of runs. It may be shorter than its limit, and is empty at the end.
    async fn runs(&self, filter: &RunFilter, page: Page<RunId>) -> Result<Vec<RunRecord>>;

    /// Records an answer in the name of whoever is using the backend, and gives the call.
    async fn answer(
        &self,
        call: CallId,
        wait: Option<WaitId>,
        answer: Answer,
    ) -> Result<CallRecord>;

    /// Cancels a run, and gives it.
    async fn cancel(&self, run: RunId) -> Result<RunView>;

    /// Deletes the runs that ended before a time, and counts them.
    async fn prune(&self, before: Timestamp) -> Result<u64>;

    /// Approves later calls like this one, for a time.
    async fn grant(&self, like: &CallRecord, lasting: Duration) -> Result<Grant>;

    /// The grants that hold now.
    async fn grants(&self) -> Result<Vec<Grant>>;

    /// Ends a grant.
    async fn revoke(&self, grant: CallId) -> Result<()>;

    /// Starts or resumes a run, tells `watch` what happens as far as that is known, and gives the
    /// run once it has ended or paused. Ctrl-C cancels the context, and the run with it.
    async fn drive(
        &self,
        order: Order,
        context: Context,
        watch: &mut dyn FnMut(Event),
    ) -> Result<RunView>;

    /// Where it looks, as words to follow "there is no call".
    fn whereabouts(&self) -> String {
        "on the server".to_owned()
    }

    /// Ends whatever was launched, once the running calls are recorded.
    async fn close(&self) {}
}

/// The calls that change, from [`Backend::follow`].
pub(crate) trait Changes {
    /// Waits for changes, and gives those calls as they then stand. It may give none, or one twice.
    async fn next(&mut self) -> Result<Vec<CallRecord>>;
}

/// What to drive. Its context has a principal only if `--user` or `--tenant` was given.
#[derive(Debug)]
pub(crate) enum Order {
    /// A new run. Without a name, it is of the only agent.
    Start {
        agent: Option<String>,
        prompt: String,
        after: Option<RunId>,
    },
    Resume(RunId),
}

/// Something that has just happened in a run.
#[derive(Debug)]
pub(crate) enum Event {
    /// The run is recorded.
    Started(RunId),
    /// The last agent of the path wrote more text.
    Text { agent_path: Vec<String>, delta: String },
    /// A model finished its turn.
    TurnEnded,
    /// A call is in a new state.
    Call(Box<CallRecord>),
    /// A running call said how far it is.
    Progress(CallId, String),
}

/// A run with its steps.
#[derive(Debug)]
pub(crate) struct RunView {
    pub(crate) record: RunRecord,
    pub(crate) calls: Vec<CallRecord>,
    pub(crate) model_steps: Vec<ModelStep>,
}

/// One call of a model. It reads the JSON of [`callsign::ModelStep`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ModelStep {
    pub(crate) agent_path: Vec<String>,
    pub(crate) parent_call_id: Option<CallId>,
    pub(crate) model: String,
    pub(crate) text: String,
    pub(crate) call_ids: Vec<CallId>,
    pub(crate) usage: Usage,
    pub(crate) finish_reason: String,
    pub(crate) started_at: Timestamp,
    pub(crate) ended_at: Timestamp,
}

impl From<Run> for RunView {
    fn from(run: Run) -> Self {
        let steps = run.model_steps().iter().map(|step| ModelStep {
            agent_path: step.agent_path().to_vec(),
            parent_call_id: step.parent_call_id(),
            model: step.model().to_owned(),
            text: step.text().into_owned(),
            call_ids: step.call_ids().to_vec(),
            usage: step.usage(),
            finish_reason: step.finish_reason().to_string(),
            started_at: step.started_at(),
            ended_at: step.ended_at(),
        });
        Self { record: (*run).clone(), calls: run.calls().to_vec(), model_steps: steps.collect() }
    }
}

impl RunView {
    pub(crate) fn masked(self, mask: &Mask) -> Self {
        Self { calls: self.calls.into_iter().map(|call| mask.apply(call)).collect(), ..self }
    }

    /// The calls that wait, however deep among sub-agents.
    pub(crate) fn waiting(&self) -> impl Iterator<Item = &CallRecord> {
        self.calls.iter().filter(|call| call.waiting().is_some())
    }
}
