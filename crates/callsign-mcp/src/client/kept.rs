use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::Fault;

/// How long callers wait on a server that has failed before.
const SHORT_PATIENCE: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// When an attempt that nobody waits for any more is given up.
const ATTEMPT_LIMIT: Duration = Duration::from_secs(300);

/// A value that a server is slow to give, or may fail to.
///
/// One attempt runs at a time, in a task of its own, and callers wait for it only so long. So a
/// server that hangs holds nobody up twice, and still joins when it answers.
pub(super) struct Kept<T>(Arc<Mutex<State<T>>>);

struct State<T> {
    value: Option<T>,
    attempt: Option<Attempt<T>>,
    failure: Option<Failure>,
}

struct Attempt<T> {
    outcome: Shared<BoxFuture<'static, Result<T, Fault>>>,
    task: AbortHandle,
    started: Instant,
}

struct Failure {
    fault: Fault,
    at: Instant,
    pause: Duration,
}

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(State { value: None, attempt: None, failure: None })))
    }
}

impl<T> Drop for Kept<T> {
    fn drop(&mut self) {
        self.clear();
    }
}

impl<T> Kept<T> {
    /// Stops the attempt, forgets any failure and gives up the value.
    pub(super) fn clear(&self) -> Option<T> {
        let mut state = self.0.lock();
        state.attempt.take().inspect(|attempt| attempt.task.abort());
        state.failure = None;
        state.value.take()
    }
}

impl<T: Clone + Send + Sync + 'static> Kept<T> {
    /// The last value, however old.
    pub(super) fn last(&self) -> Option<T> {
        self.0.lock().value.clone()
    }

    /// The kept value if it `is_good`, or else a new one.
    pub(super) async fn get<F: Future<Output = Result<T, Fault>> + Send + 'static>(
        &self,
        patience: Duration,
        is_good: impl FnOnce(&T) -> bool,
        make: impl FnOnce() -> F,
    ) -> Result<T, Fault> {
        let (outcome, until, earlier) = {
            let mut state = self.0.lock();
            if let Some(value) = state.value.as_ref().filter(|value| is_good(value)) {
                return Ok(value.clone());
            }
            if let Some(failure) =
                state.failure.as_ref().filter(|failure| failure.at.elapsed() < failure.pause)
            {
                return Err(failure.fault.clone());
            }
            let earlier = state.failure.as_ref().map(|failure| failure.fault.clone());
            let patience = if earlier.is_some() { patience.min(SHORT_PATIENCE) } else { patience };
            let attempt = state
                .attempt
                .get_or_insert_with(|| self.start(ATTEMPT_LIMIT.max(patience), make()));
            (attempt.outcome.clone(), attempt.started + patience, earlier)
        };
        let late = |_| Err(earlier.unwrap_or_else(|| silent(patience)));
        tokio::time::timeout_at(until, outcome).await.unwrap_or_else(late)
    }

    fn start(
        &self,
        limit: Duration,
        make: impl Future<Output = Result<T, Fault>> + Send + 'static,
    ) -> Attempt<T> {
        let state = self.0.clone();
        let task = tokio::spawn(async move {
            let outcome =
                tokio::time::timeout(limit, make).await.unwrap_or_else(|_| Err(silent(limit)));
            let mut state = state.lock();
            let pause =
                state.failure.take().map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last.pause * 2));
            state.attempt = None;
            match &outcome {
                Ok(value) => state.value = Some(value.clone()),
                // Another token may be on its way, and should not be kept waiting.
                Err(Fault::Unauthorized) => {}
                Err(fault) => {
                    state.failure =
                        Some(Failure { fault: fault.clone(), at: Instant::now(), pause })
                }
            }
            outcome
        });
        let abort = task.abort_handle();
        let outcome = task
            .map(|joined| joined.unwrap_or_else(|_| Err(Fault::Unsent("it was closed".into()))));
        Attempt { outcome: outcome.boxed().shared(), task: abort, started: Instant::now() }
    }
}

fn silent(time: Duration) -> Fault {
    Fault::Refused(format!("it has not answered in {} s", time.as_secs()))
}
