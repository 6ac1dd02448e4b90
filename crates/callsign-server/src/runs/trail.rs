//! Reads a run's events one at a time, with its state after each.

use std::collections::VecDeque;
use std::sync::Arc;

use callsign::internal::{Entry, Event, Machine, RunStart};
use callsign::ledger::LedgerError;
use callsign::{CallRecord, Ledger, RunId, RunState, Timestamp};

/// A place in one run's events. It reads the same whichever process drives the run.
pub(crate) struct Trail {
    ledger: Ledger,
    run: RunId,
    pub(crate) start: Arc<RunStart>,
    pub(crate) machine: Machine,
    /// The run's own instructions at this place.
    pub(crate) instructions: Option<String>,
    /// The time of the event last applied.
    pub(crate) at: Timestamp,
    pub(crate) unread: VecDeque<Entry>,
}

impl Trail {
    /// A trail just after the run's first event.
    pub(crate) async fn open(ledger: &Ledger, run: RunId) -> Result<Option<Self>, LedgerError> {
        let mut unread = VecDeque::from(ledger.store().load(run, 0).await?);
        let Some(first) = unread.pop_front() else { return Ok(None) };
        let machine = Machine::replay(run, std::slice::from_ref(&first))?;
        let Event::RunStarted(start) = &*first.event else { return Ok(None) };
        Ok(Some(Self {
            ledger: ledger.clone(),
            run,
            start: start.clone(),
            instructions: start.instructions.clone(),
            machine,
            at: first.at,
            unread,
        }))
    }

    /// How many events have been applied.
    pub(crate) fn position(&self) -> u64 {
        self.machine.position()
    }

    /// How many events are known.
    pub(crate) fn end(&self) -> u64 {
        self.position() + self.unread.len() as u64
    }

    /// Applies the next known event.
    pub(crate) fn advance(&mut self) -> Result<Option<Entry>, LedgerError> {
        let Some(entry) = self.unread.pop_front() else { return Ok(None) };
        self.machine.apply(&entry)?;
        self.at = entry.at;
        if let Event::RunResumed { instructions: Some(new), .. } = &*entry.event {
            self.instructions = Some(new.clone());
        }
        Ok(Some(entry))
    }

    /// Applies known events until `done` holds, and says whether it does.
    pub(crate) fn advance_until(
        &mut self,
        done: impl Fn(&Self) -> bool,
    ) -> Result<bool, LedgerError> {
        while !done(self) {
            if self.advance()?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Applies every known event.
    pub(crate) fn catch_up(&mut self) -> Result<(), LedgerError> {
        self.advance_until(|_| false).map(drop)
    }

    /// Learns of the events that have been added.
    pub(crate) async fn load(&mut self) -> Result<(), LedgerError> {
        let added = self.ledger.store().load(self.run, self.end()).await?;
        self.unread.extend(added);
        Ok(())
    }

    /// Waits until there are events to [load](Self::load).
    pub(crate) async fn changed(&self) -> Result<(), LedgerError> {
        self.ledger.store().changed(self.run, self.end()).await
    }

    /// Whether the run has ended here, or can do nothing until a call is answered. Events that
    /// were added together share a time, and there is no rest among them.
    pub(crate) fn is_at_rest(&self) -> bool {
        let record = self.machine.record();
        let between_appends = self.unread.front().is_none_or(|next| next.at != self.at);
        record.state().is_outcome()
            || (record.state() == RunState::Waiting && !record.is_resumable() && between_appends)
    }

    /// Whether the call is of a tool that lives in the run's caller.
    pub(crate) fn is_client_tool(&self, call: &CallRecord) -> bool {
        call.parent_call_id().is_none()
            && self.start.client_tools.iter().any(|tool| tool.qualified_name() == call.tool())
    }
}
