//! What happens in the ledger, as far as one identity may see it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use callsign::internal::{Cursor, Event};
use callsign::{CallId, RunId, Timestamp};

use super::Access;
use crate::auth;
use crate::error::ApiError;

const BATCH: usize = 256;

/// One event of a run.
#[derive(Debug)]
pub(crate) struct Change {
    /// Where to go on from, after this.
    pub(crate) cursor: Cursor,
    /// Such as `call.waiting` or `run.ended`.
    pub(crate) kind: &'static str,
    pub(crate) at: Timestamp,
    pub(crate) run: RunId,
    /// The calls that it made or changed.
    pub(crate) calls: Vec<CallId>,
}

/// Follows the ledger, whichever process writes to it.
pub(crate) struct Changes {
    access: Access,
    cursor: Cursor,
}

impl Access {
    /// The changes after a cursor, or without one from now on.
    pub(crate) async fn changes(&self, after: Option<Cursor>) -> Result<Changes, ApiError> {
        let store = self.app.ledger().store();
        let cursor = match after {
            // A malformed cursor is refused here, before any stream begins.
            Some(cursor) => store.feed(&cursor, 1).await.map(|_| cursor)?,
            None => store.feed_end().await?,
        };
        Ok(Changes { access: self.clone(), cursor })
    }
}

impl Changes {
    /// Where it has read to.
    pub(crate) fn cursor(&self) -> &Cursor {
        &self.cursor
    }

    /// Waits for the next changes. Gives `None` once the server is closing or the identity's key or
    /// token no longer holds. It is cancel safe.
    pub(crate) async fn next(&mut self) -> Result<Option<Vec<Change>>, ApiError> {
        let Access { app, identity } = &self.access;
        let store = app.ledger().store();
        while !app.closing.is_cancelled() && auth::is_current(app, identity).await? {
            let items = store.feed(&self.cursor, BATCH).await?;
            let Some(end) = items.last().map(|item| item.cursor.clone()) else {
                tokio::select! {
                    changed = store.feed_changed(&self.cursor) => changed?,
                    () = app.closing.cancelled() => {}
                }
                continue;
            };
            let (mut seen, mut changes) = (HashMap::new(), Vec::new());
            for item in items {
                let Some(kind) = kind(&item.entry.event) else { continue };
                let visible = match seen.entry(item.run) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(unknown) => {
                        let run = app.ledger().run_record(item.run).await?;
                        *unknown.insert(run.is_some_and(|run| identity.sees(run.principal())))
                    }
                };
                if visible {
                    let (at, calls) = (item.entry.at, item.entry.event.calls().collect());
                    changes.push(Change { cursor: item.cursor, kind, at, run: item.run, calls });
                }
            }
            self.cursor = end;
            if !changes.is_empty() {
                return Ok(Some(changes));
            }
        }
        Ok(None)
    }
}

fn kind(event: &Event) -> Option<&'static str> {
    Some(match event {
        Event::RunStarted(_) => "run.started",
        Event::RunPaused => "run.waiting",
        Event::RunResumed { .. } => "run.resumed",
        Event::RunEnded(_) => "run.ended",
        Event::TurnTaken { calls, .. } if !calls.is_empty() => "call.requested",
        Event::CallStarted { .. } => "call.started",
        Event::CallWaiting { .. } => "call.waiting",
        Event::CallAnswered { .. } => "call.answered",
        Event::CallEnded { .. } => "call.ended",
        Event::CallSettled { .. } => "call.settled",
        _ => return None,
    })
}
