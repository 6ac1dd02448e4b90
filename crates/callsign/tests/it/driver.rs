//! Runs the behaviour suite on the Tokio driver.

use callsign::{Ledger, Run, RunId, RunRequest, Runtime};

pub(crate) async fn ledger() -> Ledger {
    Ledger::in_memory()
}

pub(crate) async fn start(_: &Runtime, request: RunRequest) -> Run {
    request.await.unwrap()
}

pub(crate) async fn resume(runtime: &Runtime, run: RunId) -> Run {
    runtime.resume(run).await.unwrap()
}
