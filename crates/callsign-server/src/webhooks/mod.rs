//! Webhooks. The ledger's feed is the outbox: a saved cursor moves past an event only once it has
//! been delivered or put down for another attempt.

mod message;
mod target;

use std::time::Duration;

use callsign::internal::{Cursor, Table};
use callsign::ledger::LedgerError;
use callsign::{Ledger, RunId, Timestamp};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::sleep;

use self::message::Subject;
pub(crate) use self::target::Target;
pub use self::target::WebhookConfig;
use crate::app::App;

const BATCH: usize = 256;
const AT_ONCE: usize = 16;
/// How long to wait before trying again for the lease, or after the ledger has failed.
const PAUSE: Duration = Duration::from_secs(2);

/// A message that has failed.
#[derive(Serialize, Deserialize)]
struct Retry {
    subject: Subject,
    failures: usize,
    due: Timestamp,
}

fn cursors(ledger: &Ledger) -> Table {
    ledger.table("webhook_cursors.v1")
}

fn retries(ledger: &Ledger) -> Table {
    ledger.table("webhook_retries.v1")
}

/// Makes the targets. One that is new to the ledger hears of what happens from now on.
pub(crate) async fn prepare(
    ledger: &Ledger,
    configs: &[(WebhookConfig, callsign::Secret)],
) -> Result<Vec<Target>, crate::ServeError> {
    let mut targets: Vec<Target> = Vec::new();
    for (config, secret) in configs {
        let target = Target::new(config, secret)?;
        if targets.iter().any(|other| other.id == target.id) {
            return Err(crate::ServeError::Config(format!(
                "two webhooks have the same URL, at {}",
                target.config.origin()
            )));
        }
        cursors(ledger).insert(target.id.as_str(), &ledger.store().feed_end().await?).await?;
        targets.push(target);
    }
    Ok(targets)
}

/// Never returns. Of the servers that have a target, the one that holds its lease sends to it.
pub(crate) async fn send(app: &App, target: &Target) {
    let mut name = [0; 16];
    name.copy_from_slice(&Sha256::digest(target.id.as_str())[..16]);
    loop {
        let sent = async {
            let Some(_lease) = app.ledger().store().lease(RunId::from_bytes(name)).await? else {
                return Ok(());
            };
            Sender { app, target }.run().await
        };
        if let Err(error) = sent.await {
            tracing::warn!(%error, target = target.config.origin(), "could not read or write the webhooks' outbox");
        }
        sleep(PAUSE).await;
    }
}

struct Sender<'a> {
    app: &'a App,
    target: &'a Target,
}

impl Sender<'_> {
    async fn run(&self) -> Result<(), LedgerError> {
        let (ledger, key) = (self.app.ledger(), self.target.id.as_str());
        let mut cursor: Cursor = cursors(ledger).get(key).await?.unwrap_or_default();
        let (mut due, mut unsaved) = (Some(Timestamp::now()), 0);
        loop {
            if due.is_some_and(|due| due <= Timestamp::now()) {
                due = self.retry().await?;
            }
            let items = ledger.store().feed(&cursor, BATCH).await?;
            let Some(last) = items.last() else {
                let pause =
                    due.map_or(Duration::from_secs(3600), |due| due.since(Timestamp::now()));
                tokio::time::timeout(pause, ledger.store().feed_changed(&cursor))
                    .await
                    .unwrap_or(Ok(()))?;
                continue;
            };
            let wanted = items.iter().filter(|item| {
                message::kind(&item.entry.event)
                    .is_some_and(|kind| self.target.config.events.contains(&kind))
            });
            let fresh: Vec<_> = wanted
                .map(|item| (Subject { run: item.run, position: item.position }, 0))
                .collect();
            (cursor, unsaved) = (last.cursor.clone(), unsaved + items.len());
            if !fresh.is_empty() || unsaved >= BATCH {
                // Nothing is told that a power cut could take back.
                ledger.store().sync().await?;
                due = due.into_iter().chain(self.attempt_all(fresh).await?).min();
                cursors(ledger).put(key, &cursor).await?;
                unsaved = 0;
            }
        }
    }

    /// Tries a batch of the messages that are due, and gives the time when the next one is.
    async fn retry(&self) -> Result<Option<Timestamp>, LedgerError> {
        let all = retries(self.app.ledger()).scan::<Retry>(self.target.id.as_str()).await?;
        let mut all: Vec<Retry> = all.into_iter().map(|(_, retry)| retry).collect();
        all.sort_by_key(|retry| retry.due);
        let now = Timestamp::now();
        let (due, later) = all.split_at(all.partition_point(|retry| retry.due <= now).min(BATCH));
        let again = self
            .attempt_all(due.iter().map(|retry| (retry.subject, retry.failures)).collect())
            .await?;
        Ok(again.into_iter().chain(later.first().map(|retry| retry.due)).min())
    }

    /// Gives the time when the first of those that failed is due.
    async fn attempt_all(
        &self,
        messages: Vec<(Subject, usize)>,
    ) -> Result<Option<Timestamp>, LedgerError> {
        let attempts: Vec<_> = messages
            .into_iter()
            .map(|(subject, failures)| self.attempt(subject, failures))
            .collect();
        let dues: Vec<_> = stream::iter(attempts).buffer_unordered(AT_ONCE).try_collect().await?;
        Ok(dues.into_iter().flatten().min())
    }

    async fn attempt(
        &self,
        subject: Subject,
        failures: usize,
    ) -> Result<Option<Timestamp>, LedgerError> {
        let (id, target) = (subject.id(), self.target);
        let (retries, key) = (retries(self.app.ledger()), format!("{}/{id}", target.id.as_str()));
        if let Some(body) = subject.body(self.app, target).await?
            && let Err(cause) = target.post(&id, body).await
        {
            if let Some(&pause) = target.config.retry_seconds.get(failures) {
                tracing::warn!(
                    id,
                    target = target.config.origin(),
                    cause,
                    "a webhook failed, and is tried again in {pause} s"
                );
                let due = Timestamp::now() + Duration::from_secs(pause.into());
                retries.put(&key, &Retry { subject, failures: failures + 1, due }).await?;
                return Ok(Some(due));
            }
            tracing::error!(
                id,
                target = target.config.origin(),
                cause,
                "a webhook failed for the last time"
            );
        }
        retries.remove::<Retry>(&key).await.map(|_| None)
    }
}
