//! Counts and latency by tool.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CallQuery, Ledger, LedgerError};
use crate::CallState;

/// How the calls of one tool have gone.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ToolStats {
    tool: String,
    calls: u64,
    states: BTreeMap<String, u64>,
    median_ms: Option<f64>,
    p95_ms: Option<f64>,
}

impl ToolStats {
    /// The tool's qualified name.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// How many calls it has had.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// How many of them are in a state.
    pub fn count(&self, state: CallState) -> u64 {
        self.states.get(state.as_str()).copied().unwrap_or(0)
    }

    /// The median time from a call's start to its end. Waiting for approval does not count.
    pub fn median(&self) -> Option<Duration> {
        self.median_ms.and_then(duration)
    }

    /// The 95th percentile of that time.
    pub fn p95(&self) -> Option<Duration> {
        self.p95_ms.and_then(duration)
    }
}

fn duration(millis: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(millis / 1e3).ok()
}

/// The nearest-rank percentile of sorted times, in milliseconds.
fn percentile(sorted: &[Duration], percent: usize) -> Option<f64> {
    let rank = (sorted.len() * percent).div_ceil(100).checked_sub(1)?;
    Some(sorted[rank].as_micros() as f64 / 1e3)
}

impl Ledger {
    /// Statistics of all the calls that match, by tool name. The query's limit does not apply.
    pub async fn stats(&self, query: CallQuery) -> Result<Vec<ToolStats>, LedgerError> {
        let mut tools: BTreeMap<String, (ToolStats, Vec<Duration>)> = BTreeMap::new();
        let mut pages = self.pages(query);
        while let Some(calls) = pages.next().await? {
            for call in calls {
                let (stats, times) = tools.entry(call.tool().to_owned()).or_default();
                stats.calls += 1;
                *stats.states.entry(call.state().to_string()).or_default() += 1;
                if matches!(call.state(), CallState::Completed | CallState::Failed) {
                    times.extend(
                        call.ended_at().zip(call.started_at()).map(|(end, start)| end.since(start)),
                    );
                }
            }
        }
        let summary = |(tool, (stats, mut times)): (String, (ToolStats, Vec<Duration>))| {
            times.sort_unstable();
            ToolStats {
                tool,
                median_ms: percentile(&times, 50),
                p95_ms: percentile(&times, 95),
                ..stats
            }
        };
        Ok(tools.into_iter().map(summary).collect())
    }
}
