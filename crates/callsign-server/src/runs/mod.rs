//! Drives runs in tasks of their own, so that no run depends on a connection.

mod claim;
mod trail;
pub(crate) mod upkeep;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use callsign::{
    Cancellation, Context, RunError, RunEvent, RunId, RunRequest, RunStream, Timestamp,
};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

pub(crate) use self::claim::Claim;
use self::claim::Claims;
pub(crate) use self::trail::Trail;
use crate::app::App;
use crate::error::ApiError;

/// How long a paused run's secrets stay in memory.
const SECRETS_KEPT: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a run that could not be driven is left alone.
const RETRY_AFTER: Duration = Duration::from_secs(30);

/// The runs that this process drives.
pub(crate) struct Runner {
    /// False where something else, such as Temporal, drives them.
    drives: bool,
    slots: Arc<Semaphore>,
    claims: Claims,
    /// A context of nothing but the run's secrets, and when to forget it.
    secrets: Mutex<HashMap<RunId, (Context, Instant)>>,
    stalled: Mutex<HashMap<RunId, Instant>>,
    pub(crate) tasks: TaskTracker,
    /// Signalled once the time to drain is over.
    pub(crate) stopped: Cancellation,
}

/// Room for one more run.
pub(crate) struct Slot {
    _permit: OwnedSemaphorePermit,
}

/// What a run's driver tells the request that waits for it. All but text is in the ledger.
pub(crate) enum Notice {
    /// The run's own agent wrote more.
    Text(String),
    /// That agent's turn that started at this time is recorded, and all its text has been told.
    Turn(Timestamp),
    /// Something else is recorded.
    Recorded,
    Failed(RunError),
}

/// It ends when the driver does. It is unbounded so that a slow client holds up no run.
pub(crate) type Notices = mpsc::UnboundedReceiver<Notice>;

impl Runner {
    pub(crate) fn new(drives: bool, slots: usize) -> Self {
        Self {
            drives,
            slots: Arc::new(Semaphore::new(slots.min(Semaphore::MAX_PERMITS))),
            claims: Claims::default(),
            secrets: Mutex::default(),
            stalled: Mutex::default(),
            tasks: TaskTracker::new(),
            stopped: Cancellation::new(),
        }
    }

    pub(crate) fn admit(&self) -> Result<Slot, ApiError> {
        let full = |_| {
            ApiError::too_many("too_many_runs", "the server is driving as many runs as it may", 1)
        };
        self.slots.clone().try_acquire_owned().map(|_permit| Slot { _permit }).map_err(full)
    }

    /// Keeps the context's secrets for the run, and adds those that were kept before.
    fn with_secrets(&self, run: RunId, context: Context) -> Context {
        let mut secrets = self.secrets.lock();
        let kept = secrets.remove(&run).map(|(kept, _)| kept).unwrap_or_default();
        let all = add_secrets(kept, &context);
        if all.secret_audiences().next().is_some() {
            secrets.insert(run, (all.clone(), Instant::now() + SECRETS_KEPT));
        }
        add_secrets(context, &all)
    }

    fn stall(&self, run: RunId, error: &RunError) {
        if !matches!(error, RunError::Interrupted | RunError::Busy(_)) {
            tracing::warn!(%run, %error, "a run could not be driven, and will be tried again");
            self.stalled.lock().insert(run, Instant::now() + RETRY_AFTER);
        }
    }
}

fn add_secrets(to: Context, from: &Context) -> Context {
    let secrets =
        from.secret_audiences().filter_map(|audience| Some((audience, from.secret(audience)?)));
    secrets.fold(to, |to, (audience, secret)| to.with_secret(audience, secret.clone()))
}

/// Starts a run, or with a key that has been used finds the run that it started.
pub(crate) async fn start(
    app: &App,
    request: RunRequest,
    context: Context,
    key: Option<&str>,
) -> Result<(RunId, Option<Notices>), ApiError> {
    let slot = app.runner.admit()?;
    let request = request.context(context.clone().with_dependency(app.addresses.clone()));
    let request = key.into_iter().fold(request, RunRequest::idempotency_key);
    // Recording finds a key's run at once, even while that is being driven, but takes no secrets.
    let records =
        !app.runner.drives || (key.is_some() && context.secret_audiences().next().is_none());
    let (tasks, app) = (&app.runner.tasks, app.clone());
    let started = tasks.spawn(async move {
        if records {
            let run = request.record().await?.id();
            return Ok((
                run,
                Claim::or_later(&app, run).and_then(|claim| resume(claim, slot, Context::new())),
            ));
        }
        let mut stream = request.stream();
        let Some(RunEvent::Started(run)) = stream.next().await else {
            return Ok((stream.finish().await?.id(), None));
        };
        app.runner.with_secrets(run, context);
        Ok((run, Some(spawn(Claim::new(&app, run), slot, stream))))
    });
    Ok(started.await.unwrap_or(Err(RunError::Interrupted))?)
}

/// Where workers drive, records the context with which a run is to go on, or refuses its secrets.
pub(crate) async fn hand_over(app: &App, run: RunId, context: &Context) -> Result<(), RunError> {
    if !app.runner.drives {
        app.runtime.resume(run).context(context.clone()).wait_if_busy().record().await?;
    }
    Ok(())
}

/// Replaces a run's own instructions. None of its secrets is recorded with them.
pub(crate) async fn instruct(
    Claim { app, run }: &Claim,
    instructions: &str,
    context: &Context,
) -> Result<(), RunError> {
    let context = app.runtime.context_for(app.runner.with_secrets(*run, context.clone()));
    app.runtime
        .resume(*run)
        .instructions(context.scrub(instructions))
        .wait_if_busy()
        .record()
        .await
        .map(drop)
}

/// Goes on with a claimed run, after any driver that still has it.
pub(crate) fn resume(claim: Claim, slot: Slot, context: Context) -> Option<Notices> {
    let stream =
        claim.app.runner.drives.then(|| resumption(&claim, context).wait_if_busy().stream())?;
    Some(spawn(claim, slot, stream))
}

fn resumption(Claim { app, run }: &Claim, context: Context) -> callsign::ResumeRequest {
    let context = app.runner.with_secrets(*run, context).with_dependency(app.addresses.clone());
    app.runtime.resume(*run).context(context)
}

fn spawn(claim: Claim, slot: Slot, mut stream: RunStream) -> Notices {
    let (sender, notices) = mpsc::unbounded_channel();
    claim.app.runner.tasks.clone().spawn(async move {
        while let Some(event) = stream.next().await {
            _ = sender.send(match event {
                RunEvent::Text { agent_path, delta, .. } if agent_path.len() == 1 => {
                    Notice::Text(delta)
                }
                RunEvent::ModelCall(step) if step.parent_call_id().is_none() => {
                    Notice::Turn(step.started_at())
                }
                RunEvent::Text { .. } | RunEvent::Progress(..) => continue,
                _ => Notice::Recorded,
            });
        }
        let driven = stream.finish().await;
        // Whoever hears the end may start another run at once.
        drop(slot);
        if let Err(error) = driven {
            claim.app.runner.stall(claim.run, &error);
            _ = sender.send(Notice::Failed(error));
        }
    });
    notices
}

/// Resumes a run that may have work to do, if it is an agent's and this owner's. The gateway looks
/// after its own.
pub(crate) fn wake(app: &App, run: RunId) {
    if !app.runner.drives || app.closing.is_cancelled() {
        return;
    }
    let Some(claim) = Claim::or_later(app, run) else { return };
    app.runner.tasks.spawn(async move {
        if let Err(error) = take_up(&claim).await {
            claim.app.runner.stall(run, &error);
        }
    });
}

async fn take_up(claim: &Claim) -> Result<(), RunError> {
    let (app, ledger) = (&claim.app, claim.app.ledger());
    let record = ledger.run_record(claim.run).await?;
    if !record.is_some_and(|run| {
        run.is_resumable() && run.agent().is_some() && run.owner() == app.runtime.owner()
    }) {
        return Ok(());
    }
    let _slot = tokio::select! {
        slot = app.runner.slots.acquire() => slot,
        () = app.closing.cancelled() => return Ok(()),
    };
    resumption(claim, Context::new()).await.map(drop)
}

/// Waits for the next news of a run: from its driver while that is here, and else from the ledger.
pub(crate) async fn news(
    app: &App,
    trail: &Trail,
    notices: &mut Option<Notices>,
) -> Result<Notice, ApiError> {
    if let Some(receiver) = notices {
        let notice = receiver.recv().await;
        notices.take_if(|_| notice.is_none());
        return Ok(notice.unwrap_or(Notice::Recorded));
    }
    tokio::select! {
        changed = trail.changed() => Ok(changed.map(|()| Notice::Recorded)?),
        () = app.runner.stopped.cancelled() => Ok(Notice::Failed(RunError::Interrupted)),
    }
}

/// The refusal to give when a run's driver has failed. A client must not start the run anew.
pub(crate) fn interrupted(run: RunId, error: RunError) -> ApiError {
    let error = ApiError::from(error);
    if error.status() != StatusCode::SERVICE_UNAVAILABLE {
        return error;
    }
    ApiError::new(
        error.status(),
        "interrupted",
        format!("{run} is recorded and will go on later: {error}"),
    )
    .without_retry()
}
