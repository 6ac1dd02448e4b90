//! The workflow of one run. It holds the run's id and a timer, and asks the ledger for all else.
//!
//! Histories outlive releases: the names here, the JSON of [`Next`] and the order of the commands
//! may change only behind `WorkflowContext::patched`.

use std::pin::pin;
use std::time::Duration;

use callsign::RunState;
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::workflows::select;
use temporalio_sdk::{
    ActivityOptions, ContinueAsNewOptions, SyncWorkflowContext, TimerOptions, WaitConditionOptions,
    WorkflowCancellationToken, WorkflowContext, WorkflowResult, WorkflowTermination,
};

use crate::activities::Steps;

/// A worker that is silent for this long is taken for dead, and its step goes to another.
pub(crate) const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);
/// The run's own limits bound a step, so Temporal's is out of the way.
const STEP_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(5);
/// After this many events the workflow starts a new history. Temporal's limit is 51,200.
const MAX_HISTORY: u32 = 600;

/// What the ledger says that a run needs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Next {
    Model,
    Tools,
    Wait { expires_in_ms: Option<u64> },
    Ended(RunState),
}

#[workflow]
#[derive(Debug, Default)]
pub(crate) struct RunWorkflow {
    /// The ledger may have changed since the last activity was scheduled.
    woken: bool,
}

#[workflow_methods]
impl RunWorkflow {
    #[run(name = "callsign.run")]
    pub(crate) async fn run(
        ctx: &mut WorkflowContext<Self>,
        run: String,
    ) -> WorkflowResult<RunState> {
        let mut driving = pin!(drive(ctx, &run).fuse());
        select! {
            ended = driving => return ended,
            _ = ctx.cancelled() => {}
        }
        // Cancelling goes through the ledger, where a running step hears of it and stops its tools.
        ctx.execute_activity(Steps::cancel, run.clone(), options()).await?;
        ctx.state_mut(|workflow| workflow.woken = true);
        match driving.await? {
            RunState::Cancelled => Err(WorkflowTermination::cancelled()),
            state => Ok(state),
        }
    }

    #[signal(name = "callsign.wake")]
    pub(crate) fn wake(&mut self, _ctx: &mut SyncWorkflowContext<Self>) {
        self.woken = true;
    }
}

async fn drive(ctx: &WorkflowContext<RunWorkflow>, run: &str) -> WorkflowResult<RunState> {
    let mut next = None;
    loop {
        let long = ctx.history_length() > MAX_HISTORY || ctx.continue_as_new_suggested();
        if long && !ctx.cancellation_token().is_cancelled() {
            ctx.continue_as_new(run.to_owned(), ContinueAsNewOptions::default())?;
        }
        if let Some(Next::Wait { expires_in_ms }) = next {
            wait(ctx, expires_in_ms.map(Duration::from_millis)).await;
        }
        ctx.state_mut(|workflow| workflow.woken = false);
        let run = run.to_owned();
        next = Some(match next {
            Some(Next::Ended(state)) => return Ok(state),
            Some(Next::Model) => ctx.execute_activity(Steps::model, run, options()).await?,
            Some(Next::Tools) => ctx.execute_activity(Steps::tools, run, options()).await?,
            Some(Next::Wait { .. }) | None => {
                ctx.execute_activity(Steps::look, run, options()).await?
            }
        });
    }
}

async fn wait(ctx: &WorkflowContext<RunWorkflow>, expiry: Option<Duration>) {
    let token = WorkflowCancellationToken::new();
    let options = WaitConditionOptions::builder().cancellation_token(token.clone()).build();
    let mut woken = pin!(ctx.wait_condition_with_options(|workflow| workflow.woken, options));
    let Some(expiry) = expiry else {
        _ = woken.await;
        return;
    };
    let mut expired =
        pin!(ctx.timer(TimerOptions::builder(expiry).cancellation_token(token.clone()).build()));
    select! {
        _ = woken => token.cancel(),
        _ = expired => {}
    }
}

/// Every activity may be tried for ever, because it finds in the ledger what an earlier try did.
fn options() -> ActivityOptions {
    ActivityOptions::with_start_to_close_timeout(STEP_TIMEOUT)
        .heartbeat_timeout(HEARTBEAT_TIMEOUT)
        .retry_policy(
            RetryPolicy::builder()
                .initial_interval(FIRST_RETRY_PAUSE)
                .maximum_interval(LONGEST_RETRY_PAUSE)
                .build(),
        )
        .cancellation_token(WorkflowCancellationToken::new())
        .build()
}

#[cfg(test)]
mod tests {
    use temporalio_client::WorkflowHistory;
    use temporalio_sdk::workflow_replayer::{WorkflowReplayer, WorkflowReplayerOptions};

    use super::*;

    async fn replay(history: &str) -> Result<(), callsign::BoxError> {
        let replayer = WorkflowReplayer::new(
            WorkflowReplayerOptions::new().register_workflow::<RunWorkflow>()?.build(),
        )?;
        Ok(replayer.replay_workflow(WorkflowHistory::from_json(history.as_bytes())?).await?)
    }

    /// If this fails, the change would strand the runs that are waiting at an upgrade.
    #[tokio::test]
    async fn the_histories_of_every_release_replay() {
        let files =
            std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/histories")).unwrap();
        let paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
        assert!(!paths.is_empty());
        for path in paths {
            let history = std::fs::read_to_string(&path).unwrap();
            replay(&history).await.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            assert!(replay(&history.replace("callsign.tools", "callsign.model")).await.is_err());
        }
    }
}
