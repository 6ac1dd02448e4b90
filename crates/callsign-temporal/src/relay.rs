//! Carries starts and wake-ups from the ledger to Temporal.
//!
//! The ledger's feed is the outbox: an answer and its place in the feed are one commit, and the
//! cursor is saved only after Temporal has taken the signal. So a wake-up may come twice, which is
//! harmless, and is never lost.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use callsign::internal::{Cursor, Ending, Event, error_chain};
use callsign::ledger::RunQuery;
use callsign::{BoxError, RunId, RunState};
use futures_util::{StreamExt, TryStreamExt, stream};
use sha2::{Digest, Sha256};

use crate::Temporal;

const CURSORS: &str = "temporal_cursors";
const PAGE: usize = 500;
const SIGNALS_AT_ONCE: usize = 16;
/// How long to leave it after a failure, or on finding that another worker is the relay.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Lets a busy feed's events gather, so that it is not read once for each.
const GATHER: Duration = Duration::from_millis(20);

impl Temporal {
    pub(crate) async fn relay(&self) -> Infallible {
        loop {
            if let Err(error) = self.relay_if_first().await {
                tracing::warn!(error = error_chain(&*error), "cannot wake workflows for now");
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// One of an owner's workers is the relay: the one with the lease of an id made from its name.
    async fn relay_if_first(&self) -> Result<(), BoxError> {
        let (ledger, key) =
            (self.runtime.ledger(), format!("{:?}", [self.runtime.owner(), &self.task_queue]));
        let id = RunId::from_bytes(Sha256::digest(&key)[..16].try_into()?);
        let Some(_lease) = ledger.store().lease(id).await? else { return Ok(()) };
        let (store, cursors) = (ledger.store(), ledger.table(CURSORS));
        let mut cursor: Cursor = match cursors.get(&key).await? {
            Some(cursor) => cursor,
            None => {
                let end = store.feed_end().await?;
                self.adopt_unfinished().await?;
                cursors.put(&key, &end).await?;
                end
            }
        };
        let mut unsaved = 0;
        loop {
            store.feed_changed(&cursor).await?;
            let items = store.feed(&cursor, PAGE).await?;
            let runs =
                items.iter().filter(|item| self.is_news(&item.entry.event)).map(|item| item.run);
            let runs: BTreeSet<RunId> = runs.collect();
            cursor = items.last().map_or(cursor, |last| last.cursor.clone());
            unsaved += items.len();
            if !runs.is_empty() || unsaved >= PAGE {
                self.deliver(runs).await?;
                cursors.put(&key, &cursor).await?;
                unsaved = 0;
            }
            if items.len() < PAGE {
                tokio::time::sleep(GATHER).await;
            }
        }
    }

    /// Whether an event may have come from outside the run's workflow.
    fn is_news(&self, event: &Event) -> bool {
        match event {
            Event::RunStarted(start) => {
                start.agent.is_some() && *start.owner == *self.runtime.owner()
            }
            Event::CallAnswered { .. }
            | Event::CancelRequested
            | Event::RunEnded(Ending::Cancelled) => true,
            _ => false,
        }
    }

    /// Gives workflows to the runs that were recorded before there was a relay.
    async fn adopt_unfinished(&self) -> Result<(), BoxError> {
        let mut query = RunQuery::new()
            .owner(self.runtime.owner())
            .state(RunState::Running)
            .state(RunState::Waiting);
        loop {
            let runs = self.runtime.ledger().runs(query.clone()).await?;
            let Some(last) = runs.last() else { return Ok(()) };
            query = query.after(last.id());
            self.deliver(runs.iter().map(|run| run.id()).collect()).await?;
        }
    }

    async fn deliver(&self, runs: BTreeSet<RunId>) -> Result<(), BoxError> {
        let deliver = |id| async move {
            match self
                .runtime
                .ledger()
                .run_record(id)
                .await?
                .filter(|run| run.owner() == self.runtime.owner())
            {
                Some(run) if run.agent().is_some() && !run.state().is_outcome() => {
                    self.signal_or_start(id).await
                }
                // A gateway drives its own calls, which have no agent and no workflow.
                Some(_) => self.signal_if_started(id).await,
                None => Ok(()),
            }
        };
        stream::iter(runs).map(Ok).try_for_each_concurrent(SIGNALS_AT_ONCE, deliver).await
    }
}
