//! Which runs this process is attending to.

use std::collections::HashMap;

use callsign::RunId;
use parking_lot::Mutex;

use crate::app::App;

#[derive(Default)]
pub(super) struct Claims(Mutex<HashMap<RunId, Held>>);

#[derive(Default)]
struct Held {
    holders: usize,
    /// The run was woken meanwhile, perhaps too late for its driver to notice.
    woken: bool,
}

impl Claims {
    pub(super) fn has(&self, run: RunId) -> bool {
        self.0.lock().contains_key(&run)
    }
}

/// Keeps the server from resuming a run by itself, so that a request can drive it and hear its
/// text. It is the ledger's lease, not this, that keeps two drivers apart.
pub(crate) struct Claim {
    pub(super) app: App,
    pub(super) run: RunId,
}

impl Claim {
    pub(crate) fn new(app: &App, run: RunId) -> Self {
        app.runner.claims.0.lock().entry(run).or_default().holders += 1;
        Self { app: app.clone(), run }
    }

    /// Claims a run that nobody has. Otherwise it is woken when they let go.
    pub(crate) fn or_later(app: &App, run: RunId) -> Option<Self> {
        let mut claims = app.runner.claims.0.lock();
        let held = claims.entry(run).or_default();
        if held.holders > 0 {
            held.woken = true;
            return None;
        }
        held.holders = 1;
        Some(Self { app: app.clone(), run })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut claims = self.app.runner.claims.0.lock();
        let Some(held) = claims.get_mut(&self.run) else { return };
        held.holders -= 1;
        if held.holders == 0 && claims.remove(&self.run).is_some_and(|held| held.woken) {
            drop(claims);
            super::wake(&self.app, self.run);
        }
    }
}
