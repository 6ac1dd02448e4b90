//! One run's state, kept in step with its events in the store.

use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard};

use super::store::{Append, Store};
use super::{LedgerError, LedgerErrorKind};
use crate::machine::{Entry, Event, Inherited, Machine};
use crate::{Run, RunId, Timestamp};

#[derive(Debug)]
pub(crate) struct Journal {
    store: Arc<dyn Store>,
    run: RunId,
    fence: Option<u64>,
    inherited: Inherited,
    state: Mutex<State>,
}

#[derive(Debug)]
pub(crate) struct State {
    machine: Machine,
    /// The machine holds events that the store may not have, and must be loaded again.
    ahead: bool,
    /// The first events of a run that is [not recorded yet](Journal::begin).
    unwritten: Vec<Entry>,
}

impl std::ops::Deref for State {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.machine
    }
}

fn stamp(events: impl IntoIterator<Item = Event>, at: Timestamp) -> Vec<Entry> {
    // Collecting would shrink the events' own allocation, which is slower than making a new one.
    let mut entries = Vec::new();
    entries.extend(events.into_iter().map(|event| Entry { at, event: Arc::new(event) }));
    entries
}

/// Adds to `entries`, which the machine has applied, what follows from them.
fn follow_up(
    machine: &mut Machine,
    entries: &mut Vec<Entry>,
    at: Timestamp,
) -> Result<(), LedgerError> {
    if let Some(event) = machine.follow_up() {
        let entry = Entry { at, event: Arc::new(event) };
        machine.apply(&entry)?;
        entries.push(entry);
    }
    Ok(())
}

impl Journal {
    /// Begins a run, of which the store hears with the first commit or on [`record`](Self::record).
    pub(crate) fn begin(
        store: &Arc<dyn Store>,
        (run, at): (RunId, Timestamp),
        events: Vec<Event>,
        fence: u64,
        inherited: Inherited,
    ) -> Result<Self, LedgerError> {
        let mut entries = stamp(events, at);
        let mut machine = Machine::replay_after(run, &entries, &inherited)?;
        follow_up(&mut machine, &mut entries, at)?;
        let mut journal = Self::new(store, machine, Some(fence), inherited);
        journal.state.get_mut().unwritten = entries;
        Ok(journal)
    }

    /// Records a run that has just begun. Gives `false` if another has its idempotency key.
    pub(crate) async fn record(&mut self) -> Result<bool, LedgerError> {
        let State { machine, unwritten, .. } = self.state.get_mut();
        let (run, fence, entries) = (self.run, self.fence, &std::mem::take(unwritten));
        self.store.append(Append { run, position: 0, entries, after: machine, fence }).await
    }

    /// Opens a run without its predecessors' messages, which only a model needs.
    pub(crate) async fn open(
        store: &Arc<dyn Store>,
        run: RunId,
    ) -> Result<Option<Self>, LedgerError> {
        let entries = store.load(run, 0).await?;
        if entries.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self::new(store, Machine::replay(run, &entries)?, None, Inherited::default())))
    }

    /// Makes this the journal of the driver that holds `fence`.
    pub(crate) fn for_driver(mut self, fence: u64, inherited: Inherited) -> Self {
        self.state.get_mut().ahead |= !inherited.messages.is_empty();
        Self { fence: Some(fence), inherited, ..self }
    }

    fn new(
        store: &Arc<dyn Store>,
        machine: Machine,
        fence: Option<u64>,
        inherited: Inherited,
    ) -> Self {
        let run = machine.record.id;
        Self {
            store: store.clone(),
            run,
            fence,
            inherited,
            state: Mutex::new(State { machine, ahead: false, unwritten: Vec::new() }),
        }
    }

    pub(crate) fn run(&self) -> RunId {
        self.run
    }

    /// The state as this journal last saw it.
    pub(crate) async fn read(&self) -> Result<MutexGuard<'_, State>, LedgerError> {
        let mut state = match self.state.try_lock() {
            Ok(state) => state,
            Err(_) => Box::pin(self.state.lock()).await,
        };
        if state.ahead {
            Box::pin(self.reload(&mut state)).await?;
        }
        Ok(state)
    }

    async fn reload(&self, state: &mut State) -> Result<(), LedgerError> {
        let stored = self.store.load(self.run, 0).await?;
        if !stored.is_empty() {
            state.unwritten.clear();
        }
        let entries = if stored.is_empty() { &state.unwritten } else { &stored };
        if entries.is_empty() {
            return Err(LedgerError::new(
                LedgerErrorKind::Unavailable,
                format!("{} has been deleted", self.run),
            ));
        }
        state.machine = Machine::replay_after(self.run, entries, &self.inherited)?;
        state.ahead = false;
        Ok(())
    }

    /// Applies what others have appended, and says whether there was anything.
    pub(crate) async fn catch_up(&self) -> Result<bool, LedgerError> {
        let mut state = self.read().await?;
        let entries = self.store.load(self.run, state.position()).await?;
        entries.iter().try_for_each(|entry| state.machine.apply(entry))?;
        Ok(!entries.is_empty())
    }

    /// Waits until the run is past `position` or a wait's time has come, and brings the state up to date.
    pub(crate) async fn changed(&self, position: u64) -> Result<(), LedgerError> {
        let expiry = self.read().await?.next_expiry();
        tokio::select! {
            changed = self.store.changed(self.run, position) => changed?,
            () = async { if let Some(at) = expiry { at.reached().await } }, if expiry.is_some() => {}
        }
        self.catch_up().await?;
        self.expire().await
    }

    pub(crate) async fn expire(&self) -> Result<(), LedgerError> {
        self.commit(|machine, now| Ok::<_, LedgerError>(machine.expire(now))).await.map(drop)
    }

    /// Appends the events that `decide` gives for the current state, and says whether there were
    /// any. If another writer got in first, it decides again on what that one left.
    pub(crate) async fn commit<E: From<LedgerError>>(
        &self,
        mut decide: impl FnMut(&Machine, Timestamp) -> Result<Vec<Event>, E>,
    ) -> Result<bool, E> {
        // A run whose every step is ready at once must still let other tasks run.
        tokio::task::coop::consume_budget().await;
        loop {
            let mut state = self.read().await?;
            let (position, at) =
                (state.position() - state.unwritten.len() as u64, Timestamp::now());
            let mut entries = stamp(decide(&state, at)?, at);
            if entries.is_empty() {
                return Ok(false);
            }
            state.ahead = true;
            entries.iter().try_for_each(|entry| state.machine.apply(entry))?;
            follow_up(&mut state.machine, &mut entries, at)?;
            if !state.unwritten.is_empty() {
                entries.splice(..0, state.unwritten.iter().cloned());
            }
            let append = Append {
                run: self.run,
                position,
                entries: &entries,
                after: &state,
                fence: self.fence,
            };
            if self.store.append(append).await? {
                state.ahead = false;
                state.unwritten.clear();
                return Ok(true);
            }
        }
    }

    pub(crate) async fn sync(&self) -> Result<(), LedgerError> {
        self.store.sync().await
    }

    /// The run as it stands.
    pub(crate) async fn take_run(&self) -> Result<Run, LedgerError> {
        let mut state = self.read().await?;
        state.ahead = true;
        Ok(state.machine.take_run())
    }
}
