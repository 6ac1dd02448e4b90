//! CPU time and ledger bytes for each call.

use std::path::Path;
use std::time::{Duration, Instant};

use callsign::telemetry::Telemetry;
use callsign::{BoxError, Ledger};
use cpu_time::ProcessTime;
use serde_json::json;

use crate::median;
use crate::script::Script;

const SAMPLES: usize = 9;
const CALLS_PER_SAMPLE: usize = 2000;
const WORKLOADS: [(&str, Script); 5] = [
    ("single", Script { turns: 1, width: 1, pause: false }),
    ("wide", Script { turns: 1, width: 100, pause: false }),
    ("deep20", Script { turns: 20, width: 1, pause: false }),
    ("deep200", Script { turns: 200, width: 1, pause: false }),
    ("pause", Script { turns: 1, width: 1, pause: true }),
];

pub(crate) async fn measure(storage: &str, only: &[&str]) -> Result<(), BoxError> {
    for (workload, script) in
        WORKLOADS.into_iter().filter(|(name, _)| only.is_empty() || only.contains(name))
    {
        let (mut cpu, mut wall, mut bytes) = (Vec::new(), Vec::new(), Vec::new());
        let per_call = |total: f64| total / CALLS_PER_SAMPLE as f64;
        for _ in 0..SAMPLES {
            let directory = tempfile::tempdir()?;
            let file = directory.path().join("ledger.db");
            let ledger = if storage == "sqlite" {
                callsign_store::open_file(&file).await?
            } else {
                Ledger::in_memory()
            };
            let runtime = script.runtime(ledger)?;
            let (cpu_start, wall_start) = (ProcessTime::try_now()?, Instant::now());
            for _ in 0..CALLS_PER_SAMPLE / script.calls() {
                script.run(&runtime).await?;
            }
            cpu.push(per_call(cpu_start.try_elapsed()?.as_secs_f64() * 1e6));
            wall.push(per_call(wall_start.elapsed().as_secs_f64() * 1e6));
            drop(runtime);
            bytes.push(per_call(size_once_closed(&file).await? as f64));
        }
        let line = json!({
            "peer": "callsign", "storage": storage, "workload": workload,
            "cpu_us_per_call": median(cpu), "wall_us_per_call": median(wall), "bytes_per_call": median(bytes),
        });
        println!("{line}");
    }
    Ok(())
}

/// A ledger's file is whole only when its log is gone, and a background task may close it last.
async fn size_once_closed(file: &Path) -> Result<u64, BoxError> {
    let closed = async {
        while file.with_extension("db-wal").exists() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    let in_time = tokio::time::timeout(Duration::from_secs(10), closed).await;
    in_time.map_err(|_| "the ledger was not closed")?;
    Ok(file.metadata().map_or(0, |file| file.len()))
}

/// What spans and metrics add when nothing exports them: the median over pairs of short samples,
/// one with telemetry on and one with it off.
pub(crate) async fn measure_tracing() -> Result<(), BoxError> {
    const PAIRS: usize = 201;
    const RUNS: usize = 200;
    let ((_, single), mut added) = (WORKLOADS[0], Vec::new());
    let time = async |telemetry| {
        let (runtime, start) =
            (single.builder()?.telemetry(telemetry).build()?, ProcessTime::try_now()?);
        for _ in 0..RUNS {
            single.run(&runtime).await?;
        }
        Ok::<_, BoxError>(start.try_elapsed()?.as_secs_f64() * 1e6 / RUNS as f64)
    };
    for _ in 0..PAIRS {
        added.push(time(Telemetry::new()).await? - time(Telemetry::off()).await?);
    }
    println!("{}", json!({"tracing_us_per_call": median(added)}));
    Ok(())
}
