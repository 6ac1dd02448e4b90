//! What the server does unasked: it resumes answered runs, recovers abandoned ones and expires waits.

use std::collections::BTreeSet;
use std::time::Duration;

use callsign::internal::{Cursor, Event};
use callsign::ledger::{LedgerError, RunQuery};
use callsign::{CallState, Timestamp};
use tokio::time::{Instant, sleep};

use super::wake;
use crate::app::App;

const EXPIRY_PAUSE: Duration = Duration::from_secs(1);
const RECOVERY_PAUSE: Duration = Duration::from_secs(5);
/// A process that records an answer may mean to resume the run itself, with secrets and a listener.
const HEAD_START: Duration = Duration::from_millis(250);
const BATCH: usize = 1000;

/// Never returns. `from` is the feed's end at a time before the first recovery.
pub(crate) async fn keep(app: &App, mut from: Cursor) {
    let mut before = Timestamp::now();
    let recovery = async {
        loop {
            let now = Timestamp::now();
            report("recover runs", recover(app, before).await);
            before = now;
            forget(app);
            sleep(RECOVERY_PAUSE).await;
        }
    };
    let expiry = async {
        loop {
            report("expire waits", app.ledger().expire().await);
            sleep(EXPIRY_PAUSE).await;
        }
    };
    let answers = async {
        loop {
            report("follow the ledger", follow(app, &mut from).await);
            sleep(RECOVERY_PAUSE).await;
        }
    };
    tokio::join!(recovery, expiry, answers);
}

fn report(task: &str, result: Result<(), LedgerError>) {
    if let Err(error) = result {
        tracing::warn!(%error, "could not {task}");
    }
}

/// Wakes the runs that have work and no driver. Younger ones than `before` may be about to get one.
async fn recover(app: &App, before: Timestamp) -> Result<(), LedgerError> {
    let (runner, ledger) = (&app.runner, app.ledger());
    if !runner.drives {
        return Ok(());
    }
    let mut query = RunQuery::new().owner(app.runtime.owner()).resumable().until(before);
    loop {
        let runs = ledger.runs(query.clone()).await?;
        let Some(last) = runs.last() else { break };
        query = query.after(last.id());
        for run in runs.iter().filter(|run| run.agent().is_some()).map(|run| run.id()) {
            if runner.claims.has(run) || runner.stalled.lock().contains_key(&run) {
                continue;
            }
            // Trying the lease is far cheaper than loading a run that another server is driving.
            if let Some(lease) = ledger.store().lease(run).await? {
                lease.release().await;
                wake(app, run);
            }
        }
    }
    Ok(())
}

fn forget(app: &App) {
    let now = Instant::now();
    app.runner.secrets.lock().retain(|_, (_, until)| *until > now);
    app.runner.stalled.lock().retain(|_, until| *until > now);
    app.rate.forget(now);
}

/// Wakes the runs whose calls any process has answered.
async fn follow(app: &App, cursor: &mut Cursor) -> Result<(), LedgerError> {
    let store = app.ledger().store();
    loop {
        store.feed_changed(cursor).await?;
        let mut answered = BTreeSet::new();
        let items = store.feed(cursor, BATCH).await?;
        let caught_up = items.len() < BATCH;
        for item in items {
            match &*item.entry.event {
                Event::CallAnswered { .. }
                | Event::CallEnded { outcome: CallState::Expired, .. } => {
                    answered.insert(item.run);
                }
                Event::RunEnded(_) => {
                    answered.remove(&item.run);
                    app.runner.secrets.lock().remove(&item.run);
                }
                _ => {}
            }
            *cursor = item.cursor;
        }
        if caught_up {
            sleep(HEAD_START).await;
        }
        answered.into_iter().for_each(|run| wake(app, run));
    }
}
