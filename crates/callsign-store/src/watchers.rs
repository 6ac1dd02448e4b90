//! The tasks of this process that wait for events.

use std::collections::HashMap;
use std::sync::Arc;

use callsign::RunId;
use callsign::ledger::LedgerError;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// Waiters by their run, and under `None` those who wait for any. Waking one needlessly is harmless.
#[derive(Debug, Default)]
pub(crate) struct Watchers(Mutex<HashMap<Option<RunId>, Waiters>>);

/// What wakes them, and how many they are.
type Waiters = (Arc<Notify>, usize);

impl Watchers {
    pub(crate) fn watch(&self, run: Option<RunId>) -> Watch<'_> {
        let mut watchers = self.0.lock();
        let (notify, count) = watchers.entry(run).or_default();
        *count += 1;
        Watch { watchers: self, run, notify: notify.clone() }
    }

    pub(crate) fn wake(&self, run: RunId) {
        let watchers = self.0.lock();
        let waiting = [Some(run), None].into_iter().filter_map(|key| watchers.get(&key));
        waiting.for_each(|(notify, _)| notify.notify_waiters());
    }

    /// For when events may have gone by unseen.
    pub(crate) fn wake_all(&self) {
        self.0.lock().values().for_each(|(notify, _)| notify.notify_waiters());
    }

    #[cfg(feature = "sqlite")]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }
}

#[derive(Debug)]
pub(crate) struct Watch<'a> {
    watchers: &'a Watchers,
    run: Option<RunId>,
    notify: Arc<Notify>,
}

impl Watch<'_> {
    /// Checks now and at each waking, until the check holds.
    pub(crate) async fn until<Check>(self, holds: impl Fn() -> Check) -> Result<(), LedgerError>
    where
        Check: Future<Output = Result<bool, LedgerError>>,
    {
        loop {
            let woken = self.notify.notified();
            if holds().await? {
                return Ok(());
            }
            woken.await;
        }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut watchers = self.watchers.0.lock();
        match watchers.get_mut(&self.run) {
            Some((_, count)) if *count > 1 => *count -= 1,
            _ => _ = watchers.remove(&self.run),
        }
    }
}
