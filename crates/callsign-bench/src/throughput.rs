//! Durable calls with effects in a second, when many runs share the disk.

use std::io::{Seek, Write};
use std::path::Path;
use std::time::Instant;

use callsign::BoxError;
use serde_json::json;
use tokio::task::JoinSet;

use crate::median;
use crate::script::Script;

const SAMPLES: usize = 5;
const RUNS_AT_ONCE: usize = 256;
const SCRIPT: Script = Script { turns: 20, width: 1, pause: false };

pub(crate) async fn measure() -> Result<(), BoxError> {
    let (directory, mut rates) = (tempfile::tempdir()?, Vec::new());
    let runtime =
        SCRIPT.runtime(callsign_store::open_file(directory.path().join("ledger.db")).await?)?;
    for _ in 0..SAMPLES {
        let (start, mut runs) = (Instant::now(), JoinSet::new());
        for runtime in std::iter::repeat_n(runtime.clone(), RUNS_AT_ONCE) {
            runs.spawn(async move { SCRIPT.run(&runtime).await });
        }
        runs.join_all().await.into_iter().collect::<Result<(), _>>()?;
        rates.push((RUNS_AT_ONCE * SCRIPT.calls()) as f64 / start.elapsed().as_secs_f64());
    }
    let syncs = sync_rate(&directory.path().join("probe"))?;
    println!(
        "{}",
        json!({"calls_per_second": median(rates), "disk_syncs_per_second": syncs.round()})
    );
    Ok(())
}

/// How often the disk can take one page and sync it.
fn sync_rate(path: &Path) -> std::io::Result<f64> {
    const SYNCS: u32 = 1000;
    let (mut file, start) = (std::fs::File::create(path)?, Instant::now());
    for round in 0..SYNCS {
        file.rewind()?;
        file.write_all(&[round as u8; 4096])?;
        file.sync_data()?;
    }
    Ok(f64::from(SYNCS) / start.elapsed().as_secs_f64())
}
