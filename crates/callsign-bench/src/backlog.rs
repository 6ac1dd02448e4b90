//! What a ledger full of waiting calls costs.

use std::path::Path;
use std::time::Instant;

use callsign::ledger::CallQuery;
use callsign::{Answer, BoxError, CallState};
use serde_json::json;
use tokio::task::JoinSet;

use crate::median;
use crate::script::Script;

const SCRIPT: Script = Script { turns: 1, width: 1, pause: true };
const RUNS_AT_ONCE: usize = 256;
const PAGE: usize = 50;

/// Leaves `count` runs waiting, each for one approval.
pub(crate) async fn fill(ledger: &Path, count: usize) -> Result<(), BoxError> {
    let (runtime, mut runs) =
        (SCRIPT.runtime(callsign_store::open_file(ledger).await?)?, JoinSet::new());
    for _ in 0..count {
        if runs.len() == RUNS_AT_ONCE {
            runs.join_next().await.transpose()?.transpose()?;
        }
        runs.spawn(runtime.run("adder", "go").into_future());
    }
    Ok(runs.join_all().await.into_iter().try_for_each(|run| run.map(drop))?)
}

/// Times the approval of each call on the first page of those that wait.
pub(crate) async fn measure(ledger: &Path) -> Result<(), BoxError> {
    let (ledger, mut times) = (callsign_store::open_file(ledger).await?, Vec::new());
    for call in ledger.calls(CallQuery::new().state(CallState::Waiting).limit(PAGE)).await? {
        let start = Instant::now();
        ledger.answer(&call, Answer::approve()).await?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    if times.is_empty() {
        return Err("no call waits in that ledger".into());
    }
    println!("{}", json!({"approval_ms": median(times)}));
    Ok(())
}
