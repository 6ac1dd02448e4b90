//! Bounds on what a run may use.

use std::time::Duration;

/// Bounds on a run. Set them on the runtime, or on an agent to replace the runtime's.
///
/// Turns, calls per turn, retries and the result budget hold for each agent. The others hold for
/// the whole run, and are those of the agent that it starts with.
#[derive(Debug, Clone)]
pub struct Limits {
    pub(crate) turns: u32,
    pub(crate) calls_per_turn: usize,
    pub(crate) retries: u32,
    pub(crate) result_budget: usize,
    pub(crate) tokens: Option<u64>,
    pub(crate) time: Option<Duration>,
    pub(crate) parallel_calls: usize,
    pub(crate) depth: usize,
    pub(crate) grace: Duration,
    pub(crate) wait: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            turns: 250,
            calls_per_turn: 1024,
            retries: 3,
            result_budget: 64 << 10,
            tokens: None,
            time: None,
            parallel_calls: 16,
            depth: 8,
            grace: Duration::from_secs(5),
            wait: None,
        }
    }
}

impl Limits {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many turns an agent's model may take. The default is 250.
    pub fn with_turns(self, turns: u32) -> Self {
        Self { turns, ..self }
    }

    /// How many calls one turn may have. Past it none of them runs. The default is 1,024.
    pub fn with_calls_per_turn(self, calls_per_turn: usize) -> Self {
        Self { calls_per_turn, ..self }
    }

    /// How often in a row a model may try again after a turn with no valid call or answer. The
    /// default is 3.
    pub fn with_retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// How many bytes of a result's text a model gets at once, at least 256. The ledger keeps all,
    /// and the model is given a tool with which to read on. The default is 64 KiB.
    pub fn with_result_budget(self, bytes: usize) -> Self {
        Self { result_budget: bytes.max(256), ..self }
    }

    /// How many tokens the run may use. It is checked before each model call. The default is no limit.
    pub fn with_tokens(self, tokens: u64) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    /// How long the run may work before it ends or pauses. Each resume starts the clock again. The
    /// default is no limit.
    pub fn with_time(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }

    /// How many of the run's tools may run at once, at least 1. A sub-agent's call does not count.
    /// The default is 16.
    pub fn with_parallel_calls(self, calls: usize) -> Self {
        Self { parallel_calls: calls.clamp(1, 1 << 20), ..self }
    }

    /// How deep agents may be nested, counting the first. The default is 8.
    pub fn with_depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// How long a running tool has to stop after a cancellation, before it is dropped and its
    /// outcome is `unknown`. The default is 5 seconds.
    pub fn with_grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// When a wait that sets no expiry of its own expires. The default is never.
    pub fn with_wait(self, expiry: Duration) -> Self {
        Self { wait: Some(expiry), ..self }
    }
}
