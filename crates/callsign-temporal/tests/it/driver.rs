//! Runs the behaviour suite on Temporal. Each start and resume has a new worker.

use std::cell::Cell;

use callsign::{Ledger, Run, RunId, RunRequest, Runtime};
use callsign_temporal::Temporal;

thread_local! {
    /// Names the schema and the task queue of this thread's latest ledger.
    static NAME: Cell<u64> = const { Cell::new(0) };
}

pub(crate) fn address() -> String {
    std::env::var("TEMPORAL_ADDRESS").expect("`.ci/suites/temporal` sets TEMPORAL_ADDRESS")
}

pub(crate) async fn ledger() -> Ledger {
    NAME.set(rand::random());
    let url = std::env::var("POSTGRES_URL").expect("`.ci/suites/temporal` sets POSTGRES_URL");
    callsign_store::open(&format!("{url}?schema=test_{:x}&sslmode=disable", NAME.get()))
        .await
        .unwrap()
}

pub(crate) async fn connect(runtime: &Runtime) -> Temporal {
    Temporal::builder(address())
        .task_queue(format!("test-{:x}", NAME.get()))
        .connect(runtime)
        .await
        .unwrap()
}

/// Keeps a worker going for as long as `task` takes.
pub(crate) async fn working<T>(temporal: &Temporal, task: impl Future<Output = T>) -> T {
    let mut value = None;
    temporal.work(async { value = Some(task.await) }).await.unwrap();
    value.unwrap()
}

pub(crate) async fn start(runtime: &Runtime, request: RunRequest) -> Run {
    let temporal = connect(runtime).await;
    let run = temporal.start(request).await.unwrap().id();
    working(&temporal, temporal.wait(run)).await.unwrap()
}

pub(crate) async fn resume(runtime: &Runtime, run: RunId) -> Run {
    let temporal = connect(runtime).await;
    temporal.resume(runtime.resume(run)).await.unwrap();
    working(&temporal, temporal.wait(run)).await.unwrap()
}
