//! A ledger full of waiting calls.

use std::path::Path;

use callsign::BoxError;
use tokio::task::JoinSet;

use crate::script::Script;

const SCRIPT: Script = Script { turns: 1, width: 1, pause: true };
const RUNS_AT_ONCE: usize = 256;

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
